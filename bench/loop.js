// What the tool loop costs, beside its peers. docs/measurements.md explains the figures.
// Usage: npm run bench -- loop [PART...]

import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { attempt, cache, fail } from '../scripts/lib/setup.js';
import { measure } from './loop/run.js';

/** @import { Work } from './loop/run.js' */

// It accepts later clients than the one that it works with.
const MCPJAM = ['@mcpjam/sdk@1.14.0', '@modelcontextprotocol/client@2.0.0-alpha.2'];

/** The loops that run without promptfoo. MCPJam's is one of them if it installs. */
function directLoops() {
  const cwd = join(cache, 'mcpjam');
  if (!existsSync(join(cwd, 'node_modules/@mcpjam/sdk'))) {
    mkdirSync(cwd, { recursive: true });
    writeFileSync(join(cwd, 'package.json'), '{}');
    if (attempt('npm', ['install', '--ignore-scripts', '--no-audit', '--no-fund', ...MCPJAM], { cwd }) !== 0) {
      console.log(`${MCPJAM[0]} did not install, and is left out.`);
      return ['ours', 'bare'];
    }
  }
  return ['ours', 'bare', 'mcpjam'];
}

/**
 * Prints each row's least figures, since other work on a machine only ever adds time.
 * The rows take turns, so that a slow minute falls on all of them.
 * @param {string} title
 * @param {number} rounds
 * @param {Work[]} rows
 */
async function table(title, rounds, rows) {
  /** @type {Awaited<ReturnType<typeof measure>>[][]} */
  const runs = rows.map(() => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, work] of rows.entries()) runs[index].push(await measure(work));
  }
  const round = (/** @type {number} */ value) => Number(value.toFixed(2));
  const figures = runs.map((all) => {
    const nth = (/** @type {keyof (typeof all)[0]} */ key, index = 0) =>
      round(all.map((run) => run[key]).sort((a, b) => a - b)[index]);
    const [cpu, medianCpu, peakMiB] = [nth('cpu'), nth('cpu', rounds >> 1), Math.round(nth('peakMiB'))];
    return { cpu, medianCpu, serverCpu: nth('serverCpu'), clock: nth('clock'), peakMiB };
  });
  console.log(`\n${title}: milliseconds a scenario, least of ${rounds}`);
  const name = (/** @type {Work} */ { loop, ...rest }) => [loop, ...Object.entries(rest).flat()].join(' ');
  console.table(Object.fromEntries(rows.map((work, index) => [name(work), figures[index]])));
  return figures.map((least, index) => ({ ...least, everyCpu: runs[index].map(({ cpu }) => cpu) }));
}

const mean = (/** @type {number[]} */ values) => values.reduce((sum, value) => sum + value) / values.length;

/**
 * The ratio of two means, and half the width of its 95% interval.
 * @param {number[]} parts
 * @param {number[]} wholes Of the same rounds
 */
function ratioOf(parts, wholes) {
  const ratio = mean(parts) / mean(wholes);
  const variance = mean(parts.map((part, round) => (part - ratio * wholes[round]) ** 2)) / (parts.length - 1);
  return [ratio, (2 * Math.sqrt(variance)) / mean(wholes)];
}

const percent = (/** @type {number} */ share) => `${(share * 100).toFixed(0)}%`;

/** @type {Record<string, () => Promise<unknown>>} */
const parts = {
  async promptfoo() {
    const rows = ['echo', 'built-in', 'provider'].map((loop) => ({ loop }));
    const [echo, builtIn, ours] = await table('Under promptfoo', Number(process.env.BENCH_ROUNDS ?? 41), rows);
    const share = (/** @type {'cpu' | 'medianCpu'} */ key) =>
      percent((ours[key] - echo[key]) / (builtIn[key] - echo[key]));
    const added = [ours, builtIn].map(({ everyCpu }) => everyCpu.map((cpu, round) => cpu - echo.everyCpu[round]));
    const [ratio, margin] = ratioOf(added[0], added[1]).map(percent);
    const [own, peer] = added.map((all) => mean(all).toFixed(2));
    console.log(`On average we add ${own} ms and the built-in loop ${peer}: ${ratio} ± ${margin}.`);
    console.log(`That is ${share('cpu')} by the least, and ${share('medianCpu')} by the medians.`);
    console.log('The target is at most 40%.');
  },

  direct: () =>
    table(
      'Called directly',
      5,
      directLoops().map((loop) => ({ loop })),
    ),

  async tenfold() {
    const sizes = [{ scenarios: 4000 }, { extraTools: 117 }, { calls: 30 }];
    const rows = sizes.flatMap((size) => directLoops().map((loop) => ({ loop, ...size })));
    await table('Ten times the scenarios, tools and calls', 1, rows);
  },

  async isolation() {
    /** @type {Partial<Work>[]} */
    const ways = [{}, { isolation: 'test' }, { isolation: 'test', prestart: true }];
    const rows = (/** @type {Partial<Work>} */ work) => ways.map((way) => ({ loop: 'ours', ...work, ...way }));
    await table('Isolation, with a model that answers at once', 1, rows({ scenarios: 60 }));
    await table('Isolation, one test at a time', 1, rows({ scenarios: 20, delay: 200, concurrency: 1 }));
  },

  async throughput() {
    const [delay, concurrency] = [200, 64];
    const rows = directLoops().map((loop) => ({ loop, scenarios: 640, delay, concurrency }));
    const [ours] = await table('A slow model, and many tests at once', 3, rows);
    const share = (4 * delay) / concurrency / ours.clock;
    console.log(`We reach ${percent(share)} of the ideal throughput. The target is at least 90%.`);
  },
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts);
if (!chosen.every((name) => name in parts)) fail(`the parts are ${Object.keys(parts).join(', ')}.`);
console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}, ${process.platform}, Node ${process.version}`);
for (const name of chosen) await parts[name]();
