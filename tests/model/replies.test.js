// What models send back, and what each API wants sent to it.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { listen } from '../support/http.js';
import { stdio, tool } from '../support/mcp.js';
import { APIS, call, KEY, startModel } from '../support/model.js';
import { assertBroken, converse, provider, succeed } from '../support/run.js';

const server = stdio({
  tools: [tool('lookup', { title: { type: 'string' }, filter: { type: 'object' } }), tool('unlock')],
});

for (const api of ['chat', 'responses']) {
  test(`${api}: empty, null and absent arguments are an empty object`, async (t) => {
    const calls = ['', null, undefined].map((args) => ({ name: 'lookup', args }));
    const response = await succeed(t, { api, script: [{ calls }], server });
    for (const { input, outcome } of response.calls) assert.deepEqual([input, outcome], [{}, 'ok']);
    assert.equal(response.calls.length, 3);
  });

  test(`${api}: an object quoted twice is unwrapped, and a nested string is the model's mistake`, async (t) => {
    const script = [call('lookup', JSON.stringify('{"title":"Emma"}')), call('lookup', { filter: '{"year":1999}' })];
    const { calls, warnings } = await succeed(t, { api, script, server });
    assert.deepEqual([calls[0].input, warnings], [{ title: 'Emma' }, ['arguments_unwrapped']]);
    assert.match(calls[1].schemaErrors[0], /\/filter: .* is not of type "object"/);
  });

  test(`${api}: cut-off arguments are not run and do not poison the history`, async (t) => {
    for (const [args, cut] of [
      ['{"title":"The Lo', true],
      ['{"title":"The Lo', false],
      ['', true],
      ['[1]', false],
    ]) {
      const { calls, requests } = await succeed(t, { api, script: [{ ...call('lookup', args), cut }], server });
      assert.deepEqual([calls[0].outcome, calls[0].input], ['invalid_json', args]);
      assert.match(requests[1].results[0], /^Error: The call was not run/);
    }
  });
}

test('anthropic: a call cut off by the token limit is not run, though it looks whole', async (t) => {
  const calls = [{ name: 'lookup', args: { title: 'Emma' } }, { name: 'lookup' }];
  const response = await succeed(t, { api: 'anthropic', script: [{ calls, cut: true }], server });
  assert.deepEqual(
    response.calls.map(({ outcome }) => outcome),
    ['ok', 'invalid_json'],
  );
});

for (const api of APIS) {
  test(`${api}: empty and repeated ids lose no call`, async (t) => {
    const calls = ['c0', 'c0', '', null].map((id, index) => ({ id, name: 'lookup', args: { title: `${index}` } }));
    const { requests } = await succeed(t, { api, script: [{ text: '', calls }, { calls }], server });
    assert.deepEqual(requests[2].results.map((result) => JSON.parse(result).got.title).join(''), '01230123');
  });

  test(`${api}: a made-up name that the API would refuse does not break the next request`, async (t) => {
    const { calls } = await succeed(t, { api, script: [call('functions.look up')], server });
    assert.deepEqual([calls[0].name, calls[0].outcome], ['functions.look up', 'unknown_tool']);
  });

  test(`${api}: a body that is no reply is the fault of the API`, async (t) => {
    for (const body of ['<html>', {}, { error: { message: 'upstream', code: 400 } }]) {
      assertBroken(await converse(t, { api, script: [{ body }] }), 'api', /no reply that can be read|upstream/);
    }
  });
}

test('more than 128 calls in one reply all run', async (t) => {
  const script = ({ results }) => (results.length > 0 ? 'Done' : { calls: Array(130).fill({ name: 'lookup' }) });
  assert.equal((await succeed(t, { script, server })).requests[1].results.length, 130);
});

test('a call written as text is no call, and is pointed out', async (t) => {
  const { calls, warnings } = await succeed(t, { script: ['{"name":"lookup","arguments":{"title":"Emma"}}'], server });
  assert.deepEqual([calls, warnings], [[], ['call_as_text']]);
});

