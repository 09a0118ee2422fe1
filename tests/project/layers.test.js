// Imports point one way: down the list of folders in ARCHITECTURE.md, and never in a circle.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { test } from 'node:test';
import { ROOT } from '../support/run.js';

const read = (name) => readFileSync(join(ROOT, name), 'utf8');
const sources = readdirSync(join(ROOT, 'src'), { recursive: true })
  .map((path) => path.replaceAll('\\', '/'))
  .filter((path) => path.endsWith('.rs') && !/(^|\/)(lib|main|testing|properties)\.rs$/.test(path));

/** The names that follow `root::` in a file's code, before its tests. */
function importsOf(path, root) {
  const [code] = read(join('src', path)).split(/^#\[cfg\(test\)\]\n(?:mod tests|cases!)/m);
  const uses = code.replace(/\/\/.*/g, '').matchAll(new RegExp(`\\b${root}::(\\{[^;]*\\}|\\w+)`, 'g'));
  return [...uses].flatMap(([, what]) =>
    [...`,${what}`.replace(/::\{[^}]*\}/g, '').matchAll(/[{,]\s*(\w+)/g)].map(([, name]) => name),
  );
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
    for (const other of importsOf(path, 'crate').filter((name) => name !== own)) {
      assert.ok(lineOf(other) > lineOf(own), `src/${path} imports ${other}`);
    }
  }
});

test('the files of a folder do not import one another in a circle', () => {
  const siblingsOf = (path) =>
    importsOf(path, 'super')
      .map((name) => `${dirname(path)}/${name}.rs`)
      .filter((other) => other !== path && sources.includes(other));
  const cleared = new Set();
  function visit(path, trail) {
    assert.ok(!trail.includes(path), [...trail, path].join(' -> '));
    if (cleared.has(path)) return;
    for (const other of siblingsOf(path)) visit(other, [...trail, path]);
    cleared.add(path);
  }
  for (const path of sources.filter((path) => basename(path) !== 'mod.rs')) visit(path, []);
});
