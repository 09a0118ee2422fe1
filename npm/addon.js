// Loads the native addon, once and only when it is first needed.

import { setMaxListeners } from 'node:events';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { fileURLToPath } from 'node:url';

/**
 * @typedef {{ abort(): void }} Abort
 * @typedef {object} Engine
 * @property {(test: string, inherits: boolean, abort: Abort) => Promise<string>} call
 * @property {(assertion: string) => string} expect
 * @property {() => Promise<void>} close
 * @typedef {object} Addon
 * @property {new () => Abort} Abort
 * @property {new (config: string) => Engine} Engine
 * @property {(request: string) => string} judgePrompts
 * @property {(request: string) => string} judgeVerdict
 * @property {(args: string[]) => Promise<number>} command
 * @property {(name: string) => boolean} hasVariable
 * @property {() => void} reap
 */

const require = createRequire(import.meta.url);

/** The platforms of `napi.targets` in package.json. */
export const PREBUILT = ['x64', 'arm64'].flatMap((cpu) => [
  `linux-${cpu}-gnu`,
  `linux-${cpu}-musl`,
  `darwin-${cpu}`,
  `win32-${cpu}-msvc`,
]);

/** @type {Addon | undefined} */
let loaded;

const termination = new AbortController();
setMaxListeners(0, termination.signal);

/** Aborts when the process is told to end. */
export const terminating = termination.signal;

/** The tests that were aborted, and may still be running their `teardown`. @type {Set<Promise<unknown>>} */
export const stopping = new Set();

/** This machine, as napi-rs names it. */
export function platform() {
  const machine = `${process.platform}-${process.arch}`;
  if (process.platform === 'win32') return `${machine}-msvc`;
  if (process.platform !== 'linux') return machine;
  const isMusl = ['x86_64', 'aarch64'].some((cpu) => existsSync(`/lib/ld-musl-${cpu}.so.1`));
  return `${machine}-${isMusl && !existsSync('/etc/ld.so.cache') ? 'musl' : 'gnu'}`;
}

/**
 * The package with a platform's addon. It has a scope, since npm takes a new bare name with `win32` in it for spam.
 * @param {string} platform
 */
export const packageFor = (platform) => `@promptfoo-mcp-eval/${platform}`;

/** Where a build from source puts the addon. */
export function builtPath() {
  return fileURLToPath(new URL(`./promptfoo-mcp-eval.${platform()}.node`, import.meta.url));
}

/** @returns {Addon} */
export function addon() {
  if (!loaded) {
    loaded = load();
    // promptfoo leaves through process.exit(), and never cleans up a grader or a per-test provider.
    process.once('exit', () => {
      // No listener can run while we wait, and Ctrl-C must still end the process.
      process.removeAllListeners('SIGINT');
      leave();
    });
    for (const signal of /** @type {const} */ (['SIGTERM', 'SIGHUP']))
      process.prependOnceListener(signal, () => terminate(signal));
  }
  return loaded;
}

/** @type {{ env?: object, isReal?: boolean }} */
let probed = {};

/** Whether the addon sees `process.env`, which it reads much faster than we can. A worker or Jest has a copy. */
export function sharesEnv() {
  const { env } = process;
  if (probed.env !== env) {
    env.MCP_EVAL_PROBE = '1';
    probed = { env, isReal: addon().hasVariable('MCP_EVAL_PROBE') };
    delete env.MCP_EVAL_PROBE;
  }
  return probed.isReal === true;
}

/** promptfoo gives a provider a second to clean up, so the tests' `teardown` is waited for here. */
function leave() {
  termination.abort();
  loaded?.reap();
}

/**
 * On these signals promptfoo aborts nothing, and dies without an `exit` event.
 * @param {string} signal
 */
function terminate(signal) {
  const hasOtherListener = process.listenerCount(signal) > 0;
  leave();
  // Our listener took the place of the default action.
  if (!hasOtherListener) process.kill(process.pid, signal);
}

/**
 * An addon that was built here wins over the published package for this platform.
 * @returns {Addon}
 */
function load() {
  const { name, version } = require('../package.json');
  const prebuilt = packageFor(platform());
  try {
    if (existsSync(builtPath())) return require(builtPath());
    const found = require(`${prebuilt}/package.json`).version;
    if (found !== version) throw new Error(`${prebuilt} is version ${found}, not ${version}`);
    return require(prebuilt);
  } catch (cause) {
    const why = cause instanceof Error ? cause.message.split('\n')[0] : String(cause);
    const fromSource = 'with Rust 1.95 or later, install the package from its git URL, which builds it here';
    const [problem, advice] = PREBUILT.includes(platform())
      ? [
          `: ${why}`,
          `Install again with optional dependencies (a tarball from \`npm pack\` fits only the platform that made it). Or, ${fromSource}.`,
        ]
      : [`. Prebuilt addons are for ${PREBUILT.join(', ')}.`, `Instead, ${fromSource}.`];
    throw new Error(`${name} has no addon that loads on ${platform()}${problem}\n${advice}`, { cause });
  }
}
