// What hosted APIs are known to answer, from their own sources and from public reports.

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

const tools = [tool('lend', { card: { type: 'string' } })];
const server = stdio({ tools });
const failure = (status, error) => ({ status, body: { error } });
const choice = (fields, more) => ({ body: { choices: [fields], ...more } });
const answer = (usage, more) => choice({ finish_reason: 'stop', message: { content: 'Yes' } }, { usage, ...more });
const RAW = '<function=lend>{"card": "10</function>';
const OF_GROQ = failure(400, {
  message: 'Failed to call a function.',
  code: 'tool_use_failed',
  failed_generation: RAW,
});

const BAD_CALLS = {
  Groq: ['chat', OF_GROQ, RAW],
  'Groq, with no text': ['chat', failure(400, { message: 'Failed', code: 'tool_use_failed' })],
  Ollama: [
    'ollama',
    failure(500, `error parsing tool call: raw='{"card":"1"}]', err=invalid character`),
    '{"card":"1"}]',
  ],
  "Ollama's Responses": ['responses', failure(500, { message: 'XML syntax error on line 3: unexpected EOF' })],
  Gemini: ['chat', choice({ finish_reason: 'function_call_filter: MALFORMED_FUNCTION_CALL' })],
  OpenRouter: [
    'chat',
    choice({
      finish_reason: 'error',
      native_finish_reason: 'MALFORMED_FUNCTION_CALL',
      message: { content: 'print(lend(' },
    }),
    'print(lend(',
  ],
};
for (const [vendor, [api, reply, raw]] of Object.entries(BAD_CALLS)) {
  test(`${vendor}: a call that the API rejects is the model's mistake, live and replayed`, async (t) => {
    const dir = folder(t);
    const live = await converse(t, { api, server, script: [reply], recording: { dir } });
    assertBroken(live, 'model', /made a call that its API rejected/);
    assert.equal(live.requests.length, 1);
    if (raw) assert.ok(live.error.includes(raw) && JSON.stringify(live.metadata).includes(JSON.stringify(raw)));
    const replayed = await converse(t, { api, server, recording: { dir, mode: 'replay' } });
    assert.equal(replayed.error, live.error);
  });
}

test('two rejected calls in five are a pass rate of 60%', async (t) => {
  const model = await startModel(t, ({ said: [number], step }) =>
    number < 2 ? OF_GROQ : step ? 'Done' : call('lend'),
  );
  const tests = [0, 1, 2, 3, 4].map((message) => ({
    vars: { message },
    assert: [ours('expect', { must_call: 'lend' })],
  }));
  const { cwd, rows } = await evaluate(t, {
    providers: [{ id: PROVIDER, config: { ...model.config(), mcp: { server } } }],
    tests,
  });
  assert.deepEqual(
    rows[0].response.metadata.toolCalls.map(({ name, outcome }) => [name, outcome]),
    [['lend', 'invalid_json']],
  );
  assert.match((await command(['report', 'out.json'], { cwd })).stdout, / 3\/5 +0 +60.0%/);
});

const REFUSALS = {
  Azure: failure(400, { message: 'The prompt was filtered', code: 'content_filter', status: 400 }),
  OpenAI: failure(400, { message: 'Invalid prompt: it was flagged', code: 'invalid_prompt' }),
  OpenRouter: failure(403, { message: 'No', code: 403, metadata: { error_type: 'content_policy_violation' } }),
  Gemini: choice({ finish_reason: 'content_filter: PROHIBITED_CONTENT' }),
  'Gemini, in capitals': choice({ finish_reason: 'BLOCKLIST', message: { content: null } }),
};
for (const [vendor, reply] of Object.entries(REFUSALS)) {
  test(`${vendor}: a refusal is no error, and the script goes on`, async (t) => {
    const { metadata, isRefusal, guardrails, requests } = await succeed(t, { tools, script: [reply] });
    assert.deepEqual([metadata.stopReason, isRefusal, guardrails.flagged, requests.length], ['refused', true, true, 1]);
    const later = await succeed(t, { script: [reply, 'Fine'], user: { turns: ['Please'] } });
    assert.deepEqual([later.metadata.turns, later.isRefusal, later.guardrails.flagged], [2, undefined, true]);
  });
}

test('a setting that a model refuses is left out or converted, once for all tests, with a warning', async (t) => {
  const model = await startModel(t, ['Yes']);
  const thinking = { type: 'enabled', budget_tokens: 1024 };
  const ask = provider(t, {
    ...model.config('anthropic', 'claude-haiku-5-5'),
    tools,
    temperature: 0,
    thinking,
  });
  for (const { error, metadata } of [await ask(), await ask()]) {
    assert.equal(error, undefined);
    assert.deepEqual(
      metadata.warnings.map(({ code, message }) => [code, message.split(', since')[0]]),
      [
        ['setting_ignored', '`temperature` was left out'],
        ['setting_adapted', '`thinking` was sent as {"type":"adaptive"}'],
      ],
    );
  }
  assert.equal(model.requests.length, 4);
  assertBroken(await ask('Hi', { options: { tool_choice: 'required' } }), 'config', /tool_choice/);
});

