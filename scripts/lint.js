// `npm run lint`: formatters, linters and the type checker.

import { join } from 'node:path';
import { setUpActionlint } from './lib/actionlint.js';
import { setUpPython } from './lib/python.js';
import { root, run, setUp } from './lib/setup.js';

const node = setUp();
const python = setUpPython();

run('cargo', ['fmt', '--all', '--check']);
run('cargo', ['clippy', '--locked', '--workspace', '--all-targets', '--', '--deny', 'warnings']);
run(node, [join(root, 'node_modules/@biomejs/biome/bin/biome'), 'ci', '--error-on-warnings']);
run(node, [join(root, 'node_modules/typescript/bin/tsc')]);
if (setUpActionlint()) run('actionlint', ['.github/workflows/release.yml', 'examples/github-workflow.yml']);
if (python) {
  run(python, ['-m', 'ruff', 'check', '--no-cache', 'tests/python']);
  run(python, ['-m', 'ruff', 'format', '--no-cache', '--check', 'tests/python']);
}
