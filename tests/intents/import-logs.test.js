// `import` on conversations that took place, and on mcp-builder's questions.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { expect } from 'promptfoo-mcp-eval';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, evaluate, folder, PROVIDER } from '../support/run.js';

const importing = (t, name, content, ...flags) =>
  command(['import', name, '--json', ...flags], { cwd: folder(t, { [name]: content }) });

async function testsFrom(...args) {
  const { stdout, stderr, status } = await importing(...args);
  assert.equal(status, 0, stderr);
  return JSON.parse(stdout);
}

const essence = ({ vars, options, assert: [{ config }] }) => [vars.prompt, options?.user?.turns, config];
const EXPECTED = [
  'Find vpn',
  ['Close it'],
  {
    must_call: [
      { tool: 'search', args: { word: 'vpn' } },
      { tool: 'close', args: { id: 17 } },
    ],
  },
];

/** The same conversation in any form. */
const logged = (said, calling) => [
  said('user', 'Find vpn'),
  ...calling('a', 'search', { word: 'vpn' }, '17'),
  said('assistant', 'It is 17.'),
  said('user', 'Close it'),
  ...calling('b', 'close', { id: 17 }, 'Closed'),
  said('assistant', 'Done.'),
];
const plain = (role, content) => ({ role, content });
const openai = logged(plain, (id, name, input, content) => [
  {
    role: 'assistant',
    content: null,
    tool_calls: [{ id, type: 'function', function: { name, arguments: JSON.stringify(input) } }],
  },
  { role: 'tool', tool_call_id: id, content },
]);
const anthropic = logged(plain, (id, name, input, content) => [
  { role: 'assistant', content: [{ type: 'thinking' }, { type: 'tool_use', id: `${id}0`, name, input: { oops: 1 } }] },
  { role: 'user', content: [{ type: 'tool_result', tool_use_id: `${id}0`, content: 'Bad', is_error: true }] },
  { role: 'assistant', content: [{ type: 'tool_use', id, name: `mcp__desk__${name}`, input }] },
  { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content }] },
]);
const responses = logged(plain, (id, name, input, output) => [
  { type: 'function_call', call_id: id, name, arguments: JSON.stringify(input) },
  { type: 'function_call_output', call_id: id, output },
]);
const withParts = (role, content) => ({ role, parts: [{ type: 'text', content }] });
const genai = logged(withParts, (id, name, input, response) => [
  { role: 'assistant', parts: [{ type: 'tool_call', id, name, arguments: input }] },
  { role: 'tool', parts: [{ type: 'tool_call_response', id, response }] },
]);

function otlp(...spans) {
  const text = (value) => ({ stringValue: typeof value === 'string' ? value : JSON.stringify(value) });
  const pairs = (all) =>
    Object.entries(all).map(([key, value]) => ({ key, value: value.kvlistValue ? value : text(value) }));
  const span = ([traceId, attributes, { events = [], ...more } = {}], index) => ({
    traceId,
    startTimeUnixNano: `${1000 + index}`,
    attributes: pairs(attributes),
    events: events.map(([name, fields]) => ({ name: `gen_ai.${name}`, attributes: pairs(fields) })),
    ...more,
  });
  return { resourceSpans: [{ scopeSpans: [{ spans: spans.map(span).reverse() }] }] };
}
const asked = (messages) => ({
  'gen_ai.conversation.id': 'c1',
  'gen_ai.input.messages': messages.slice(0, -1),
  'gen_ai.output.messages': messages.slice(-1),
});
const mcpSpan = (name, input) => ({
  'mcp.method.name': 'tools/call',
  'gen_ai.tool.name': name,
  ...(input && { 'gen_ai.tool.call.arguments': input }),
});
const id17 = { kvlistValue: { values: [{ key: 'id', value: { intValue: '17' } }] } };
const lines = (values) => values.map((value) => JSON.stringify(value)).join('\n');

const converse = logged(
  (role, text) => ({ role, content: [{ text }] }),
  (toolUseId, name, input, text) => [
    { role: 'assistant', content: [{ toolUse: { toolUseId, name, input } }] },
    { role: 'tool', content: [{ toolResult: { toolUseId, status: 'success', content: [{ text }] } }] },
  ],
);
const asEvents = (messages) => ({
  events: messages.map(({ role, content }, index) =>
    index < messages.length - 1 ? [`${role}.message`, { content }] : ['choice', { message: content }],
  ),
});
const aiSdk = (shape) =>
  logged(
    (role, text) => ({ role, parts: [{ type: 'step-start' }, { type: 'text', text }].slice(role === 'user' ? 1 : 0) }),
    (toolCallId, toolName, input, output) => [
      { role: 'assistant', content: '', ...shape({ toolCallId, toolName, state: 'result' }, input, output) },
    ],
  );