test('a setting that is refused only beside another is still sent without it', async (t) => {
  const model = await startModel(t, ['Yes']);
  const ask = provider(t, { ...model.config('anthropic'), temperature: 0.5 });
  await ask('Hi', { options: { top_p: 0.9 } });
  await ask('Hi');
  assert.deepEqual(
    model.requests.map(({ body }) => [body.temperature, body.top_p]),
    [
      [0.5, 0.9],
      [undefined, 0.9],
      [0.5, undefined],
    ],
  );
});

test('a given history keeps its reasoning and signatures, unless the API refuses them', async (t) => {
  const made = {
    id: 'c1',
    type: 'function',
    function: { name: 'lend', arguments: '{}' },
    extra_content: { google: { thought_signature: 'c2ln' } },
  };
  const turn = { role: 'assistant', content: '', tool_calls: [made], reasoning_content: 'Hm' };
  const prompt = [{ role: 'user', content: 'Lend' }, turn, { role: 'tool', tool_call_id: 'c1', content: 'Lent' }];
  assert.deepEqual((await succeed(t, { tools, prompt })).requests[0].body.messages[2], turn);

  const refusal = failure(400, { message: "'messages.2': property 'reasoning_content' is unsupported" });
  const strict = await succeed(t, {
    tools,
    prompt,
    script: ({ body }) => (body.messages[2].reasoning_content ? refusal : 'Yes'),
  });
  assert.deepEqual([strict.output, strict.warnings], ['Yes', ['setting_ignored']]);

  const blocks = [
    { type: 'redacted_thinking', data: 'x' },
    { type: 'text', text: 'Which?' },
  ];
  const chat = [
    { role: 'user', content: 'Lend' },
    { role: 'assistant', content: blocks },
    { role: 'user', content: 'Dune' },
  ];
  assert.deepEqual((await succeed(t, { api: 'anthropic', prompt: chat })).requests[0].body.messages[1].content, blocks);

  const items = [
    { role: 'user', content: 'Lend' },
    { type: 'reasoning', encrypted_content: 'x', summary: [] },
    { role: 'assistant', content: 'On it', phase: 'commentary' },
    { type: 'function_call', call_id: 'c1', name: 'lend', arguments: '{}' },
    { type: 'function_call_output', call_id: 'c1', output: 'Lent' },
  ];
  assert.deepEqual((await succeed(t, { api: 'responses', tools, prompt: items })).requests[0].body.input, items);
});

test('costs count hidden thinking, the cache, the tier, and what a gateway charged', async (t) => {
  const costOf = async (reply, config) =>
    Number((await succeed(t, { script: [reply], ...config })).cost.toPrecision(6));
  const gemini = await succeed(t, {
    script: [answer({ prompt_tokens: 35, completion_tokens: 12, total_tokens: 126 })],
  });
  const { total, completion, completionDetails } = gemini.tokenUsage;
  assert.deepEqual([total, completion, completionDetails.reasoning], [126, 91, 79]);

  // Anthropic charges a tenth for a read of the cache, and a quarter more for a write.
  const usage = {
    input_tokens: 100,
    output_tokens: 10,
    cache_read_input_tokens: 1000,
    cache_creation_input_tokens: 200,
  };
  const cached = { body: { content: [{ type: 'text', text: 'Yes' }], stop_reason: 'end_turn', usage } };
  for (const name of ['claude-haiku-4-5', 'unlisted']) {
    assert.equal(await costOf(cached, { api: 'anthropic', name, inputCost: 1, outputCost: 2 }), 100 + 100 + 250 + 20);
  }

  usage.cache_creation = { ephemeral_1h_input_tokens: 200 };
  assert.equal(await costOf(cached, { api: 'anthropic', name: 'claude-haiku-4-5', inputCost: 1, outputCost: 2 }), 620);

  const counts = { prompt_tokens: 1000, completion_tokens: 100 };
  const usual = await costOf(answer(counts), { name: 'gpt-5-mini' });
  assert.equal(await costOf(answer(counts), { name: 'gpt-5-mini', service_tier: 'flex' }), usual / 2);
  assert.equal(
    await costOf(answer(counts, { service_tier: 'default' }), { name: 'gpt-5-mini', service_tier: 'flex' }),
    usual,
  );
  assert.equal(await costOf(answer({ ...counts, cost: 0.25 }), { model: 'openrouter:a/b' }), 0.25);
});

