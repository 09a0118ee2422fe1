// How the cost of a replay with `volatile` grows with its length.
// Usage: npm run bench -- volatile

import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { startHttp, tool } from '../tests/support/mcp.js';
import { call, startModel } from '../tests/support/model.js';
import { folder, provider } from '../tests/support/run.js';

const cleanups = [];
const t = { after: (cleanup) => cleanups.push(cleanup) };

/** About 2 KB, with 20 ids that no run has had before. */
const page = () => JSON.stringify(Array.from({ length: 20 }, () => ({ id: randomUUID(), title: 'A book '.repeat(6) })));
const results = {
  get list() {
    return { content: [{ type: 'text', text: page() }] };
  },
};
const { url } = await startHttp(t, { tools: [tool('list')], results });

for (const steps of [30, 100, 300, 1000]) {
  const model = await startModel(t, ({ step, results: read }) => {
    // It would keep every request, each with the whole history.
    model.requests.length = 0;
    return step < steps ? call('list', { after: step > 0 ? JSON.parse(read.at(-1))[0].id : '' }) : 'Done';
  });
  const config = { ...model.config(), maxSteps: steps + 1, mcp: { server: { url } } };
  const dir = folder(t);
  const run = async (mode) => {
    const started = performance.now();
    const { error } = await provider(t, { ...config, recording: { dir, mode, volatile: ['"id":"([^"]+)"'] } })('List');
    assert.equal(error, undefined);
    return performance.now() - started;
  };
  await run('record');
  const least = Math.min(await run('replay'), await run('replay'), await run('replay'));
  console.log(`${steps} steps: ${least.toFixed(0)} ms, ${(least / steps).toFixed(2)} ms a step`);
}
for (const cleanup of cleanups) await cleanup();