test('fields that we do not know go back untouched', async (t) => {
  const toolCall = {
    id: 'a',
    type: 'function',
    function: { name: 'lookup', arguments: '{ }' },
    extra_content: { google: { thought_signature: 'c2ln' } },
  };
  const extra = { reasoning_content: 'hmm', tool_calls: [toolCall] };
  const chat = await succeed(t, { script: [{ extra }], server });
  assert.deepEqual(chat.requests[1].body.messages[2], { role: 'assistant', content: null, ...extra });
  const { requests } = await succeed(t, {
    api: 'responses',
    script: [{ thinking: 'sealed', ...call('lookup') }],
    server,
  });
  assert.deepEqual([requests[1].body.input[1].encrypted_content, requests[1].body.store], ['sealed', false]);
});

test('signed thinking is replayed, and released only once the tools have changed', async (t) => {
  const script = [call('lookup'), call('unlock'), call('unlocked')].map((reply) => ({ thinking: 'hmm', ...reply }));
  const { calls, requests } = await succeed(t, { api: 'anthropic', script, server });
  assert.equal(calls[2].outcome, 'ok');
  assert.equal(requests[1].body.messages[1].content[0].thinking, 'hmm');
  assert.deepEqual(
    requests.map(({ body }) => 'thinking' in body),
    [false, false, true, true],
  );
});

test('a new OpenAI model on Chat Completions is told to use Responses, with its effort left alone', async (t) => {
  const response = await converse(t, { name: 'gpt-5.6-luna', server });
  assertBroken(response, 'config', /Use `openai:responses:gpt-5.6-luna`/);
  assert.deepEqual(
    response.requests.map(({ body }) => body.reasoning_effort),
    [undefined],
  );
});

test('a default gives way to a refusal silently, a setting with a warning, and passthrough never', async (t) => {
  const model = await startModel(t, []);
  const run = provider(t, { ...model.config('chat', 'strict'), max_tokens: 200 });
  assert.deepEqual([(await run()).output, (await run()).output, model.requests.length], ['Done.', 'Done.', 4]);
  assert.equal(model.requests[3].body.max_completion_tokens, 200);
  assert.deepEqual((await run()).metadata.warnings, []);
  const { metadata } = await run('Hi', { options: { temperature: 0 } });
  assert.match(metadata.warnings[0].message, /^`temperature` was left out/);
  assertBroken(await run('Hi', { options: { passthrough: { temperature: 0 } } }), 'api', /temperature/);
});

test('sampling settings go where each API wants them', async (t) => {
  const sent = async (api, config) => {
    const { model, messages, input, ...settings } = (await succeed(t, { api, ...config })).requests[0].body;
    return settings;
  };
  assert.deepEqual(await sent('chat', { max_tokens: 9, passthrough: { x: 1 } }), {
    temperature: 0,
    max_tokens: 9,
    x: 1,
  });
  assert.deepEqual(await sent('responses', { max_tokens: 9, reasoning_effort: 'low' }), {
    store: false,
    max_output_tokens: 9,
    reasoning: { effort: 'low' },
  });
  assert.deepEqual(await sent('anthropic', { stop: 'x' }), { max_tokens: 16384, stop_sequences: ['x'] });
  assert.deepEqual(await sent('ollama', { num_ctx: 9 }), {
    stream: false,
    truncate: false,
    shift: false,
    options: { temperature: 0, num_ctx: 9 },
  });
  assert.deepEqual((await succeed(t, { num_ctx: 9 })).warnings, ['setting_ignored']);
});

test('a prompt that Ollama cuts is warned of, and one that it refuses names num_ctx', async (t) => {
  const wordy = stdio({ tools: [tool('a', {}, { description: 'word '.repeat(6400) })] });
  assert.deepEqual((await succeed(t, { script: [{ text: 'Hi', usage: [2050, 5] }], server: wordy })).warnings, [
    'prompt_truncated',
  ]);
  assert.deepEqual((await succeed(t, { script: [{ text: 'Hi', usage: [6500, 5] }], server: wordy })).warnings, []);
  const script = [{ status: 400, body: { error: 'the input length exceeds the context length' } }];
  assertBroken(await converse(t, { api: 'ollama', script }), 'config', /Raise `num_ctx`/);
});

