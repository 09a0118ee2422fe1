// Recordings of values that differ on every run.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { APIS, call, startModel } from '../support/model.js';
import { assertBroken, evaluate, folder, ours, PROVIDER, project, provider } from '../support/run.js';

const ID = '"id":"([^"]+)"';
const said = (text) => ({ content: [{ type: 'text', text }] });
/** `order` answers with this id, and `pay` with its arguments. */
const shop = (id, stock = '1') =>
  stdio(
    {
      tools: [tool('order'), tool('pay'), tool('stock')],
      results: { order: said(`{"id":"${id}","total":"5.00"}`), stock: said(stock) },
    },
    { name: 'shop' },
  );
const paying = [
  call('order'),
  ({ results }) => call('pay', { order: JSON.parse(results[0]).id, amount: '5.00' }),
  'Paid 5.00.',
];

async function recorder(t, script, api) {
  const model = await startModel(t, script);
  const dir = folder(t);
  return (mode, server, volatile, more) =>
    provider(t, { ...model.config(api), recording: { dir, mode, volatile }, mcp: { server }, ...more })('Pay');
}

for (const api of APIS) {
  test(`${api}: a replay renews the id that the model copied, and not the amount`, async (t) => {
    const run = await recorder(t, paying, api);
    await run('auto', shop(5), [ID]);
    const { error, output, metadata } = await run('replay', shop(9), [ID]);
    assert.deepEqual(
      [error, metadata.toolCalls[1].input, output],
      [undefined, { order: '9', amount: '5.00' }, 'Paid 5.00.'],
    );
  });
}

test('so does a recording that has markers in place of its values', async (t) => {
  for (const [mode, order] of [
    ['replay', '9'],
    ['offline', '5'],
  ]) {
    const recording = { dir: join(import.meta.dirname, '../fixtures/recording-v1-markers'), mode, volatile: [ID] };
    const { error, metadata } = await provider(t, {
      model: 'openai:chat:scripted',
      recording,
      mcp: { server: shop(9) },
    })('Pay');
    assert.deepEqual([error, metadata.toolCalls[1].input], [undefined, { order, amount: '5.00' }]);
  }
});

test('the error proposes a pattern, and that works at once', async (t) => {
  const run = await recorder(t, paying);
  await run('auto', shop('a1'));
  const stale = await run('replay', shop('b2'));
  assertBroken(stale, 'recording', /add '.*' to `recording.volatile`/);
  const [, pattern] = stale.error.match(/add '(.*)' to/);
  const { error, metadata } = await run('replay', shop('b2'), [pattern]);
  assert.deepEqual([pattern, error, metadata.toolCalls[1].input.order], [ID, undefined, 'b2']);
});

test('auto keeps a `verify` answer that has changed', async (t) => {
  const run = await recorder(t, paying);
  const verify = [{ tool: 'stock' }];
  await run('auto', shop(5, 'some'), [ID], { verify });
  assert.equal((await run('auto', shop(9, 'none'), [ID], { verify })).cached, true);
  const { error, metadata } = await run('offline', shop(0), [ID], { verify });
  assert.deepEqual([error, metadata.verify[0].output], [undefined, 'none']);
});

test('judges replay when the results have volatile values', async (t) => {
  const model = await startModel(t, (request) => {
    if (request.tools.length === 0) return '{"reason": "Fine.", "score": 1, "pass": true}';
    const step = paying[request.step];
    return typeof step === 'function' ? step(request) : step;
  });
  const cwd = project(t);
  const rubric = { type: 'llm-rubric', value: 'Paid', transform: 'context.metadata.transcript' };
  const run = async (mode, id) => {
    const config = { ...model.config(), recording: { dir: 'recordings', volatile: [ID] }, mcp: { server: shop(id) } };
    const suite = {
      providers: [{ id: PROVIDER, config }],
      defaultTest: {
        options: { provider: { id: PROVIDER, config: { ...model.config(), recording: { dir: 'recordings' } } } },
      },
      tests: [{ vars: { message: 'Pay' }, assert: [ours('mcpUse'), ours('taskCompletion'), rubric] }],
    };
    const { rows } = await evaluate(t, suite, { cwd, env: { MCP_EVAL_RECORDING: mode } });
    return [rows[0].gradingResult.reason, model.requests.length];
  };
  assert.deepEqual([await run('auto', 5), await run('replay', 9)], Array(2).fill(['All assertions passed', 7]));
});

test('in a named result only ids and times may change', async (t) => {
  const dir = folder(t);
  const model = await startModel(t, [call('look'), 'Order 4711 was paid, so I refunded it.']);
  const run = (mode, order) => {
    const result = { content: [{ type: 'text', text: JSON.stringify(order) }] };
    const server = stdio({ tools: [tool('make'), tool('look')], results: { make: result, look: result } });
    const setup = [{ tool: 'make', as: 'order' }];
    return provider(t, { ...model.config(), mcp: { server }, setup, recording: { dir, mode } })('Refund {{order.id}}');
  };
  const order = { id: 4711, status: 'paid', total: 1200, at: '2026-01-04T10:00:00Z' };
  await run('record', order);
  const moved = await run('replay', { ...order, id: 4712, at: '2026-01-05T11:00:00Z' });
  assert.equal(moved.output, 'Order 4712 was paid, so I refunded it.');
  for (const change of [{ status: 'voided' }, { total: 1300 }])
    assertBroken(await run('replay', { ...order, ...change }), 'recording', /no longer fits/);
});
