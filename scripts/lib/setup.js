// What the scripts share: a Node that is new enough, the npm packages, and the Rust build.

import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { copyFileSync, existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { builtPath } from '../../npm/addon.js';

export const root = fileURLToPath(new URL('../..', import.meta.url));
export const cache = join(root, '.cache');

const isWindows = process.platform === 'win32';
const exe = isWindows ? '.exe' : '';

Object.assign(process.env, { PROMPTFOO_DISABLE_TELEMETRY: '1', PROMPTFOO_DISABLE_UPDATE: '1' });

/**
 * Runs a program with our terminal, and returns its exit status.
 * @param {string} command
 * @param {string[]} args
 * @param {import('node:child_process').SpawnSyncOptions} [options]
 */
export function attempt(command, args, options = {}) {
  const shell = isWindows && command === 'npm';
  return spawnSync(command, args, { cwd: root, stdio: 'inherit', shell, ...options }).status ?? 1;
}

/**
 * The same, but a failure ends the script.
 * @param {Parameters<typeof attempt>} call
 */
export function run(...call) {
  if (attempt(...call) !== 0) fail(`\`${[call[0], ...call[1]].join(' ')}\` failed.`);
}

/**
 * @param {string} message
 * @returns {never}
 */
export function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** @param {string} command */
export function isInstalled(command) {
  return attempt(command, ['--version'], { stdio: 'ignore' }) === 0;
}

/**
 * promptfoo needs Node 22.22 or later.
 * @param {string} node
 */
function isNewEnough(node) {
  const version = spawnSync(node, ['--version'], { encoding: 'utf8' }).stdout ?? '';
  const [major = 0, minor = 0] = version.slice(1).split('.').map(Number);
  return major > 22 || (major === 22 && minor >= 22);
}

/** Returns a Node that promptfoo can use, and puts it first on PATH. */
function setUpNode() {
  const [conda, fromNpm] = [join(cache, 'node-conda'), join(cache, 'node-npm')];
  const candidates = [
    process.execPath,
    join(conda, isWindows ? 'node.exe' : 'bin/node'),
    join(fromNpm, `node_modules/node/bin/node${exe}`),
  ];
  let node = candidates.find(isNewEnough);
  if (!node) {
    console.error(`promptfoo needs Node 22.22 or later and this is ${process.version}, so one goes into .cache/.`);
    mkdirSync(fromNpm, { recursive: true });
    const hasConda =
      isInstalled('micromamba') &&
      attempt('micromamba', ['create', '-y', '-q', '-p', conda, '-c', 'conda-forge', 'nodejs=24']) === 0;
    if (!hasConda) {
      writeFileSync(
        join(fromNpm, 'package.json'),
        JSON.stringify({ dependencies: { node: '24' }, allowScripts: { node: true } }),
      );
      run('npm', ['install', '--no-audit', '--no-fund', '--ignore-scripts=false'], { cwd: fromNpm });
    }
    node =
      candidates.find(isNewEnough) ?? fail('could not install a newer Node. Install Node 22.22 or later yourself.');
  }
  process.env.PATH = [dirname(node), join(root, 'node_modules/.bin'), process.env.PATH].join(delimiter);
  return node;
}

/**
 * Runs `install` unless it has already run for this content.
 * @param {string} stamp
 * @param {string | Buffer} content
 * @param {() => void} install
 */
export function once(stamp, content, install) {
  const digest = createHash('sha256').update(content).digest('hex');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return;
  install();
  writeFileSync(stamp, digest);
}

/** Installs what is missing, and returns the Node to run promptfoo with. */
export function setUp() {
  const node = setUpNode();
  once(join(root, 'node_modules/.installed'), readFileSync(join(root, 'package-lock.json')), () =>
    run('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund']),
  );
  return node;
}

/**
 * Builds the workspace, or only the addon, and puts the addon where the package loads it.
 * @param {{ release?: boolean, addonOnly?: boolean }} [options]
 */
export function build({ release = false, addonOnly = false } = {}) {
  if (!isInstalled('cargo')) fail('building needs Rust 1.95 or later. Install it from https://rustup.rs.');
  // The suites name the example server by its path, so for that the target folder must be ours.
  const target = resolve(root, (addonOnly && process.env.CARGO_TARGET_DIR) || 'target');
  process.env.CARGO_TARGET_DIR = target;
  const what = addonOnly ? ['--package', 'promptfoo-mcp-eval-binding'] : ['--workspace'];
  run('cargo', ['build', '--locked', ...what, ...(release ? ['--release'] : [])], { stdio: ['ignore', 2, 2] });
  const name = 'promptfoo_mcp_eval_binding';
  const library = isWindows ? `${name}.dll` : `lib${name}.${process.platform === 'darwin' ? 'dylib' : 'so'}`;
  // Renamed into place: writing over an addon would crash a process that has it loaded.
  const draft = `${builtPath()}.${process.pid}`;
  copyFileSync(join(target, release ? 'release' : 'debug', library), draft);
  renameSync(draft, builtPath());
}

export const promptfoo = join(root, 'node_modules/promptfoo/dist/src/entrypoint.js');
