// The manual is true: its links lead somewhere, its flags exist, and its examples give what it shows.
//
// In the tutorial and the guides, each page is followed from top to bottom in a project of its own:
// - A block is saved as a file if its fence names one, or a first line such as `# tests.yaml` does.
// - An `sh` block is run, unless its fence says `sh untested`. A command must succeed, or end with a
//   comment such as `# exits with 1`.
// - A `text` block is a part of what the `sh` block before it printed. `…` stands for anything.

import assert from 'node:assert/strict';
import { chmodSync, existsSync, globSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join, relative } from 'node:path';
import { test } from 'node:test';
import { folder, PROMPTFOO, project, ROOT, start } from '../support/run.js';
import { shopModel } from '../support/shop-model.js';

const read = (name) => readFileSync(join(ROOT, name), 'utf8');
const shipped = ['README.md', 'CHANGELOG.md', ...globSync(['docs/**/*.md', 'skills/**/*.md'], { cwd: ROOT })];
const FENCE = /^```(.*)\n([\s\S]*?)^```$/gm;
const prose = (name) => read(name).replace(FENCE, '');

const anchorsOf = (name) =>
  [...prose(name).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
const linksOf = (name) =>
  [...prose(name).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    target: path ? relative(ROOT, join(ROOT, dirname(name), path)) : name,
    anchor,
  }));

test('every link leads to a file and a heading, and those of the manual stay in the package', () => {
  const packed = ['README.md', 'LICENSE', ...globSync(JSON.parse(read('package.json')).files, { cwd: ROOT })];
  for (const name of [...shipped, 'ARCHITECTURE.md']) {
    for (const { target, anchor } of linksOf(name)) {
      assert.ok(existsSync(join(ROOT, target)), `${name} links to ${target}`);
      assert.ok(!anchor || anchorsOf(target).includes(anchor), `${name} links to ${target}#${anchor}`);
      const isPacked = packed.some((path) => target.startsWith(path));
      assert.ok(isPacked || name === 'ARCHITECTURE.md', `${name} links to ${target}, which is not in the package`);
    }
  }
});

test('the index has every page', () => {
  const listed = linksOf('docs/README.md').map(({ target }) => target);
  const pages = shipped.filter((name) => name.startsWith('docs') && !name.endsWith('README.md'));
  assert.deepEqual(
    pages.filter((name) => !listed.includes(name)),
    [],
  );
});

test('every flag that the manual gives a command is in its help', () => {
  const helps = read('docs/reference/commands.md').split(/^## /m).slice(1);
  const names = helps.map((help) => help.split('\n')[0]).sort((a, b) => b.length - a.length);
  const uses = new RegExp(`(?:promptfoo-mcp-eval |\`)(${names.join('|')}) ([^\`\n]*)`, 'g');
  const found = shipped.flatMap((name) => [...read(name).matchAll(uses)]);
  assert.ok(found.length > 50);
  for (const [line, command, rest] of found) {
    const help = helps.find((own) => own.startsWith(`${command}\n`));
    for (const [flag] of rest.split(/(?:^| )-- /)[0].matchAll(/--[a-z-]+/g)) assert.ok(help.includes(`${flag} `), line);
  }
});

/** A project with the package, promptfoo and the examples' needs, and an `npx` that starts at once. */
async function readersProject(t) {
  const cwd = project(t, { 'package.json': { type: 'module' } });
  for (const name of ['@modelcontextprotocol', 'zod'])
    symlinkSync(join(ROOT, 'node_modules', name), join(cwd, 'node_modules', name));
  const programs = {
    npx: 'exec "$@"',
    promptfoo: `exec node '${PROMPTFOO}' "$@"`,
    'promptfoo-mcp-eval': `exec node '${join(ROOT, 'npm/cli.js')}' "$@"`,
  };
  const bin = folder(
    t,
    Object.fromEntries(Object.entries(programs).map(([name, line]) => [name, `#!/bin/sh\n${line}`])),
  );
  for (const name of Object.keys(programs)) chmodSync(join(bin, name), 0o755);
  const PATH = [bin, join(ROOT, 'node_modules/.bin'), dirname(process.execPath), process.env.PATH].join(delimiter);
  return { cwd, env: { PATH, PROMPTFOO_CONFIG_DIR: folder(t), ...(await shopModel(t)) } };
}

/** Tables are as wide as their cells, so runs of spaces and of rules do not count. */
const squeezed = (text) => text.replace(/([ =-])\1+/g, '$1').replace(/^ | $/gm, '');

for (const name of shipped.filter((own) => /^docs.(start|guides)/.test(own))) {
  test(`${name} can be followed`, { skip: process.platform === 'win32' }, async (t) => {
    const place = await readersProject(t);
    let printed;
    for (const [, kind, block] of read(name).matchAll(FENCE)) {
      const file = `${kind}\n${block}`.match(/^\w+(?: |\n# )(\w+\.\w+)\n/)?.[1];
      if (file) writeFileSync(join(place.cwd, file), block);
      if (kind === 'sh') printed = '';
      for (const line of kind === 'sh' ? block.trim().split('\n') : []) {
        const { status, stdout, stderr } = await start('sh', ['-c', line], place).ended;
        printed += stdout + stderr;
        assert.equal(status, Number(line.match(/# exits with (\d+)/)?.[1] ?? 0), `${line}\n${stdout}${stderr}`);
      }
      if (kind !== 'text') continue;
      let rest = squeezed(printed);
      for (const piece of squeezed(block).split(/\n|…/)) {
        assert.ok(rest.includes(piece), `"${piece}" is not where ${name} shows it:\n${printed}`);
        rest = rest.slice(rest.indexOf(piece) + piece.length);
      }
    }
    assert.ok(printed, 'a guide has an example that runs');
  });
}
