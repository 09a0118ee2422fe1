// `npm run lint`: formatters, linters and the type checker.
// `npm run format`: only the formatters, which then change the files.

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setUpActionlint } from './lib/actionlint.js';
import { setUpPython } from './lib/python.js';
import { root, run, setUp } from './lib/setup.js';

const node = setUp();
const python = setUpPython();
const biome = join(root, 'node_modules/@biomejs/biome/bin/biome');
const pythonFolders = ['tests/python', 'examples/tickets'];
const writes = process.argv.includes('--write');
const check = writes ? [] : ['--check'];

/** @param {string} folder */
const filesIn = (folder) => readdirSync(join(root, folder)).map((name) => `${folder}/${name}`);

// rustfmt does not find modules that a macro declares, so the rules are named.
run('cargo', ['fmt', '--all', ...check, '--', ...filesIn('src/expect/rules')]);
run(node, [biome, ...(writes ? ['check', '--write'] : ['ci']), '--error-on-warnings']);
if (python) run(python, ['-m', 'ruff', 'format', '--no-cache', ...check, ...pythonFolders]);

if (!writes) {
  const all = ['--locked', '--workspace', '--all-targets'];
  const isClippyTheCompiler = process.env.RUSTC_WORKSPACE_WRAPPER === 'clippy-driver';
  run('cargo', isClippyTheCompiler ? ['build', ...all] : ['clippy', ...all, '--', '--deny', 'warnings']);
  run(node, [join(root, 'node_modules/typescript/bin/tsc')]);
  if (setUpActionlint()) run('actionlint', [...filesIn('.github/workflows'), 'examples/github-workflow.yml']);
  if (python) run(python, ['-m', 'ruff', 'check', '--no-cache', ...pythonFolders]);
}
