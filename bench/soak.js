// Many scenarios at once, with random crashes, hangs and 429s, all on loopback.
// Usage: npm run bench -- soak [SCENARIOS]

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { Provider } from 'promptfoo-mcp-eval';
import { stdio, tool } from '../tests/support/mcp.js';
import { call, startModel } from '../tests/support/model.js';
import { folder, isRunning, linesOf } from '../tests/support/run.js';

const SCENARIOS = Number(process.argv[2] ?? 5000);
const CONCURRENCY = 32;

let seed = 1;
function random() {
  seed = (seed * 48271) % 2147483647;
  return seed / 2147483647;
}

const cleanups = [];
const t = { after: (cleanup) => cleanups.push(cleanup) };
const [log, pids] = ['calls', 'pids'].map((name) => join(folder(t), name));

// Each scenario is three calls and an answer. One in 50 has a crash for a call, and one in 100 a hang.
const plans = Array.from({ length: SCENARIOS }, () => {
  const plan = ['count', 'count', 'count'];
  const luck = random();
  if (luck < 0.03) plan[Math.floor(random() * 3)] = luck < 0.02 ? 'crash' : 'hang';
  return plan;
});
let rateLimits = 0;
function script({ said, step }) {
  if (random() < 0.05 && ++rateLimits) return { status: 429, headers: { 'retry-after-ms': '5' }, body: {} };
  return step < 3 ? call(plans[said[0]][step], { scenario: Number(said[0]), step }) : 'Done';
}
const model = await startModel(t, script, { keep: false });
const server = stdio({ log, pids, tools: ['count', 'crash', 'hang'].map((name) => tool(name)) });
const provider = new Provider({ config: { ...model.config(), maxRetries: 10, mcp: { server, timeout: 10_000 } } });

const traced = [];
const endings = {};
const memory = [];
let next = 0;
async function work() {
  for (let scenario = next++; scenario < SCENARIOS; scenario = next++) {
    // A tenth have a process of their own. The rest share one, and so suffer each other's crashes.
    const isolation = scenario % 10 === 0 ? 'test' : 'shared';
    const { error, metadata } = await provider.callApi(`${scenario}`, {
      prompt: { config: { isolation } },
      logger: { warn() {} },
    });
    const isSound = plans[scenario].every((name) => name === 'count');
    assert.ok(
      error ? metadata.fault === 'server' : isSound && metadata.toolCalls.length === 3,
      `${scenario}: ${error}`,
    );
    assert.ok(!(error && isSound && isolation === 'test'), `${scenario}: ${error}`);
    const ending = !error ? 'answered' : isSound ? 'lost to a neighbour' : 'own crash or hang';
    endings[ending] = (endings[ending] ?? 0) + 1;
    traced.push(...metadata.toolCalls.map(({ name, input, outcome }) => `${outcome}|${name} ${JSON.stringify(input)}`));
    if ((scenario + 1) % (SCENARIOS / 10) === 0) {
      globalThis.gc();
      memory.push(Math.round(process.memoryUsage.rss() / 2 ** 20));
    }
  }
}
const started = performance.now();
await Promise.all(Array.from({ length: CONCURRENCY }, work));
await provider.cleanup();

const ran = linesOf(log);
const [ranOnce, inTraces] = [new Set(ran), new Set(traced.map((entry) => entry.split('|')[1]))];
const figures = {
  scenarios: SCENARIOS,
  seconds: Math.round((performance.now() - started) / 1000),
  endings,
  rateLimits,
  callsRun: ran.length,
  repeated: ran.length - ranOnce.size,
  missingFromTraces: ran.filter((line) => !inTraces.has(line)).length,
  okButNeverRun: traced.filter((entry) => entry.startsWith('ok|') && !ranOnce.has(entry.slice(3))).length,
  processesStarted: linesOf(pids).length,
  processesLeft: linesOf(pids).filter(isRunning).length,
  residentMiBByTenth: memory.join(' '),
};
console.log(figures);
for (const cleanup of cleanups) cleanup();
assert.deepEqual(
  [figures.repeated, figures.missingFromTraces, figures.okButNeverRun, figures.processesLeft],
  [0, 0, 0, 0],
);