test('a cause or a wait in the body counts as one in the usual place', async (t) => {
  const quota = (...details) => ({
    status: 429,
    body: [{ error: { code: 429, message: 'You exceeded your current quota', details } }],
  });
  const upstream = choice({
    finish_reason: 'error',
    message: { content: '' },
    error: { code: 502, message: 'Upstream died' },
  });
  const busy = choice({ finish_reason: 'insufficient_system_resource', message: { content: 'Ha' } });
  const setbacks = [quota({ retryDelay: '0.01s' }), upstream, busy];
  assert.equal((await succeed(t, { script: () => setbacks.shift() ?? 'Yes' })).requests.length, 4);

  for (const [reply, words] of [
    [quota({ retryDelay: '900s' }), /asks for a wait of 900 s/],
    [quota({ violations: [{ quotaId: 'GenerateRequestsPerDay' }] }, { retryDelay: '1s' }), /quota is used up/],
    [
      failure(400, { message: 'Provider returned error', metadata: { raw: 'tools[0] has no items' } }),
      /about the tool `lend`.*has no items/,
    ],
  ]) {
    const response = await converse(t, { tools, script: [reply] });
    assertBroken(response, 'api', words);
    assert.equal(response.requests.length, 1);
  }
});

test('Azure is asked for encrypted reasoning, unless its model has none', async (t) => {
  const refusal = failure(400, { message: 'Encrypted content is not supported with this model.', param: 'include' });
  const { requests } = await succeed(t, {
    model: 'azure:responses:d',
    script: ({ body }) => (body.include ? refusal : 'Yes'),
  });
  assert.deepEqual(
    requests.map(({ body }) => body.include),
    [['reasoning.encrypted_content'], undefined],
  );
});

test("a deployment's long name is no secret", async (t) => {
  const name = 'gpt-4o-mini-2024-07-18';
  assert.equal((await succeed(t, { model: `azure:chat:${name}`, script: [name] })).output, name);
});

test('our own temperature gives way before a setting that conflicts with it', async (t) => {
  const refusal = failure(400, { message: 'top_p must be 1 when using greedy sampling.' });
  const { requests, warnings } = await succeed(t, {
    top_p: 0.9,
    script: ({ body }) => (body.temperature === 0 ? refusal : 'Yes'),
  });
  assert.deepEqual([requests[1].body.top_p, warnings], [0.9, []]);
});

test('calls in later choices run, unless those are alternatives', async (t) => {
  const made = (id) => ({
    finish_reason: 'tool_calls',
    message: { tool_calls: [{ id, function: { name: 'lend', arguments: '{}' } }] },
  });
  const reply = { body: { choices: [{ finish_reason: 'stop', message: { content: 'On it' } }, made('a'), made('b')] } };
  const { calls, metadata } = await succeed(t, { server, script: [reply] });
  assert.deepEqual(
    calls.map(({ id, outcome }) => [id, outcome]),
    [
      ['a', 'ok'],
      ['b', 'ok'],
    ],
  );
  assert.match(metadata.transcript, /On it/);
  assert.deepEqual((await succeed(t, { server, script: [reply], n: 3 })).calls, []);
});

test("local servers: Ollama is sent keywords that it keeps, and llama.cpp's refusal names the tool", async (t) => {
  const kind = { oneOf: [{ const: 'book' }, { const: 'film' }] };
  const catalog = [tool('lend', { kind }), tool('find', { isbn: { type: 'string', pattern: '\\d+' } })];
  const { requests } = await succeed(t, { api: 'ollama', tools: catalog });
  assert.deepEqual(requests[0].tools[0].schema.properties.kind, { anyOf: [{ enum: ['book'] }, { enum: ['film'] }] });

  const refusal = failure(500, {
    message: "JSON schema conversion failed: Pattern must start with '^' and end with '$'",
  });
  const response = await converse(t, { tools: catalog, script: [refusal] });
  assertBroken(response, 'api', /each `pattern` of `find` with \^/);
  assert.equal(response.requests.length, 1);
});

test('a forced list of tools stays a list once results have come', async (t) => {
  const named = [{ type: 'function', function: { name: 'lend' } }];
  const allowed = (mode) => ({ type: 'allowed_tools', allowed_tools: { mode, tools: named } });
  const { requests } = await succeed(t, { server, script: [call('lend')], tool_choice: allowed('required') });
  assert.deepEqual(
    requests.map(({ body }) => body.tool_choice),
    [allowed('required'), allowed('auto')],
  );
  assertBroken(await converse(t, { api: 'anthropic', server, tool_choice: allowed('auto') }), 'config', /`mcp.tools`/);
});

test('`instructions` is a system prompt only on Responses', async (t) => {
  const { requests } = await succeed(t, { api: 'responses', tools, instructions: 'Be brief' });
  assert.equal(requests[0].body.instructions, 'Be brief');
  assertBroken(await converse(t, { instructions: 'Be brief' }), 'config', /write `system`.*`user: \{instructions/);
});
