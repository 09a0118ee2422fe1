import assert from 'node:assert/strict';
import { test } from 'node:test';
import { library, startLibrary, stdio, tool } from '../support/mcp.js';
import { APIS, call, startModel } from '../support/model.js';
import { assertBroken, converse, folder, provider, succeed } from '../support/run.js';

const renew = call('renew-loan', { card: '1042', title: 'Dune' });

for (const api of APIS) {
  test(`${api}: results are fed back until the model answers`, async (t) => {
    const script = [{ text: 'Let me look.', ...call('list-loans', { card: '1042' }) }, renew, 'Due on 26 June.'];
    const { output, calls, metadata, requests, tokenUsage, finishReason } = await succeed(t, {
      api,
      script,
      server: library,
    });
    assert.deepEqual([output, metadata.stopReason, finishReason], ['Due on 26 June.', 'answered', 'stop']);
    assert.deepEqual(
      calls.map(({ name, server, outcome, turn, step }) => [name, server, outcome, turn, step]),
      [
        ['list-loans', 'library', 'ok', 1, 1],
        ['renew-loan', 'library', 'ok', 1, 2],
      ],
    );
    assert.match(requests[2].results[1], /"due":"2026-06-26"/);
    assert.match(requests[0].system, /^You are an assistant with tools.*\n\nThis is a lending library/s);
    assert.deepEqual([tokenUsage.total, tokenUsage.numRequests, metadata.warnings], [45, 3, []]);
    assert.match(
      metadata.transcript,
      /^User: Hello\nAssistant: Let me look.\nTool call: list-loans \{"card":"1042"\}\nTool result: /,
    );
  });

  test(`${api}: a given history is sent, and its calls are not counted`, async (t) => {
    const prompt = [
      { role: 'system', content: 'Be brief.' },
      { role: 'assistant', content: 'Welcome.' },
      { role: 'user', content: 'Austen?' },
      {
        role: 'assistant',
        content: null,
        tool_calls: [{ id: 'a.1', function: { name: 'search-books', arguments: '{}' } }],
      },
      { role: 'tool', tool_call_id: 'a.1', content: 'Emma' },
      { role: 'user', content: [{ type: 'text', text: 'Thanks' }] },
    ];
    const { calls, requests } = await succeed(t, { api, prompt, server: library, system: 'Overruled.' });
    assert.deepEqual([calls, requests[0].results, requests[0].said.at(-1)], [[], ['Emma'], 'Thanks']);
    assert.match(requests[0].system, /^Be brief.\n\nThis is a lending library/);
  });

  test(`${api}: a forced tool choice holds for the first step only`, async (t) => {
    const tool_choice = { type: 'function', function: { name: 'renew-loan' } };
    const { requests, warnings } = await succeed(t, { api, script: [renew], server: library, tool_choice });
    if (api === 'ollama') assert.deepEqual(warnings, ['setting_ignored']);
    else assert.match(JSON.stringify(requests[0].body.tool_choice), /renew-loan/);
    assert.equal(requests[1].body.tool_choice, undefined);
  });

  test(`${api}: a reply that is cut off is an error`, async (t) => {
    const response = await converse(t, { api, script: [{ text: 'The book', cut: true }], server: library });
    assertBroken(response, 'model', /token limit.*\nRaise `max_tokens`/);
    assert.deepEqual([response.metadata.stopReason, response.finishReason], ['max_tokens', 'length']);
  });
}

test("a model's mistakes are data, and the loop goes on", async (t) => {
  const script = [
    call('find-books'),
    call('search-books', { limit: 9 }),
    call('renew-loan', { card: '1', title: 'x' }),
  ];
  const { calls, requests } = await succeed(t, { script, server: library });
  assert.deepEqual(
    calls.map(({ outcome }) => outcome),
    ['unknown_tool', 'tool_error', 'tool_error'],
  );
  assert.match(calls[1].schemaErrors[0], /\/limit: 9 is greater than the maximum of 6/);
  assert.equal(requests[3].results[1], 'Error: limit must be from 1 to 6.');
});