test("promptfoo's ids for compatible endpoints take their own keys and paths", async (t) => {
  const model = await startModel(t, []);
  const presets = {
    litellm: 'LITELLM',
    openrouter: 'OPENROUTER',
    groq: 'GROQ',
    google: 'GEMINI',
    'azure:chat': 'AZURE',
  };
  for (const [id, variable] of Object.entries(presets)) {
    const run = provider(t, { model: `${id}:m`, apiBaseUrl: model.url }, { [`${variable}_API_KEY`]: KEY });
    assert.equal((await run()).output, 'Done.', id);
  }
  const azure = model.requests.at(-1);
  assert.deepEqual([azure.path, azure.headers['api-key']], ['/openai/deployments/m/chat/completions', KEY]);
});

test('a reply that the endpoint gave up on is never an answer, and a legacy call is a call', async (t) => {
  const ending = (finish_reason, more) => [
    { body: { choices: [{ finish_reason, message: { content: 'So', ...more } }] } },
  ];
  for (const reason of ['error', 'abort', 'insufficient_system_resource', 'tool_calls']) {
    assertBroken(await converse(t, { script: ending(reason), server, maxRetries: 0 }), 'api', new RegExp(reason));
  }
  assertBroken(await converse(t, { script: ending('model_length'), server }), 'model', /token limit/);
  const { calls } = await succeed(t, {
    script: ending('function_call', { function_call: { name: 'lookup', arguments: '{}' } }),
    server,
  });
  assert.equal(calls[0].outcome, 'ok');
});

test('any mangled reply yields a trace, and never a panic', async (t) => {
  let seed = 7;
  const pick = (items) => {
    seed = (seed * 48271) % 2147483647;
    return items[seed % items.length];
  };
  const junk = [
    null,
    undefined,
    true,
    -1,
    1e300,
    '',
    'lookup',
    '{"a":',
    '\ud83d',
    [],
    [null],
    {},
    { type: 'tool_use' },
  ];
  function mangle(value) {
    if (pick([1, 2, 3, 4, 5, 6, 7, 8, 9]) === 1) return pick(junk);
    if (Array.isArray(value)) return value.map(mangle);
    return typeof value === 'object'
      ? Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, mangle(inner)]))
      : value;
  }
  const usage = { prompt_tokens: 1, input_tokens: 1 };
  const message = (args) => ({
    content: 'Hm',
    tool_calls: [{ id: 'a', function: { name: 'lookup', arguments: args } }],
  });
  const sound = {
    chat: { choices: [{ finish_reason: 'tool_calls', message: message('{}') }], usage },
    responses: {
      status: 'completed',
      output: [{ type: 'function_call', call_id: 'a', name: 'lookup', arguments: '{}' }],
      usage,
    },
    anthropic: {
      stop_reason: 'tool_use',
      content: [
        { type: 'text', text: 'Hm' },
        { type: 'tool_use', id: 'a', name: 'lookup', input: {} },
      ],
      usage,
    },
    ollama: { done: true, message: message({}) },
  };
  // This model checks no history, since it is the one that mangled it.
  const url = await listen(t, ({ query }) => ({ body: JSON.stringify(mangle(sound[query.get('api')]) ?? null) }));
  const model = await startModel(t, []);
  for (const api of APIS) {
    const run = provider(t, {
      ...model.config(api),
      apiBaseUrl: `${url}?api=${api}`,
      maxSteps: 3,
      isolation: 'shared',
      mcp: { server },
    });
    const endings = new Set();
    for (let round = 0; round < 100; round++) {
      const { error, metadata } = await run();
      assert.ok([undefined, 'api', 'model'].includes(metadata.fault), error);
      assert.equal(new Set(metadata.toolCalls.map(({ id }) => id)).size, metadata.toolCalls.length);
      endings.add(metadata.stopReason);
    }
    assert.deepEqual(endings, new Set(['answered', 'failed', 'max_steps']));
  }
});
