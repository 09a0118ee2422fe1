// Imports point one way: down the list of folders in ARCHITECTURE.md, and never in a circle.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../support/run.js';

const read = (name) => readFileSync(join(ROOT, name), 'utf8');
const sources = readdirSync(join(ROOT, 'src'), { recursive: true })
  .map((path) => path.replaceAll('\\', '/'))
  .filter((path) => path.endsWith('.rs') && !/(^|\/)(lib|main|testing|properties)\.rs$/.test(path));

const moduleOf = (path) => path.replace(/(\/mod)?\.rs$/, '');
const files = new Map(sources.map((path) => [moduleOf(path), path]));
const codeOf = (path) =>
  read(join('src', path))
    .split(/^#\[cfg\(test\)\]\n(?:mod tests|cases!)/m)[0]
    .replace(/\/\/.*/g, '');

/** `a::{b, c::{d}}` is `a::b` and `a::c::d`. */
function expand(tree) {
  const inner = /((?:\w+::)+)\{([^{}]*)\}/;
  const spread = (_, start, names) => names.replace(/[\w:]+/g, (name) => start + name);
  return inner.test(tree) ? expand(tree.replace(inner, spread)) : tree.match(/\w+(::\w+)+/g);
}

/** The module that defines what a path names, when it is written in the module `from`. */
function resolve(path, from) {
  let at = from.split('/');
  for (const name of path.split('::')) {
    if (name === 'crate') at = [];
    else if (name === 'super') at.pop();
    else if (files.has([...at, name].join('/'))) at.push(name);
    else {
      const file = files.get(at.join('/')) ?? '';
      const passedOn = file.endsWith('mod.rs') ? [...codeOf(file).matchAll(/^(?:pub\S* )?use ([^;]*);/gm)] : [];
      const source = passedOn.flatMap(([, tree]) => expand(tree) ?? []).find((one) => one.endsWith(`::${name}`));
      return source && files.has(`${at.join('/')}/${source.split('::')[0]}`)
        ? resolve(source, at.join('/'))
        : at.join('/');
    }
  }
  return at.join('/');
}

/** The modules that a file uses before its tests. */
function importsOf(path) {
  const trees = codeOf(path).match(/\b(crate|super)::(\w+::)*(\{[^;]*\}|\w+)/g) ?? [];
  return trees.flatMap(expand).map((one) => resolve(one, moduleOf(path)));
}

test('each folder imports only from the lines below it', () => {
  const [, list] = read('ARCHITECTURE.md').match(/^src\/.*\n((?: {2}.*\n)+)/m);
  const lines = list.split('\n').map((line) =>
    line
      .trim()
      .split(/ {3,}/)[0]
      .split(/\/?\s+|\/$/),
  );
  const lineOf = (module) => lines.findIndex((line) => line.includes(module));
  for (const path of sources) {
    const [own] = path.split(/[/.]/);
    assert.notEqual(lineOf(own), -1, `ARCHITECTURE.md does not list ${own}`);
    for (const other of importsOf(path).map((module) => module.split('/')[0])) {
      assert.ok(other === own || lineOf(other) > lineOf(own), `src/${path} imports ${other}`);
    }
  }
});

test('the files and subfolders of a folder do not import one another in a circle', () => {
  const edges = new Map();
  for (const path of sources) {
    for (const other of importsOf(path)) {
      const [from, to] = [moduleOf(path), other].map((module) => module.split('/'));
      const fork = from.findIndex((name, depth) => name !== to[depth]);
      if (fork < 0 || fork >= to.length) continue;
      const [one, next] = [from, to].map((names) => names.slice(0, fork + 1).join('/'));
      edges.set(one, (edges.get(one) ?? new Set()).add(next));
    }
  }
  assert.ok(edges.get('model/codec').has('model/dialect'));
  const cleared = new Set();
  function visit(module, trail) {
    assert.ok(!trail.includes(module), [...trail.slice(trail.indexOf(module)), module].join(' -> '));
    if (cleared.has(module)) return;
    for (const other of edges.get(module) ?? []) visit(other, [...trail, module]);
    cleared.add(module);
  }
  for (const module of edges.keys()) visit(module, []);
});
