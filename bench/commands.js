// lint on a large catalog, and report on large results.
// Usage: npm run bench -- commands

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { appendFileSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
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
for (const cleanup of cleanups) cleanup();
