// The columns of one run against each other, and what `report` says of searches, results and other servers.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, folder, ours } from '../support/run.js';
import { evaluate, fileOf } from '../world/evaluate.js';

const tools = ['ship', 'find'].map((name) => tool(name, {}, { description: `To ${name}.` }));
const testsOf = (count, expected = { answer: 'Done.' }) =>
  Array.from({ length: count }, (_, number) => ({
    vars: { message: `${number}` },
    metadata: { expected },
    options: { solution: [{ tool: 'ship' }, { say: 'Done.' }] },
    assert: [ours('expect')],
  }));

/** Each column has `script(number of the test)`, which gives its replies, and its config. Returns the results file. */
async function run(t, columns, tests, spec) {
  const providers = [];
  for (const [label, { script, ...config }] of Object.entries(columns)) {
    const model = await startModel(t, ({ said, step }) => script(Number(said[0]))[step] ?? 'Done.');
    const mcp = { server: stdio({ tools, ...spec }) };
    providers.push({ label, config: { ...model.config(), isolation: 'shared', mcp, ...config } });
  }
  const suite = { prompts: ['{{message}}'], providers, tests };
  return join(folder(t, { 'out.json': fileOf(suite, 1, await evaluate(suite, 1)) }), 'out.json');
}

async function ask(...args) {
  const { status, stdout, stderr } = await command([...args, '--json']);
  return { status, stderr, ...JSON.parse(stdout || '{}') };
}

/** It makes this many calls, at 15 tokens a reply, and fails the first tests. */
const column = (calls, price, fails = 0) => ({
  script: (number) => [...Array(calls(number)).fill(call('ship')), number < fails ? 'No.' : 'Done.'],
  cost: price,
});
const close = (actual, wanted) => assert.ok(Math.abs(actual - wanted) < 1e-3, `${actual} is not ${wanted}`);

test('compare --baseline gives each change an interval, and names the cheapest column that is not worse', async (t) => {
  const columns = {
    broken: column(() => 0, 0.001, 10),
    forty: column(() => 3, 0.001),
    ten: column((number) => 1 + (number % 2), 0.001),
    '<b>shaky': column(() => 0, 0.001, 2),
    solution: { model: 'solution' },
  };
  const file = await run(t, columns, testsOf(10));
  const { status, providers, cheapest, pooled } = await ask('compare', file, '--baseline', 'forty');
  assert.deepEqual(
    providers.map(({ label, verdict }) => [label, verdict]),
    [
      ['broken', 'worse'],
      ['ten', 'too_little_data'],
      ['<b>shaky', 'undecided'],
    ],
  );
  assert.deepEqual([status, cheapest, pooled.pValue], [1, 'ten', null]);
  close(providers[0].adjustedPValue, 3 * 2 ** -9);
  const { calls, tokensPerRun, cost } = providers[1];
  assert.deepEqual([calls.before, calls.after, tokensPerRun.before, tokensPerRun.after], [3, 1.5, 60, 37.5]);
  // Student's t with 9 degrees of freedom, at 0.05 shared by three columns, is 2.9333.
  close(calls.interval[0], -1.5 - 2.9333 / 6);
  close(calls.interval[1], -1.5 + 2.9333 / 6);
  close(cost.after, 0.0375);

  const { stdout } = await command(['compare', file, '--baseline', 'forty']);
  assert.match(stdout, /^Against forty: broken is worse; <b>shaky is perhaps worse\n/);
  assert.match(stdout, /ten +3.0 → 1.5 \(-2.0 to -1.0\).*not worse: ten\./s);
  for (const [args, pattern] of [
    [['--baseline', 'forth'], /no provider with a model has the label `forth`.*Did you mean `forty`/s],
    [[], /BEFORE and AFTER, or one run and --baseline/],
  ]) {
    const refused = await ask('compare', file, ...args);
    assert.deepEqual([refused.status, pattern.test(refused.stderr)], [2, true], refused.stderr);
  }

  await command(['report', file, '--html', `${file}.html`]);
  const page = readFileSync(`${file}.html`, 'utf8');
  const marks = [...page.matchAll(/<title>([^<]*)<\/title><circle cx="([\d.]+)" cy="([\d.]+)"/g)];
  const at = Object.fromEntries(marks.map(([, label, x, y]) => [label, [Number(x), Number(y)]]));
  assert.deepEqual(Object.keys(at), ['broken', 'forty', 'ten', '&lt;b&gt;shaky']);
  assert.ok(at.ten[0] < at.forty[0] && at.ten[1] === at.forty[1] && at.broken[1] > at.ten[1]);
});

test('a column is not the cheapest for having no price, or for the runs that it lost', async (t) => {
  const lost = { script: (number) => [number < 5 ? { status: 400 } : 'Done.'], cost: 0.001 };
  const file = await run(t, { base: column(() => 1, 0.001), unpriced: column(() => 2), lost }, testsOf(8));
  const { providers, cheapest } = await ask('compare', file, '--baseline', 'base');
  assert.deepEqual([cheapest, providers[0].cost, providers[1].verdict], ['base', null, 'undecided']);
});

