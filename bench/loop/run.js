// One measured run of one loop, in fresh processes.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { promptfoo, root } from '../../scripts/lib/setup.js';

/**
 * @typedef {object} Work
 * @property {string} loop `echo`, `built-in` or `provider` under promptfoo; `ours`, `bare` or `mcpjam` without it
 * @property {number} [scenarios]
 * @property {number} [calls] In each scenario
 * @property {number} [extraTools]
 * @property {number} [delay] Of each reply, in milliseconds
 * @property {number} [concurrency]
 * @property {'shared' | 'test'} [isolation]
 * @property {boolean} [prestart]
 * @typedef {ReturnType<typeof jobOf>} Job
 * @typedef {{ isServer: boolean, cpuMs: number, peakMiB: number }} Reading
 */

const here = (/** @type {string} */ name) => fileURLToPath(new URL(name, import.meta.url));

/**
 * @param {Work} work
 * @param {string} url
 * @param {string} meter
 */
function jobOf(work, url, meter) {
  const { scenarios = 400, calls = 3, extraTools = 0, concurrency = 4, isolation = 'shared', prestart } = work;
  const [model, maxSteps] = ['claude-haiku-4-5', calls + 1];
  const server = { command: process.execPath, args: [here('server.js'), `${extraTools}`], env: { BENCH_METER: meter } };
  const api = { apiBaseUrl: url, apiKey: 'none' };
  const config = { ...api, model: `anthropic:messages:${model}`, maxSteps, isolation, mcp: { server, prestart } };
  return { scenarios, concurrency, url, model, maxSteps, server, api, config };
}

/** @type {Record<string, (job: Job) => object>} */
const providers = {
  echo: () => ({ id: 'echo' }),
  'built-in': ({ model, api, server, maxSteps }) => ({
    id: `anthropic:messages:${model}`,
    config: { ...api, max_tool_calls: maxSteps, mcp: { enabled: true, server } },
  }),
  provider: ({ config }) => ({ id: 'package:promptfoo-mcp-eval:Provider', config }),
};

/**
 * Writes the suite, and returns the arguments that run it. promptfoo exits with 100 if a test fails.
 * @param {object} provider
 * @param {Job} job
 * @param {string} folder
 */
function underPromptfoo(provider, { scenarios, concurrency }, folder) {
  const suite = {
    prompts: ['Say Done after scenario {{number}}'],
    providers: [provider],
    defaultTest: { assert: [{ type: 'contains', value: 'Done' }] },
    tests: Array.from({ length: scenarios }, (_, number) => ({ vars: { number } })),
  };
  writeFileSync(join(folder, 'promptfooconfig.json'), JSON.stringify(suite));
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(root, join(folder, 'node_modules/promptfoo-mcp-eval'));
  return [promptfoo, 'eval', '--no-cache', '--no-table', '-j', `${concurrency}`];
}

/**
 * Times are in milliseconds for one scenario. Start-up is included under promptfoo, and in the server's CPU.
 * @param {Work} work
 */
export async function measure(work) {
  const folder = mkdtempSync(join(tmpdir(), 'mcp-eval-bench-'));
  const model = spawn(process.execPath, [here('model.js'), `${work.calls ?? 3}`, `${work.delay ?? 0}`]);
  try {
    const meter = join(folder, 'meter');
    const job = jobOf(work, String((await once(model.stdout, 'data'))[0]).trim(), meter);
    const provider = providers[work.loop]?.(job);
    const args = provider ? underPromptfoo(provider, job, folder) : [here('direct.js'), work.loop, JSON.stringify(job)];
    const env = { ...process.env, BENCH_METER: meter, PROMPTFOO_CONFIG_DIR: folder, DO_NOT_TRACK: '1' };
    const metered = ['--import', new URL('meter.js', import.meta.url).href, ...args];
    const started = performance.now();
    const { stdout } = await promisify(execFile)(process.execPath, metered, { cwd: folder, env });
    const whole = performance.now() - started;

    /** @type {Reading[]} */
    const readings = readFileSync(meter, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const [own, ...others] = readings.filter(({ isServer }) => !isServer);
    const servers = readings.filter(({ isServer }) => isServer);
    assert.ok(own && others.length === 0 && (servers.length > 0 || work.loop === 'echo'), 'a process went unmetered');
    const { clock, cpu } = provider ? { clock: whole, cpu: own.cpuMs } : JSON.parse(stdout);
    return {
      cpu: cpu / job.scenarios,
      serverCpu: servers.reduce((sum, { cpuMs }) => sum + cpuMs, 0) / job.scenarios,
      clock: clock / job.scenarios,
      peakMiB: own.peakMiB,
    };
  } finally {
    model.kill();
    rmSync(folder, { recursive: true, force: true });
  }
}