const session = (messages) =>
  lines(
    messages.map((message, index) => ({
      sessionId: 's',
      type: (message.message ?? message).role,
      uuid: `u${index}`,
      parentUuid: `u${index - 1}`,
      ...(message.role ? { message } : message),
    })),
  );
const stream = (content) => ({
  events: [{ choices: [{ delta: content }] }, { choices: [{ delta: {}, finish_reason: 'stop' }] }, '[DONE]'],
});

test('one conversation gives one test, in every form', async (t) => {
  const unnamed = (messages) => ({ ...asked(messages), 'gen_ai.conversation.id': '' });
  const [failed, failure] = JSON.parse(
    JSON.stringify(genai.slice(1, 3)).replace('vpn', 'wrong').replaceAll('"a"', '"x"'),
  );
  const prefixed = JSON.parse(JSON.stringify(genai).replace('"search"', '"desk_search"'));
  const executed = (name, id) => ({
    'gen_ai.operation.name': 'execute_tool',
    'gen_ai.tool.name': name,
    'gen_ai.tool.call.id': id,
  });
  const serverCall = ({ parts: [{ name, arguments: own }] }) => ({
    role: 'assistant',
    parts: [
      { type: 'server_tool_call', id: name, name, server_tool_call: { type: 'mcp', arguments: own } },
      { type: 'server_tool_call_response', id: name, server_tool_call_response: { output: 'ok' } },
    ],
  });
  for (const [name, content] of Object.entries({
    'a stream': { request: { body: { messages: openai.slice(0, 5) } }, response: stream(openai[5]) },
    'AI SDK 5': aiSdk(({ toolName, ...call }, input, output) => ({
      parts: [{ ...call, type: `tool-${toolName}`, input, output }],
    })),
    'AI SDK 4': aiSdk((call, args, result) => ({ toolInvocations: [{ ...call, args, result }] })),
    Mastra: aiSdk((call, args) => ({
      content: { format: 2, parts: [{ type: 'tool-invocation', toolInvocation: { ...call, args } }] },
    })),
    'Claude Code': session([
      { message: plain('user', 'Caveat: local commands follow'), isMeta: true },
      plain('user', '<command-name>/clear</command-name>'),
      anthropic[0],
      { role: 'assistant', content: [{ type: 'tool_use', id: 'own', name: 'ToolSearch', input: {} }] },
      {
        role: 'user',
        content: [
          { type: 'tool_result', tool_use_id: 'own', content: [{ type: 'tool_reference' }] },
          { type: 'text', text: 'Tool loaded.' },
        ],
      },
      ...anthropic.slice(1, 4),
      plain('user', 'A prompt that was taken back'),
      plain('assistant', 'Its answer'),
      { message: anthropic[4], parentUuid: 'u7' },
      ...anthropic.slice(5),
      { type: 'api-request-blob', message: anthropic[0] },
    ]),
    'version 1.36': otlp(['t1', {}, asEvents(converse.slice(0, 4))], ['t2', {}, asEvents(converse)]),
    'a title': otlp(['t1', asked(genai)], ['t1', asked([{ role: 'user', content: 'Write a title' }, genai[3]])]),
    'a failure in turn 1': otlp(
      ['t1', unnamed([genai[0], failed, failure, ...genai.slice(1, 4)])],
      ['t1', executed('search', 'x'), { status: { code: 2 } }],
      ['t2', unnamed([genai[0], failed, failure, ...genai.slice(1)])],
    ),
    'nested spans': otlp(
      ['t1', asked(prefixed)],
      ['t1', executed('desk_search', 'a'), { spanId: 'host' }],
      ['t1', { 'mcp.method.name': 'tools/call' }, { name: 'MCP send tools/call search', parentSpanId: 'host' }],
    ),
    'at the vendor': otlp(['t1', asked([genai[0], serverCall(genai[1]), genai[4], serverCall(genai[5])])]),
    openai,
    lines: lines(openai),
    twice: lines([{ messages: openai }, { messages: openai }]),
    exchange: { request: { messages: openai.slice(0, 5) }, response: { choices: [{ message: openai[5] }] } },
    dumped: { request: { body: { messages: openai.slice(0, 5) } }, response: { body: { message: openai[5] } } },
    anthropic: { system: 'Be brief.', messages: anthropic },
    responses: { input: responses.slice(0, 5), output: responses.slice(5) },
    genai: otlp(
      ['t1', asked(genai.slice(0, 2))],
      ['t1', mcpSpan('search')],
      ['t1', asked(genai.slice(0, 4))],
      ['t2', asked(genai)],
    ),
    mcp: lines([
      otlp(['t1', asked([genai[0], genai[3]])], ['t1', mcpSpan('search', { word: 'vpn' })], ['t1', mcpSpan('search')]),
      otlp(
        ['t0', {}],
        ['t0', {}],
        ['t0', {}],
        ['t2', asked([genai[4], genai[7]])],
        ['t2', mcpSpan('close')],
        ['t2', mcpSpan('close', id17)],
      ),
    ]),
  })) {
    assert.deepEqual((await testsFrom(t, 'log.json', content)).map(essence), [EXPECTED], name);
  }
});

