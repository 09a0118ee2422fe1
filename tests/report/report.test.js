// What report, compare and gate say of one real run, as text, as JSON and as a page.
// `npm test -- --test-update-snapshots tests/report/report.test.js` renews the files in snapshots/.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { needsBrowser, startBrowser } from '../support/chromium.js';
import { runDesk } from '../support/desk.js';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, evaluate, folder, ours, PROVIDER, ROOT } from '../support/run.js';

const json = async (...args) => JSON.parse((await command([...args, '--json'])).stdout);

async function openPage(t, results, options) {
  const path = join(folder(t), 'report.html');
  assert.equal((await command(['report', results, '--html', path])).status, 0);
  const page = await (await startBrowser(t)).newPage(options);
  const requests = [];
  page.on('request', (request) => requests.push(request.url()));
  await page.goto(pathToFileURL(path).href);
  assert.deepEqual(requests, [pathToFileURL(path).href]);
  return page;
}

const overflow = (page) => page.evaluate(() => document.documentElement.scrollWidth - window.innerWidth);

test('four models on twenty tests', async (t) => {
  const before = await runDesk(t);
  const after = await runDesk(t, { search: 'Find tickets by words in their title or text.', rows: 60 });

  for (const [name, args, status] of [
    ['report.txt', ['report', before], 0],
    ['report.md', ['report', before, '--markdown'], 0],
    ['report-test.txt', ['report', before, '--test', 'due-1'], 0],
    ['gate-fails.txt', ['gate', before], 1],
    ['compare-better.txt', ['compare', before, after], 0],
    ['compare-worse.md', ['compare', after, before, '--markdown'], 1],
    ['compare-growth.txt', ['compare', before, after, '--max-token-growth', '0.2'], 1],
  ]) {
    await t.test(name, async (own) => {
      const { stdout, stderr, ...ended } = await command(args);
      assert.equal(ended.status, status, stderr);
      own.assert.fileSnapshot(stdout.replaceAll(before, 'results.json'), join(ROOT, 'tests/snapshots', name), {
        serializers: [String],
      });
      assert.ok(stdout.split('\n').length <= 65, `${stdout.split('\n').length} lines`);
    });
  }

  await t.test('the JSON has the server side, and each run under one cause', async () => {
    const { providers, fixes } = await json('report', before);
    assert.deepEqual(
      fixes.map(({ runs, blame }) => [runs, blame]),
      [
        [32, 'description'],
        [9, 'model'],
        [4, 'server'],
        [4, 'unknown'],
        [1, null],
      ],
    );
    const { tools, coverage, errorTexts, notices } = providers[0];
    assert.deepEqual(errorTexts, [
      { tool: 'assign_ticket', text: 'Invalid request.', count: 5, recovered: 0 },
      { tool: 'export_tickets', text: 'Not allowed.', count: 1, recovered: 0 },
    ]);
    assert.deepEqual(
      tools.find(({ name }) => name === 'assign_ticket'),
      {
        name: 'assign_ticket',
        calls: 5,
        errors: 5,
        recovered: 0,
        latencyMs: { p50: 100, p95: 100 },
        resultTokens: { mean: 3, max: 3, total: 15 },
      },
    );
    const notAdmin = (names) => names.filter((name) => !name.startsWith('admin'));
    assert.deepEqual(
      [coverage.neverCalled.length, notAdmin(coverage.neverCalled), notAdmin(coverage.neverExpected)],
      [27, ['search_tickets'], ['list_tickets']],
    );
    assert.deepEqual(notices, [{ kind: 'passed_with_no_call', runs: 1, tests: ['careful'] }]);
    assert.deepEqual((await json('report', after)).providers[0].coverage.unusedParameters, {
      search_tickets: ['status'],
    });
  });

  await t.test('token growth is checked against its limit, and never passes unmeasured', async () => {
    const status = async (limit, newer = after) =>
      (await command(['compare', before, newer, '--max-token-growth', limit])).status;
    assert.deepEqual([await status('0.6'), await status('0', before), await status('10')], [0, 0, 2]);
    const [{ tokenExcesses }] = (await json('compare', before, after, '--max-token-growth', '0')).providers;
    assert.deepEqual(
      tokenExcesses.map(({ what }) => what),
      ['a result of list_tickets', 'the catalog'],
    );
    const cut = join(folder(t), 'cut.json');
    writeFileSync(cut, readFileSync(after, 'utf8').replaceAll('"toolDefinitions"', '"other"'));
    assert.equal(await status('4', cut), 2);
  });

  await t.test('a mistake in a flag is an error, and no file is written over', async () => {
    const saved = readFileSync(before, 'utf8');
    for (const [args, pattern] of [
      [['--test', 'asign'], /no test is called `asign`.*assign/s],
      [['--test', 'due'], /several.*due-1, due-2, due-3/s],
      [['--operation', 'get_ticket.idd'], /no tool has the argument.*get_ticket\.id/s],
      [['--operation', 'get_ticket'], /TOOL\.ARGUMENT/],
      [['--html', before], /would write the page over/],
    ]) {
      const { status, stderr } = await command(['report', after, ...args]);
      assert.deepEqual([status, pattern.test(stderr)], [2, true], stderr);
    }
    assert.equal(readFileSync(before, 'utf8'), saved);
  });

  await t.test('the page needs no network, and fits a phone in dark mode', needsBrowser, async (own) => {
    const page = await openPage(own, before, { viewport: { width: 360, height: 740 }, colorScheme: 'dark' });
    const textOf = async (selector) => (await page.locator(selector).first().innerText()).replace(/\s+/g, ' ').trim();
    assert.equal(await textOf('h1'), '✗ 49 of 80 runs failed, and 1 ended in an error');
    assert.match(await textOf('#fixes li'), /^list_tickets was chosen over search_tickets 32 failures.*says Search\./);
    assert.match(await textOf('#rates .bar-row'), /^large 50.0% \(30-70%\)/);
    assert.equal(await textOf('#tests tr:has-text("due-1")'), 'due-1 model ✓ ✗ ✗ ✗');
    assert.equal(await textOf('#tests tr:has-text("outage")'), 'outage ✓ ✓ ✓ ?');
    assert.equal(await textOf('#confusions tbody tr'), 'search_tickets 0 of 32 right 32');
    assert.match(await textOf('#tools .bar-row'), /^list_tickets 9\d\.\d%/);
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), 'rgb(20, 23, 27)');
    assert.equal(await overflow(page), 0);
    const [heading, cell] = await Promise.all(
      ['thead th', 'tbody td'].map((part) => page.locator(`#tests ${part}`).last().boundingBox()),
    );
    assert.ok(Math.abs(heading.x - cell.x) < 2 && cell.x + cell.width <= 360, 'the last column is under its name');
  });
});

