// `npm test`: sets up and runs everything. With file names, runs only those Node tests.

import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setUpPython } from './lib/python.js';
import { build, root, run, setUp } from './lib/setup.js';

const node = setUp();
setUpPython();
build();

const chosen = process.argv.slice(2);
const all = readdirSync(join(root, 'tests')).flatMap((name) => (name.endsWith('.test.js') ? `tests/${name}` : []));
if (chosen.length === 0) run('cargo', ['test', '--locked', '--workspace', '--quiet']);
run(node, [
  '--test',
  '--test-reporter=spec',
  '--test-concurrency=2',
  '--test-timeout=600000',
  ...(chosen.length > 0 ? chosen : all),
]);