test('an imported log runs as it is, and a row of its results gives the same test', async (t) => {
  const odd = { id: '{{x}} file://y', filter: { $gt: 1 } };
  const log = [
    plain('system', 'Be {{brief}}.'),
    plain('user', 'Find {{7*7}}'),
    { role: 'assistant', content: [{ type: 'tool_use', id: 'a', name: 'search', input: odd }] },
    plain('user', 'file://thanks'),
  ];
  const history = [plain('user', 'Hi {{you}}'), plain('assistant', 'Hello')];
  const files = {
    'log.json': log,
    'case.json': { id: 'greeted', history, prompt: 'Find it', expected: { must_call: 'search' } },
  };
  const { stdout } = await command(['import', 'log.json', 'case.json'], { cwd: folder(t, files) });
  const model = await startModel(t, ({ history }) =>
    history.some(({ result }) => result) ? 'Done.' : call('search', odd),
  );
  const mcp = { server: stdio({ tools: [tool('search', { id: {}, filter: {} })] }) };
  const suite = { providers: [{ id: PROVIDER, config: { ...model.config(), mcp } }], tests: 'file://tests.yaml' };
  const run = async (tests) => {
    model.requests.length = 0;
    const { rows, cwd } = await evaluate(t, suite, { files: { 'tests.yaml': tests }, args: ['-j', '1'] });
    for (const { success, error } of rows) assert.ok(success, error);
    assert.deepEqual(model.requests.at(-1).said, ['Hi {{you}}', 'Find it']);
    return join(cwd, 'out.json');
  };
  const results = await run(stdout);
  assert.deepEqual(
    [model.requests[2].system, model.requests[2].said],
    ['Be {{brief}}.', ['Find {{7*7}}', 'file://thanks']],
  );
  await run((await command(['import', results])).stdout);
  assert.deepEqual(
    [model.requests[2].system, model.requests[2].said],
    ['Be {{brief}}.', ['Find {{7*7}}', 'file://thanks']],
  );
  assert.equal(JSON.parse((await command(['import', results, '--test', 'greeted', '--json'])).stdout).length, 1);
  assert.match((await command(['import', results, '--test', 'greted'])).stderr, /Did you mean `greeted`/);
});

test("mcp-builder's answers are found only as whole words", async (t) => {
  const xml = `<?xml version="1.0"?>\r\n<evaluation><!-- two -->
    <qa_pair><question> How many are R&amp;D's? </question><answer>3</answer></qa_pair>
    <qa_pair><question><![CDATA[Which <b>?]]></question><answer>C++ (new)</answer></qa_pair></evaluation>`;
  const tests = await testsFrom(t, 'evaluation.xml', xml);
  assert.deepEqual(
    tests.map(({ vars }) => vars.prompt),
    ["How many are R&D's?", 'Which <b>?'],
  );
  const passes = (index) => (output) => expect(output, { config: tests[index].assert[0].config }).pass;
  assert.deepEqual(['3', 'There are **3**.', '13', '3.5', '-3', '3,000'].map(passes(0)), [
    true,
    true,
    false,
    false,
    false,
    false,
  ]);
  assert.deepEqual(['It is c++ (new).', 'C new'].map(passes(1)), [true, false]);
});

