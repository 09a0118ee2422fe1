// Real clients for tests and benchmarks: installed for the purpose, and run with no network but loopback.

import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { attempt, cache, fail, once, root, run } from './setup.js';

/** @type {Record<string, Record<string, string>>} */
const VERSIONS = JSON.parse(readFileSync(join(root, 'tests/real-clients/versions.json'), 'utf8'));

/**
 * What the clients need beside Node, to start and to read skills. Any other program on PATH could be one of the user's
 * own clients.
 */
const SYSTEM_PROGRAMS = ['/bin/sh', '/usr/bin/env', '/bin/cat', '/usr/bin/rg'];

/**
 * Installs these clients, or all four, and runs Node with these arguments. It has them on PATH, and their names in
 * TEST_CLIENTS.
 * @param {string} node
 * @param {string[]} args
 * @param {string[]} chosen
 */
export function runWithClients(node, args, chosen) {
  const names = chosen.length > 0 ? chosen : Object.keys(VERSIONS);
  const isolate = ['--net', '--map-root-user', 'sh', '-c', 'ip link set lo up && exec "$@"', 'sh'];
  if (attempt('unshare', [...isolate, 'true'], { stdio: 'ignore' }) !== 0) {
    fail('the clients are run only without a network. That takes Linux, with `unshare`, `ip` and user namespaces.');
  }
  const bin = join(cache, 'clients/bin');
  rmSync(bin, { recursive: true, force: true });
  mkdirSync(bin, { recursive: true });
  for (const path of [node, ...SYSTEM_PROGRAMS].filter(existsSync)) {
    symlinkSync(path, join(bin, path.split('/').at(-1) ?? ''));
  }
  const env = [`PATH=${[...names.map(install), bin].join(delimiter)}`, `TEST_CLIENTS=${names}`];
  run('unshare', [...isolate, 'env', '-i', ...env, node, ...args]);
}

/**
 * Returns the folder of its programs.
 * @param {string} name
 */
function install(name) {
  const dependencies = VERSIONS[name] ?? fail(`the clients are ${Object.keys(VERSIONS).join(', ')}.`);
  const folder = join(cache, 'clients', name);
  const allowScripts = Object.fromEntries(Object.keys(dependencies).map((own) => [own, true]));
  const manifest = JSON.stringify({ private: true, dependencies, allowScripts });
  mkdirSync(folder, { recursive: true });
  once(join(folder, '.installed'), manifest, () => {
    writeFileSync(join(folder, 'package.json'), manifest);
    run('npm', ['install', '--no-audit', '--no-fund'], { cwd: folder });
  });
  return join(folder, 'node_modules/.bin');
}
