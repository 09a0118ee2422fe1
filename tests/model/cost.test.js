import assert from 'node:assert/strict';
import { test } from 'node:test';
import { library } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { assertBroken, converse, provider, succeed } from '../support/run.js';

const near = (actual, expected) => assert.ok(Math.abs(actual - expected) < 1e-12, `${actual} is not ${expected}`);

test('cached tokens are counted and priced as each vendor does', async (t) => {
  // Dollars per million: Haiku 4.5 is 1 in, 5 out, 0.10 to read the cache and 1.25 to write it.
  const usage = {
    input_tokens: 100,
    output_tokens: 10,
    cache_read_input_tokens: 2000,
    cache_creation_input_tokens: 400,
  };
  const haiku = await succeed(t, {
    api: 'anthropic',
    name: 'claude-haiku-4-5',
    script: [{ body: { content: [], stop_reason: 'end_turn', usage } }],
  });
  near(haiku.cost, (100 + 50 + 200 + 500) / 1e6);
  assert.deepEqual([haiku.tokenUsage.prompt, haiku.tokenUsage.cached], [2500, 2000]);

  // gpt-4o-mini is 0.15 in, 0.075 cached and 0.60 out.
  const counts = {
    prompt_tokens: 1000,
    completion_tokens: 100,
    prompt_tokens_details: { cached_tokens: 400 },
    completion_tokens_details: { reasoning_tokens: 60 },
  };
  const mini = await succeed(t, {
    name: 'gpt-4o-mini',
    script: [{ body: { choices: [{ message: { content: 'Hi' } }], usage: counts } }],
  });
  near(mini.cost, (90 + 30 + 60) / 1e6);
  assert.equal(mini.tokenUsage.completionDetails.reasoning, 60);
});

test("an unknown price is absent, a given one is used, and the simulator's share is apart", async (t) => {
  assert.equal('cost' in (await succeed(t, {})), false);
  const user = { instructions: 'Leave.', inputCost: 0.1, outputCost: 0 };
  const { cost, metadata } = await succeed(t, { script: () => '###STOP###', inputCost: 0.01, outputCost: 0.02, user });
  near(metadata.usage.model.cost, 0.2);
  near(metadata.usage.user.cost, 1);
  near(cost, 1.2);
});

test('requests share a byte-stable prefix, and Anthropic gets cache markers', async (t) => {
  const run = (more) => succeed(t, { api: 'anthropic', script: [call('list-loans')], server: library, ...more });
  const bodies = [...(await run()).requests, ...(await run({ prompt: 'Other' })).requests].map(({ body }) => body);
  assert.equal(new Set(bodies.map(({ system, tools }) => JSON.stringify([system, tools]))).size, 1);
  assert.deepEqual(bodies[1].messages.slice(0, 1), bodies[0].messages);
  assert.deepEqual(
    [bodies[0].cache_control, bodies[0].tools.at(-1).cache_control],
    [{ type: 'ephemeral' }, { type: 'ephemeral' }],
  );
  assert.doesNotMatch(JSON.stringify((await run({ promptCaching: false })).requests), /cache_control/);
});

test('a budget stops the run and keeps what was done', async (t) => {
  const model = await startModel(t, [call('list-loans')]);
  for (const budget of [{ tokens: 40 }, { cost: 0.4 }]) {
    const run = provider(t, { ...model.config(), cost: 0.01, budget, mcp: { server: library } });
    const [first, second, third] = [await run(), await run(), await run()];
    assert.deepEqual(
      [first.error, second.metadata.toolCalls.length, third.metadata.stopReason],
      [undefined, 1, 'budget'],
    );
    assertBroken(second, 'run', /budget is used up/);
    assertBroken(await run('Hi', { options: { budget } }), 'config', /whole run/);
  }
  assert.equal(model.requests.length, 6);
  assertBroken(await converse(t, { budget: { cost: 1 } }), 'config', /price of .* is unknown/);
});