test('traces with an empty conversation id stay apart, and a credential stays out of the test', async (t) => {
  const [one, other] = [genai.slice(0, 4), genai.slice(4)].map((own) => ({
    ...asked(own),
    'gen_ai.conversation.id': '',
  }));
  assert.equal((await testsFrom(t, 'a.json', otlp(['t1', one], ['t2', other]))).length, 2);
  const log = JSON.stringify(anthropic).replace('"word":"vpn"', '"api_key":"ak-123456"');
  const { stdout, stderr } = await importing(t, 'a.json', log);
  assert.deepEqual([/ak-123456/.test(stdout), /a credential gave way/.test(stderr)], [false, true]);
  const made = (id, args) => ({ role: 'assistant', content: [{ type: 'tool_use', id, name: id, input: args }] });
  const got = (id, content) => ({ role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content }] });
  const passedOn = [
    { role: 'user', content: 'Log in with ghp_a1B2c3D4e5F6g7H8i9.' },
    ...[made('login', {}), got('login', '{"access_token": "at-123456"}')],
    ...[made('look', { t: 'at-123456' }), got('look', 'Fine')],
  ];
  const written = (await importing(t, 'a.json', JSON.stringify(passedOn))).stdout;
  assert.deepEqual([/look/.test(written), /a1B2|at-123456/.test(written)], [true, false]);
});

test('an imported amount is found with or without its commas', async (t) => {
  const [
    {
      assert: [{ config }],
    },
  ] = await testsFrom(t, 'a.xml', '<qa_pair><question>a</question><answer>1250.5</answer></qa_pair>');
  const passes = (output) => expect(output, { config }).pass;
  assert.deepEqual(['$1,250.50.', '1250.5', '11,250.5', '1,250.55', '1250'].map(passes), [
    true,
    true,
    false,
    false,
    false,
  ]);
});

test('a file that cannot be imported says why', async (t) => {
  for (const [name, content, pattern] of [
    ['a.csv', 'prompt,tool\n"a: b": [c,d\n', /a.csv: its format is not supported/],
    ['a.txt', '[12:00] User: hi\n[12:01] Bot: hello', /its format is not supported/],
    ['a.html', '<html><p>a: b', /its format is not supported/],
    ['a.har', { log: { entries: [] } }, /its format is not supported/],
    ['a.xml', '<evaluation><qa_pair><question>a & b', /not valid XML/],
    ['a.xml', '<evaluation><qa_pair><question>a</question></qa_pair></evaluation>', /pair 1: it has no <answer>/],
    ['a.json', otlp(['t1', mcpSpan('search')]), /trace t1: no span has the user's words/],
    ['a.json', [plain('user', 'Hi')], /it has no reply/],
    [
      'a.json',
      [plain('user', [{ type: 'image_url', image_url: {} }]), openai[3]],
      /has an image or a file \(image_url/,
    ],
    ['a.json', [openai[0], { ...openai[3], function_uses: [{ a: 1 }] }], /it has a `function_uses`/],
    ['a.json', [openai[0], plain('assistant', { steps: [{ tool: 'a' }] })], /it has a `tool`/],
    ['a.json', { request: { messages: [openai[0]] }, response: { events: [{}] } }, /stream ends before/],
    ['a.json', { prompt: 'p', history: 'Hi', expected: { no_calls: true } }, /`history` must be a list/],
  ]) {
    const { status, stdout, stderr } = await importing(t, name, content);
    assert.deepEqual([status, Object.keys(JSON.parse(stdout))], [2, ['error', 'fault']], stderr);
    assert.match(stderr, pattern);
  }
  const mixed = await importing(t, 'a.jsonl', lines([{ messages: openai }, { messages: [plain('user', 'Hi')] }]));
  assert.match(mixed.stderr, /Left out conversation 2: it has no reply.*\nImported 1 test/);
});

test('no rule is made for a last message that got no answer', async (t) => {
  const log = [plain('user', 'Hi'), plain('assistant', 'Hello.'), plain('user', 'Close 17')];
  const { stdout } = await command(['import', 'a.json', '--json'], { cwd: folder(t, { 'a.json': log }) });
  const [imported] = JSON.parse(stdout);
  assert.deepEqual(
    [imported.options.user.turns, imported.assert[0].config],
    [['Close 17'], { turns: { 1: { no_calls: true } } }],
  );
});