test('the cheapest column is none that another beats, and none that is known to cost more', async (t) => {
  const cheapestOf = async (columns) =>
    (await ask('compare', await run(t, columns, testsOf(8)), '--baseline', 'base')).cheapest;
  assert.equal(await cheapestOf({ base: column(() => 1, 0.001, 8), good: column(() => 2, 0.001) }), 'good');
  const pricey = column(() => 1, 1);
  assert.equal(await cheapestOf({ base: column(() => 2, 0.001), unpriced: column(() => 3), pricey }), 'base');
});

test('a column is not better for an outage that only the baseline met, whatever its words', async (t) => {
  const against = async (ship, base, lucky) => {
    const mcp = { server: stdio({ tools, results: { ship } }) };
    const file = await run(
      t,
      { base: { script: base, mcp }, lucky: { script: lucky } },
      testsOf(8, { must_call: ['ship'] }),
    );
    return (await command(['compare', file, '--baseline', 'base'])).stdout;
  };
  const error = (text) => ({ content: [{ type: 'text', text }], isError: true });
  const ships = (to) => [call('ship', { to })];
  const [same, other] = [() => ships('Ann'), () => ships('Bo')];
  const down = await against(error('503 Service Unavailable'), same, other);
  assert.match(down, /^Against base: lucky is undecided\n.*the server itself failed in the baseline/is);
  assert.match(await against(error('Gleich wieder da'), same, other), /lucky is undecided/);
  // The gain stands without the one test that met the error.
  assert.match(await against(error('Gleich wieder da'), (n) => (n === 0 ? same() : []), same), /lucky is better/);
});

test('results with no config do not show that the providers share a server', async (t) => {
  const mcp = {
    server: stdio({ tools, results: { ship: { content: [{ type: 'text', text: 'Zu' }], isError: true } } }),
  };
  const [base, rival] = ['Ann', 'Bo'].map((to) => ({ script: () => [call('ship', { to })] }));
  const file = await run(t, { base: { ...base, mcp }, rival }, testsOf(8, { must_call: ['ship'] }));
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file)), config: {} }));
  assert.equal((await ask('compare', file, '--baseline', 'base')).providers[0].verdict, 'undecided');
});

test('on one server, an error is in doubt only if the same calls succeeded for the rival', async (t) => {
  const verdict = async (script) => {
    const base = {
      script: () => [call('ship', { to: 'Ann' }), 'No.'],
      stubs: [{ tool: 'ship', error: 'Gleich wieder da' }],
    };
    const file = await run(t, { base, rival: { script } }, testsOf(8));
    return (await ask('compare', file, '--baseline', 'base')).providers[0].verdict;
  };
  assert.equal(await verdict((number) => [call('ship', { to: number === 0 ? 'Ann' : 'Bo' })]), 'undecided');
  assert.equal(await verdict(() => [call('ship', { to: 'Bo' })]), 'better');
  assert.equal(await verdict(() => [call('find'), call('ship', { to: 'Ann' })]), 'better');
});

test('report names the needed tools that searches missed, and the tools of other servers that were chosen', async (t) => {
  const searching = { toolSearch: true, script: () => [call('search_tools', { query: 'send a parcel' }), 'No.'] };
  const beside = { tools: [tool('mail')], script: () => [call('mail'), 'No.'] };
  const tests = [testsOf(1)[0], testsOf(2, { must_call: ['ship'] })[1]];
  const { providers, fixes } = await ask('report', await run(t, { searching, beside }, tests));
  assert.deepEqual(
    providers.map(({ failed, notices }) => [failed, notices.map(({ kind, runs, tools }) => [kind, runs, tools])]),
    [
      [2, [['missed_by_search', 2, { ship: ['send a parcel'] }]]],
      [2, [['chose_another_server', 2, { mail: [] }]]],
    ],
  );
  assert.deepEqual(fixes.map(({ cause }) => cause).sort(), [
    'No search found ship',
    'mail was chosen over ship',
    'mail, of another server, was chosen',
  ]);
  assert.deepEqual([providers[1].coverage.neverCalled, providers[1].tools], [['find', 'ship'], []]);
});

test('report names the results that a client would cut, and those whose two views differ', async (t) => {
  const says = (text, structuredContent) => ({ content: [{ type: 'text', text }], structuredContent });
  const noticesOf = async (ship) => {
    const file = await run(t, { only: column(() => 1) }, testsOf(1), { results: { ship } });
    return (await ask('report', file)).providers[0].notices.map(({ kind, tools }) => [kind, tools.ship]);
  };
  assert.deepEqual(await noticesOf(says('{"id": 7}', { id: 7 })), []);
  assert.deepEqual(await noticesOf(says('Shipped.', { id: 7 })), [
    ['result_views_differ', ['only structuredContent has `id`']],
  ]);
  assert.deepEqual(await noticesOf(says('x'.repeat(20_000))), [['result_cut_by_client', ['codex']]]);
  assert.deepEqual(await noticesOf(says('x '.repeat(30_000), { mark: 'x' })), [
    ['result_cut_by_client', ['gemini-cli', 'opencode']],
  ]);
});
