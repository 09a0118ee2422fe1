// lint on a large catalog, report on large results, and how gate and proxy grow with their input.
// Usage: npm run bench -- commands

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { appendFileSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stdio, tool } from '../tests/support/mcp.js';
import { folder, ROOT } from '../tests/support/run.js';

const cleanups = [];
const cwd = folder({ after: (cleanup) => cleanups.push(cleanup) });
const PEAK = 'data:text/javascript,process.on("exit", () => console.error(process.resourceUsage().maxRSS))';

function measure(title, ...args) {
  const started = performance.now();
  const { status, stderr } = spawnSync(process.execPath, ['--import', PEAK, join(ROOT, 'npm/cli.js'), ...args], {
    cwd,
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  assert.ok(status === 0 || status === 1, String(stderr));
  console.log(
    `${title}: ${((performance.now() - started) / 1000).toFixed(2)} s, peak ${Math.round(Number(stderr) / 1024)} MiB`,
  );
}

// The example server's tools over and over, which is the worst case for finding siblings.
const names = ['search-books', 'renew-loan', 'list-loans', 'withdraw-books'];
const samples = names.map((name) => JSON.parse(readFileSync(join(ROOT, `tools/${name}.json`), 'utf8'))[0].function);
const tools = Array.from({ length: 5000 }, (_, index) => ({
  ...samples[index % 4],
  name: `${names[index % 4]}-${index}`,
}));
writeFileSync(join(cwd, 'tools.json'), JSON.stringify(tools));
measure('lint, 5,000 tools', 'lint', 'tools.json');

const [row] = JSON.parse(readFileSync(join(ROOT, 'tests/fixtures/results-v1.json'), 'utf8')).results.results;
delete row.metadata.toolDefinitions;
delete row.response.metadata.toolDefinitions;
const [{ output }] = row.response.metadata.toolCalls;
const book = (index) => ({ id: index, title: `The Left Hand of Darkness, part ${index}`, year: 1900 + (index % 120) });

/** No two results are the same, since equal ones are counted only once. */
function rowOf(index, books) {
  const result = JSON.stringify({ books: Array.from({ length: books }, (_, place) => book(index * books + place)) });
  const own = { ...row, success: index % 7 > 0, metadata: { ...row.metadata, id: index >> 1 } };
  // A result stands in the call and in the transcript as text, and in `messages` as text within text.
  const [once, twice] = [(text) => JSON.stringify(text).slice(1, -1), (text) => once(once(text))];
  return JSON.stringify(own).replaceAll(once(output), once(result)).replaceAll(twice(output), twice(result));
}

for (const [rows, books] of [
  [5000, 2],
  [50_000, 2],
  [50_000, 25],
]) {
  const path = join(cwd, 'results.json');
  writeFileSync(path, '{"results": {"results": [');
  for (let index = 0; index < rows; index++) appendFileSync(path, `${index > 0 ? ',' : ''}${rowOf(index, books)}`);
  appendFileSync(path, ']}}');
  const size = Math.round(statSync(path).size / 2 ** 20);
  measure(`report, ${rows} rows with results of ${books} records (${size} MiB)`, 'report', path);
}

/** Milliseconds of CPU, less those for an input of one, which are the start. */
function growth(title, size, argsFor) {
  const CPU =
    'data:text/javascript,process.on("exit", () => console.error(process.cpuUsage().user + process.cpuUsage().system))';
  const [start, small, large] = [1, size, size * 10].map((count) => {
    const [args, input] = argsFor(count);
    const run = () =>
      spawnSync(process.execPath, ['--import', CPU, join(ROOT, 'npm/cli.js'), ...args], {
        cwd,
        input,
        maxBuffer: 2 ** 30,
      });
    return Math.min(
      ...[run(), run(), run()].map(({ stderr }) => Number(String(stderr).trim().split('\n').at(-1)) / 1000),
    );
  });
  const [whole, net] = [large / small, (large - start) / (small - start)].map((ratio) => ratio.toFixed(1));
  console.log(
    `${title}: ${Math.round(small)} ms for ${size}, ${Math.round(large)} ms for ten times that: ${whole} times, or ${net} without the start`,
  );
}

growth('gate, critical tests', 1500, (count) => {
  const tests = Array.from({ length: count }, (_, id) => ({ vars: { id }, metadata: { id, critical: true } }));
  const results = tests.map((testCase) => ({
    ...row,
    id: testCase.vars.id,
    testCase,
    metadata: testCase.metadata,
    success: testCase.vars.id % 2 > 0,
  }));
  writeFileSync(join(cwd, 'critical.json'), JSON.stringify({ results: { results }, config: { tests } }));
  return [['gate', 'critical.json']];
});

growth('proxy, calls', 100, (count) => {
  const requests = [
    { method: 'initialize', params: {} },
    { method: 'tools/list' },
    ...Array(count).fill({ method: 'tools/call', params: { name: 'find' } }),
  ];
  const { command, args } = stdio({ tools: [tool('find')] });
  const input = requests.map((request, id) => `${JSON.stringify({ jsonrpc: '2.0', id, ...request })}\n`).join('');
  return [['proxy', '--trace', `${count}.json`, '--', command, ...args], input];
});
for (const cleanup of cleanups) cleanup();