test('text from outside stays text on the page and in Markdown', needsBrowser, async (t) => {
  const attack = `1. </style></title>"'><img src="x.png"><script>document.title="owned"</script>\u202e${'W'.repeat(90)}`;
  const selection = { expected: attack, selected: `${attack}2` };
  const metadata = {
    traceVersion: 1,
    catalog: { hash: 'a', tools: [attack, `${attack}3`] },
    toolDefinitions: [{ name: attack, description: attack, inputSchema: { properties: { [attack]: {} } } }],
    toolCalls: [{ name: attack, outcome: 'tool_error', output: attack }],
  };
  const gradingResult = { pass: false, reason: attack, metadata: { mcpEval: { failed: true, selection } } };
  const row = {
    success: false,
    provider: { label: attack },
    metadata: { id: attack, critical: true },
    response: { metadata },
    gradingResult,
  };
  const results = join(folder(t, { 'a.json': { results: { results: [row] } } }), 'a.json');

  const page = await openPage(t, results, { viewport: { width: 360, height: 740 } });
  assert.equal(await page.locator('img, script').count(), 0);
  for (const part of ['header', '#fixes', '#rates', '#tests', '#confusions', '#tools', '#errors', '#coverage']) {
    assert.match(await page.locator(part).textContent(), /<img src="x.png">/, part);
  }
  assert.doesNotMatch(await page.content(), /\u202e/);
  assert.equal(await overflow(page), 0);

  assert.doesNotMatch((await command(['report', results, '--markdown'])).stdout, /[<\u202e]/);
  const { stdout } = await command(['report', results, '--test', attack, '--markdown']);
  // Only an indented line is code, and under "1. " it would not be.
  assert.doesNotMatch(stdout, /^(?! {4}).*<|^1\. /m);
});

