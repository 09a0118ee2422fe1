// `toolOrder`, and what `report` makes of it.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import {
  assertBroken,
  command,
  converse,
  evaluate,
  folder,
  ours,
  PROVIDER,
  provider,
  succeed,
} from '../support/run.js';

const NAMES = ['a', 'b', 'c', 'd', 'e', 'f'];
const server = () => stdio({ tools: NAMES.map((name) => tool(name)) });
const orderOf = ({ tools }) => tools.map(({ name }) => name).join('');

test('a reversed list is what the model reads, and its calls still reach their tools', async (t) => {
  const overlay = { tools: { b: { name: 'x' } } };
  const run = (toolOrder) => succeed(t, { server: server(), script: [call('x')], overlay, toolOrder });
  const [listed, reversed] = await Promise.all([run(undefined), run('reversed')]);
  assert.deepEqual([orderOf(listed.requests[0]), reversed.requests.map(orderOf)], ['axcdef', ['fedcxa', 'fedcxa']]);
  assert.deepEqual([reversed.calls[0].name, reversed.calls[0].outcome], ['b', 'ok']);
  assert.deepEqual(reversed.metadata.catalog, { ...listed.metadata.catalog, order: 'reversed' });
});

test('a shuffle is seeded by the test and the repeat, so it replays', async (t) => {
  const model = await startModel(t, () => 'Hello.');
  const dir = folder(t);
  const orders = async (mode) => {
    const tools = NAMES.map((name) => ({ name }));
    const ask = provider(t, { ...model.config(), tools, toolOrder: 'shuffled', recording: { dir, mode } });
    const all = [];
    for (const [message, repeatIndex] of [
      ['Hi', 0],
      ['Hi', 1],
      ['Bye', 0],
    ]) {
      const { error, metadata } = await ask(message, { vars: { message }, repeatIndex });
      assert.equal(error, undefined);
      all.push(metadata.catalog.shuffled.join(''));
    }
    return all;
  };
  // Users' recordings depend on these very orders.
  const expected = ['efabcd', 'abdfec', 'efdabc'];
  assert.deepEqual([await orders('record'), await orders('replay')], [expected, expected]);
  assert.deepEqual(model.requests.map(orderOf), expected);
});

test('an order that does not exist is refused', async (t) => {
  const response = await converse(t, { server: server(), toolOrder: 'reverse' });
  assertBroken(response, 'config', /toolOrder.*reversed/s);
});

test('report names the tests whose results change with the order, in columns or in options', async (t) => {
  const model = await startModel(t, ({ said: [message], tools }) => call(message === 'Any' ? tools[0].name : 'a'));
  const column = (toolOrder) => ({
    id: PROVIDER,
    label: toolOrder,
    config: { ...model.config(), tools: [{ name: 'a' }, { name: 'b' }], toolOrder },
  });
  const one = (message, options) => ({
    description: message,
    vars: { message },
    options,
    assert: [ours('expect', { first: 'a' })],
  });
  const reportOn = async (suite, args) => {
    const { cwd } = await evaluate(t, suite, { args });
    const report = async (...flags) => (await command(['report', 'out.json', ...flags], { cwd })).stdout;
    return { text: await report(), ...JSON.parse(await report('--json')) };
  };
  const tests = [one('Any'), one('Sure')];
  const [inColumns, inOptions] = await Promise.all([
    reportOn({ providers: [column('listed'), column('reversed')], tests }, ['--repeat', '4']),
    reportOn({ providers: [column('listed')], tests: [...tests, one('Any', { toolOrder: 'reversed' })] }),
  ]);
  const orders = [
    { order: 'listed', passed: 4, runs: 4 },
    { order: 'reversed', passed: 0, runs: 4 },
  ];
  assert.deepEqual(inColumns.orderEffects, [
    { test: 'Any', providers: ['listed', 'reversed'], orders, isSignificant: true },
  ]);
  assert.match(inColumns.text, /The order of the tools changes the result of 1 test: Any\n/);
  assert.deepEqual(
    inColumns.suspects.map(({ blame }) => blame),
    ['unknown'],
  );
  assert.match(inOptions.text, /1 test passed in one order of the tools and failed in another: Any\. .*chance/);
});
