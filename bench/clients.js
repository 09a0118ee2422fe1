// Our own share of the time of a test through a real client.
// Usage: npm run bench -- clients [NAME...]

import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { runWithClients } from '../scripts/lib/clients.js';
import { MODELS, startClientModel } from '../tests/support/client-model.js';
import { startHttp, tool } from '../tests/support/mcp.js';
import { folder, provider } from '../tests/support/run.js';

const RUNS = 9;
const cleanups = [];
const t = { after: (cleanup) => cleanups.push(cleanup) };
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Milliseconds. `ours` is an upper bound: its CPU has the scripted model's and server's, and is partly counted twice. */
async function measure(config) {
  const dump = folder(t);
  const [start, cpuBefore] = [Date.now(), process.cpuUsage()];
  const { error, metadata } = await provider(t, { ...config, dump })('Go on.');
  const [end, cpu] = [Date.now(), process.cpuUsage(cpuBefore)];
  assert.deepEqual([error, metadata.toolCalls.length], [undefined, 3]);
  // The file is made just before the client starts, and its last line is the end of the turn.
  const file = readdirSync(dump).find((name) => name.endsWith('client.jsonl'));
  const { birthtimeMs, mtimeMs } = statSync(join(dump, file));
  const client = mtimeMs - birthtimeMs;
  return { client, ours: end - start - client + (cpu.user + cpu.system) / 1000 };
}

async function main() {
  const tools = Array.from({ length: 14 }, (_, index) => tool(`find${index}x`, { word: { type: 'string' } }));
  const { url } = await startHttp(t, { tools });
  const script = { 'Go on.': [[['find1x']], [['find2x']], [['find3x']], 'Done.'] };
  for (const client of process.env.TEST_CLIENTS.split(',')) {
    const model = (await startClientModel(t, script)).config(MODELS[client]);
    const runs = [];
    while (runs.length < RUNS) runs.push(await measure({ client, ...model, mcp: { server: { name: 'desk', url } } }));
    const [theirs, ours] = ['client', 'ours'].map((key) => median(runs.map((run) => run[key])));
    console.log(
      `${client}: ${theirs.toFixed(0)} ms, ours ${ours.toFixed(0)} ms, ${((100 * ours) / theirs).toFixed(1)}%`,
    );
  }
  for (const cleanup of cleanups) await cleanup();
}

if (process.env.TEST_CLIENTS) await main();
else runWithClients(process.execPath, [import.meta.filename], process.argv.slice(2));