test('the operation behind a generic tool is what was chosen', async (t) => {
  const invoke = (name) => ({ name: 'invoke', args: { request: { name } } });
  const cases = {
    right: [['close'], { must_call: [{ tool: 'invoke', args: { request: { name: 'close' } } }] }],
    wrong: [['delete'], { must_call: [{ tool: 'invoke', args: { 'request.name': 'close' } }] }],
    later: [['find', 'close'], { must_call: [{ tool: 'invoke', args: { request: { name: 'close' } } }] }],
    'too late': [['find', 'close'], { first: { tool: 'invoke', args: { request: { name: 'close' } } } }],
    either: [
      ['find'],
      { any_of: ['list', 'find'].map((name) => ({ first: { tool: 'invoke', args: { request: { name } } } })) },
    ],
    any: [['find'], { must_call: ['invoke'] }],
    other: [['find'], { must_call: ['help'] }],
    silent: [[], { must_call: [{ tool: 'invoke', args: { request: { name: 'close' } } }] }],
  };
  const model = await startModel(t, ({ said, step }) => {
    const name = cases[said[0]][0][step];
    return name ? { calls: [invoke(name)] } : 'Done.';
  });
  const request = { type: 'object', properties: { name: { type: 'string' } } };
  const mcp = { server: stdio({ tools: [tool('invoke', { request }), tool('help')] }) };
  const { cwd } = await evaluate(t, {
    providers: [{ id: PROVIDER, config: { ...model.config(), mcp } }],
    tests: Object.entries(cases).map(([message, [, rules]]) => ({
      vars: { message },
      assert: [ours('expect', rules)],
    })),
  });
  const results = join(cwd, 'out.json');
  const selectionOf = async (...args) => (await json('report', ...args)).providers[0].selection;
  assert.equal((await selectionOf(results)).correct, 6);

  const { correct, confusions, tools } = await selectionOf(results, '--operation', 'invoke.request.name');
  assert.deepEqual(
    confusions.map(({ expected, selected }) => `${expected} ${selected}`),
    ['help invoke:find', 'invoke:close null', 'invoke:close invoke:delete', 'invoke:close invoke:find'],
  );
  assert.deepEqual([correct, tools['invoke:close'].recall, tools['invoke:find'].precision], [4, 2 / 5, 2 / 4]);

  const older = join(cwd, 'older.json');
  writeFileSync(older, readFileSync(results, 'utf8').replaceAll('"argumentSelections"', '"other"'));
  assert.equal((await selectionOf(older, '--operation', 'invoke.request.name')).correct, 4);
});

test('a run whose calls all failed says so first', async (t) => {
  const model = await startModel(t, ({ tools, step }) => {
    if (tools.length === 0) return 'Go on.';
    return step === 0 ? call('lend') : 'Done.';
  });
  const server = stdio({ tools: [tool('lend')], errors: { lend: { code: -32001, message: 'Unauthorized' } } });
  const { cwd } = await evaluate(t, {
    providers: [{ id: PROVIDER, config: { ...model.config(), mcp: { server }, user: { maxTurns: 2 } } }],
    tests: [{ vars: { message: 'Hi', instructions: 'Insist.' }, assert: [ours('expect', { must_call: ['lend'] })] }],
  });
  const { stdout } = await command(['report', 'out.json'], { cwd });
  assert.match(stdout, /^1 of 1 run failed. Every call to a tool failed\n.*1 run hit maxTurns.*Unauthorized/s);
});