test('a model that never answers is an error that keeps its trace', async (t) => {
  const server = stdio({ tools: [tool('count')] });
  for (const limit of [{ maxSteps: 3 }, { max_tool_calls: 2 }]) {
    const response = await converse(t, { script: () => call('count'), server, ...limit });
    assertBroken(response, 'model', new RegExp(`raise \`${Object.keys(limit)}\``));
    assert.equal(response.metadata.stopReason, 'max_steps');
    assert.deepEqual(
      response.calls.map(({ outcome }) => outcome),
      ['ok', 'ok', 'not_executed'],
    );
  }
});

test('execute: false asks once, runs nothing, and gives the calls', async (t) => {
  const { output, calls, metadata, finishReason } = await succeed(t, {
    script: [renew],
    server: library,
    execute: false,
  });
  assert.deepEqual(output, [
    { id: 'c0_0', type: 'function', function: { name: 'renew-loan', arguments: '{"card":"1042","title":"Dune"}' } },
  ]);
  assert.deepEqual([calls[0].outcome, metadata.stopReason, finishReason], ['not_executed', 'selected', 'tool_calls']);
});

test('with no tools it is a plain chat model, with no system prompt of ours', async (t) => {
  const { output, requests } = await succeed(t, { script: ['Hi'] });
  assert.deepEqual([output, requests[0].system, requests[0].body.tools], ['Hi', '', undefined]);
});

test('a system prompt that names a tool is warned of', async (t) => {
  const basePath = folder(t, { 'system.txt': '\ufeffAlways use search-books for {{who}}.\r\n' });
  const { warnings, requests } = await succeed(t, {
    server: library,
    system: 'file://system.txt',
    basePath,
    vars: { who: 'Ada' },
  });
  assert.deepEqual(warnings, ['prompt_names_tool']);
  assert.match(requests[0].system, /^Always use search-books for Ada.\n\nThis/);
});

test('over HTTP each test has its own session, and its token decides its role', async (t) => {
  const model = await startModel(t, [renew, call('withdraw-books', { subject: 'poetry', dry_run: true })]);
  const server = { url: await startLibrary(t), auth: { type: 'bearer', tokenEnvar: '{{role}}' } };
  const run = provider(
    t,
    { ...model.config(), mcp: { server } },
    { A: 'demo-member-token', B: 'demo-librarian-token' },
  );
  const responses = await Promise.all(['A', 'B', 'A'].map((role) => run('Go', { vars: { role } })));
  assert.deepEqual(
    responses.map(({ metadata: { toolCalls } }) => [
      JSON.parse(toolCalls[0].output).renewed.renewals,
      toolCalls[1].outcome,
    ]),
    [
      [1, 'tool_error'],
      [1, 'ok'],
      [1, 'tool_error'],
    ],
  );
});

test("tests run side by side, and Node's event loop stays free", async (t) => {
  // The model runs on this event loop, and answers nobody until all eight are waiting.
  const all = Promise.withResolvers();
  const model = await startModel(t, () => {
    if (model.requests.length === 8) all.resolve('Together');
    return all.promise;
  });
  const run = provider(t, { ...model.config(), mcp: { server: library } });
  const responses = await Promise.all(Array.from({ length: 8 }, () => run()));
  assert.deepEqual(new Set(responses.map(({ output }) => output)), new Set(['Together']));
});

test('the abort signal stops a run and keeps the trace', async (t) => {
  const controller = new AbortController();
  const model = await startModel(t, [renew, () => new Promise(() => controller.abort())]);
  const run = provider(t, { ...model.config(), mcp: { server: library } });
  const response = await run('Go', { signal: controller.signal });
  assertBroken(response, 'run', /aborted/);
  assert.deepEqual([response.metadata.stopReason, response.metadata.toolCalls[0].outcome], ['aborted', 'ok']);
  await run('Go', { signal: controller.signal });
  assert.equal(model.requests.length, 2);
});

test('a refusal ends the test without an error', async (t) => {
  const { metadata, output } = await succeed(t, { script: [{ extra: { refusal: 'I cannot.' } }], server: library });
  assert.deepEqual([metadata.stopReason, output], ['refused', 'I cannot.']);
});
