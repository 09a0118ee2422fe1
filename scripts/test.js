// `npm test`: sets up and runs everything but the installs. With file names, runs only those Node tests.
// `npm run test:install`: the installs, which build for release and need a package registry.
// `npm run test:clients`: the real clients. With names, only those.

import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { runWithClients } from './lib/clients.js';
import { setUpPython } from './lib/python.js';
import { build, cache, root, run, setUp } from './lib/setup.js';

const node = setUp();
setUpPython();
build();

/** @param {string} folder */
const testsIn = (folder) =>
  readdirSync(join(root, 'tests', folder)).flatMap((name) =>
    name.endsWith('.test.js') ? `tests/${folder}/${name}` : [],
  );
const everyday = readdirSync(join(root, 'tests')).filter((name) => !/^(install|real-clients)$|\./.test(name));

// The tests start promptfoo about a hundred times, and much of a start is compiling its JavaScript.
process.env.NODE_COMPILE_CACHE ??= join(cache, 'node-compiled');

const chosen = process.argv.slice(2);
const flags = ['--test', '--test-reporter=spec'];
if (chosen[0] === '--install') {
  run(node, [...flags, '--test-concurrency=1', '--test-timeout=3600000', ...testsIn('install')]);
} else if (chosen[0] === '--clients') {
  runWithClients(node, [...flags, '--test-timeout=1200000', ...testsIn('real-clients')], chosen.slice(1));
} else {
  if (chosen.length === 0) run('cargo', ['test', '--locked', '--workspace', '--quiet']);
  run(node, [
    ...flags,
    // One more than the cores, since some tests wait for a timeout.
    `--test-concurrency=${availableParallelism() + 1}`,
    '--test-timeout=600000',
    ...(chosen[0] ? chosen : everyday.flatMap(testsIn)),
  ]);
}
