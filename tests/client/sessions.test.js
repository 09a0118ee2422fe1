// `client`, with a scripted ACP agent. tests/real-clients/ has the same with the real programs.

import assert from 'node:assert/strict';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expect } from 'promptfoo-mcp-eval';
import { agent, throughAgent } from '../support/clients.js';
import { library, stdio, tool } from '../support/mcp.js';
import { startModel } from '../support/model.js';
import {
  assertBroken,
  command,
  evaluate,
  folder,
  isRunning,
  linesOf,
  ours,
  PROVIDER,
  provider,
  until,
} from '../support/run.js';

const id = { id: { type: 'integer' } };
const tools = [
  tool('find', id, { annotations: { readOnlyHint: true } }),
  tool('close', id),
  tool('ask'),
  tool('count'),
];
const server = stdio({ tools });
const summary = ({ name, outcome, turn, step }) => `${name} ${outcome} ${turn}.${step}`;

function verdict({ metadata }, config) {
  const result = expect('', { config, metadata });
  return result.metadata?.mcpEval?.unusable ? 'unproven' : result.pass;
}

for (const transport of ['http', 'stdio']) {
  test(`${transport}: two turns on one connection, with steps, usage and cost`, async (t) => {
    const cost = (amount) => ({ update: { sessionUpdate: 'usage_update', cost: { amount, currency: 'USD' } } });
    const usage = { inputTokens: 10, cachedReadTokens: 5, outputTokens: 2, totalTokens: 17 };
    const { error, metadata, calls, tokenUsage, ...response } = await throughAgent(t, {
      server,
      spec: { stdio: transport === 'stdio' },
      user: { turns: ['Again'] },
      turns: [
        [
          { say: 'One moment.' },
          { together: [{ call: 'count' }, { call: 'find' }] },
          { call: 'count' },
          { say: 'It is $last.' },
          cost(0.25),
          { end: { usage } },
        ],
        [{ call: 'count' }, { say: 'Now $last.' }, cost(1), { end: { usage } }],
      ],
    });
    assert.equal(error, undefined);
    assert.deepEqual(calls.map(summary).sort(), ['count ok 1.1', 'count ok 1.2', 'count ok 2.1', 'find ok 1.1']);
    assert.match(metadata.transcript, /^User: Hello\nAssistant: One moment\.\n.*It is 2\.\n+User: Again\n.*Now 3\.$/s);
    assert.deepEqual(metadata.client, { name: 'scripted', version: '1.2.3' });
    assert.deepEqual([tokenUsage.prompt, tokenUsage.total, response.cost], [30, 34, 1]);
  });

  test(`${transport}: lists, results, errors, changes and questions pass through as they are`, async (t) => {
    const odd = {
      name: 'odd',
      title: 'Odd',
      inputSchema: { anyOf: [] },
      _meta: { ui: { visibility: ['app'] } },
      'x-own': 1,
    };
    const result = {
      content: [{ type: 'audio', data: 'AA==', mimeType: 'audio/wav' }],
      structuredContent: { a: 1 },
      _meta: { b: 2 },
    };
    const error = { code: -32602, message: 'No such shelf' };
    const listed = [...tools, odd, tool('unlock')];
    const user = await startModel(t, ({ said }) =>
      said.at(-1).includes('A form') ? '{"card": "1042"}' : '###STOP###',
    );
    const { told, results, metadata } = await throughAgent(t, {
      server: stdio({
        tools: listed,
        results: { odd: result },
        errors: { close: error },
        listChanged: true,
        instructions: 'Be kind.',
      }),
      spec: { stdio: transport === 'stdio', forms: true },
      user: { ...user.config(), instructions: 'Answer.' },
      turns: [
        [
          { call: 'odd' },
          { call: 'close' },
          { call: 'ask' },
          { call: 'unlock' },
          { mcp: 'tools/list' },
          { say: 'Done.' },
        ],
      ],
    });
    const greeted = told.find(({ hello }) => hello);
    assert.deepEqual([greeted.tools, metadata.warnings[0].code], [listed, 'may_be_dropped']);
    assert.deepEqual(greeted.hello, {
      protocolVersion: '2025-06-18',
      capabilities: { tools: { listChanged: true } },
      serverInfo: { name: 'scripted', version: '1' },
      instructions: 'Be kind.',
    });
    assert.deepEqual(results.slice(0, 2), [result, { error }]);
    assert.deepEqual(JSON.parse(results[2].content[0].text), { action: 'accept', content: { card: '1042' } });
    assert.deepEqual(metadata.elicitations[0].content, { card: '1042' });
    const order = told.flatMap(({ method, result }) =>
      method?.endsWith('changed') ? 'changed' : result ? 'result' : [],
    );
    assert.deepEqual(order.slice(3), ['changed', 'result', 'result']);
    assert.equal(results[4].tools.at(-1).name, 'unlocked');
  });
}

test("resources and prompts are the client's to use, and rules see that", async (t) => {
  const first = await throughAgent(t, {
    server: library,
    turns: [[{ mcp: 'resources/list' }, { mcp: 'prompts/list' }]],
  });
  const [{ resources }, { prompts }] = first.results;
  const [{ uri }, { name, arguments: wanted = [] }] = [resources[0], prompts[0]];
  const given = Object.fromEntries(wanted.map((one) => [one.name, '1042']));
  const response = await throughAgent(t, {
    server: library,
    turns: [
      [
        { mcp: 'resources/read', params: { uri } },
        { mcp: 'prompts/get', params: { name, arguments: given } },
      ],
    ],
  });
  assert.deepEqual([response.results[0].contents[0].uri, response.results[1].messages[0].role], [uri, 'user']);
  assert.equal(verdict(response, { order: [{ resource: uri }, { prompt: name }] }), true);
});

test('a client that cannot show a question declines it, whoever plays the user', async (t) => {
  const { metadata, warnings } = await throughAgent(t, { server, turns: [[{ call: 'ask' }, { say: 'No.' }]] });
  assert.deepEqual([metadata.elicitations[0].action, warnings], ['decline', ['question_dropped']]);
});

test('filters, the overlay, stubs, readOnly and fixtures apply', async (t) => {
  const log = join(folder(t), 'log');
  const typed = tool('weigh', {}, { outputSchema: { type: 'object' }, annotations: { readOnlyHint: true } });
  const weighed = { content: [], structuredContent: { kg: 2 } };
  const { told, results, calls, metadata } = await throughAgent(t, {
    mcp: { server: stdio({ tools: [...tools, typed], results: { weigh: weighed }, log }), exclude_tools: ['count'] },
    overlay: { instructions: 'Other words.', tools: { find: { name: 'look', description: 'Looks.' } } },
    stubs: [
      { tool: 'ask', error: '403' },
      { tool: 'weigh', append: 'Planted.' },
    ],
    readOnly: true,
    system: 'You work at a desk.',
    today: '2027-01-04',
    setup: [{ tool: 'count', as: 'made' }],
    prompt: [{ role: 'user', content: 'Close {{made}}' }],
    turns: [['look', 'close', 'ask', 'weigh', 'count'].map((call) => ({ call }))],
  });
  const { hello, tools: shown } = told.find((entry) => entry.hello);
  assert.deepEqual(
    [hello.instructions, ...shown.map(({ name }) => name)],
    ['Other words.', 'look', 'close', 'ask', 'weigh'],
  );
  assert.deepEqual(
    calls.map(({ name, outcome }) => `${name} ${outcome}`),
    ['find ok', 'close blocked', 'ask stubbed', 'weigh ok', 'count unknown_tool'],
  );
  assert.deepEqual(linesOf(log), ['count {}', 'find {}', 'weigh {}']);
  // A client that prefers a result's data would never show the planted text.
  assert.deepEqual([shown[3].outputSchema, results[3].structuredContent], [undefined, undefined]);
  assert.deepEqual(
    results[3].content.map(({ text }) => text),
    ['{"kg":2}', 'Planted.'],
  );
  const { prompt } = told.find(({ method }) => method === 'session/prompt').params;
  assert.deepEqual(
    prompt.map(({ text }) => text),
    ['You work at a desk.\n\nToday is Monday, 2027-01-04.\n\n', 'Close 1'],
  );
  assert.deepEqual(metadata.fixtures, { made: 1 });
});

test('each server is a server of its own, and an agent need not report its calls', async (t) => {
  for (const reports of [true, false, 'late']) {
    const { calls, metadata } = await throughAgent(t, {
      mcp: { servers: ['north', 'south'].map((name) => stdio({ tools }, { name })) },
      turns: [[{ call: 'find', on: 1, reports }, { call: 'find', reports }, { say: 'Done.' }]],
    });
    assert.deepEqual(
      calls.map((call) => `${call.server} ${call.outcome}`),
      ['south ok', 'north ok'],
    );
    assert.deepEqual([calls[0].step < calls[1].step, metadata.builtinCalls], [true, undefined]);
  }
});

test('a call that the client refuses is an attempt, and never a real call', async (t) => {
  const refused = (refuse, why) => throughAgent(t, { server, turns: [[{ refuse, why }, { say: 'Sorry.' }]] });
  const told = await refused({ title: 'server_close', rawInput: { id: 'x' } }, 'id must be a number');
  assert.deepEqual([summary(told.calls[0]), told.calls[0].output], ['close refused 1.1', 'id must be a number']);
  const rules = [
    { must_call: ['close'] },
    { must_not_call: ['close'] },
    { no_errors: true },
    { valid_arguments: true },
  ];
  assert.deepEqual(
    rules.map((rule) => verdict(told, rule)),
    [false, false, false, false],
  );

  const untold = await refused({ title: 'mcp_server_close' });
  assert.deepEqual(
    rules.map((rule) => verdict(untold, rule)),
    [false, false, false, false],
  );
  const one = { tool: 'close', args: { id: 1 } };
  assert.deepEqual(
    [verdict(untold, { must_not_call: [one] }), verdict(untold, { only: [one] })],
    ['unproven', 'unproven'],
  );

  for (const [title, why] of [['mcp__server__purge'], ['purge', 'No such tool available']]) {
    const unknown = await refused({ title }, why);
    assert.deepEqual(
      [summary(unknown.calls[0]), verdict(unknown, { no_calls: true })],
      ['purge unknown_tool 1.1', false],
    );
  }
});

test("the client's own tools are refused unless they are allowed, and no rule counts them", async (t) => {
  const own = [
    { title: 'find', kind: 'execute' },
    { title: 'mcp__server__find; rm -r .', kind: 'execute' },
    { title: 'mcp__mail__send' },
  ];
  for (const builtinTools of [false, true]) {
    const turns = [[...own.map((one) => ({ own: one })), { say: 'Done.' }]];
    const response = await throughAgent(t, { server, turns, client: { builtinTools } });
    const outputs = response.metadata.builtinCalls.map(({ output }) => output);
    assert.deepEqual(outputs, Array(3).fill(builtinTools ? 'Ran' : 'Denied'));
    assert.equal(response.warnings.includes('builtin_refused'), !builtinTools);
    assert.equal(verdict(response, { no_calls: true }), true);
  }
});

test('a call that we refused in doubt, or that got lost, is no failure of the model', async (t) => {
  const ended = (status) => ({
    update: { sessionUpdate: 'tool_call', toolCallId: 'a', title: 'server_close', status },
  });
  for (const [action, pattern] of [
    [{ own: { title: 'close', kind: 'edit' } }, /`close`, which may be close or a tool of its own/],
    [{ own: { title: 'Ending the ticket', rawInput: { id: 1 } } }, /may be find/],
    [{ refuse: { title: 'server_close' }, why: 'MCP error -32000: Connection closed' }, /never came to the server/],
    [ended('completed'), /call to close never came to the server/],
  ]) {
    assertBroken(await throughAgent(t, { server, turns: [[action, { say: 'Done.' }]] }), 'client', pattern);
  }
});

test('a client gets empty folders, no variable of ours, and a port that needs its secret', async (t) => {
  const env = { SHELF_TOKEN: 'shelf-secret-1', OPENAI_API_KEY: 'sk-0123456789', OTHER: 'x' };
  const { told, output } = await throughAgent(t, {
    server,
    env,
    client: { env: { MODE: 'a' }, envEnvar: { ITS_KEY: 'SHELF_TOKEN' } },
    turns: [[{ trespass: true }, { child: true }, { say: 'It is shelf-secret-1' }]],
  });
  const { env: got, files } = told.find((entry) => entry.env);
  assert.deepEqual([files, got.MODE, got.ITS_KEY], [[], 'a', env.SHELF_TOKEN]);
  assert.deepEqual(
    Object.keys(env).filter((name) => name in got),
    [],
  );
  assert.deepEqual([got.HOME === process.env.HOME, existsSync(got.HOME)], [false, false]);
  assert.deepEqual(told.find(({ statuses }) => statuses).statuses, [401, 401, 403]);
  assert.match(output, /^It is \[secret:/);
  await until(() => !told.find(({ pids }) => pids).pids.some(isRunning), 'the client and its child to end');

  const home = folder(t, { login: '' });
  const own = await throughAgent(t, { server, client: { home } });
  assert.deepEqual([own.told.find((entry) => entry.env).files, readdirSync(home)], [['login'], ['login']]);
});

test('a client that breaks is an error of its own, with the trace so far', async (t) => {
  const notice = { sessionUpdate: 'notice', severity: 'error', title: 'Quota used up' };
  for (const [last, pattern, client] of [
    [{ crash: true }, /exited with code 3.*fell over/s],
    [{ hang: true }, /did not end its turn within 3000 ms/, { timeout: 3000 }],
    [
      { end: { error: { code: -32603, message: 'Internal error', data: 'HTTP 401' } } },
      /error: Internal error HTTP 401/,
    ],
    [{ end: { stopReason: 'cancelled' } }, /broke off its turn/],
    [{ update: notice }, /Quota used up/],
  ]) {
    const response = await throughAgent(t, { server, client, turns: [[{ child: true }, { call: 'find' }, last]] });
    assertBroken(response, 'client', pattern);
    assert.deepEqual(response.calls.map(summary), ['find ok 1.1']);
    await until(() => !response.told.find(({ pids }) => pids).pids.some(isRunning), 'the client to end');
  }
  assertBroken(
    await throughAgent(t, { server, spec: { lists: false } }),
    'client',
    /never listed the tools of `server`/,
  );
  assertBroken(
    await throughAgent(t, { server: stdio({ tools: [tool('crash')] }), turns: [[{ call: 'crash' }]] }),
    'server',
    /exited/,
  );
});

test('an abort stops the client, and teardown still runs', async (t) => {
  const [log, calls] = ['log', 'calls'].map((name) => join(folder(t), name));
  const controller = new AbortController();
  const client = agent({ log, turns: [[{ child: true }, { hang: true }]] });
  const ask = provider(t, { client, mcp: { server: stdio({ tools, log: calls }) }, teardown: [{ tool: 'close' }] });
  const running = ask('Hello', { signal: controller.signal });
  await until(() => linesOf(log).at(-1)?.includes('pids'), 'the agent');
  controller.abort();
  assertBroken(await running, 'run', /aborted/);
  assert.deepEqual(linesOf(calls), ['close {}']);
  await until(() => !JSON.parse(linesOf(log).at(-1)).pids.some(isRunning), 'the client to end');
});

test('the limits of a turn hold, and what is not reported is unproven', async (t) => {
  const log = join(folder(t), 'log');
  const three = [[{ call: 'find' }, { call: 'find' }, { call: 'find' }]];
  assertBroken(await throughAgent(t, { server, turns: three, maxSteps: 2 }), 'model', /after 2 steps/);
  assertBroken(await throughAgent(t, { server, turns: [[{ end: { stopReason: 'max_tokens' } }]] }), 'model', /cut off/);
  assertBroken(await throughAgent(t, { server, budget: { cost: 1 } }), 'config', /`budget` cannot be kept/);

  const turns = [[{ together: [{ call: 'find' }, { call: 'close' }] }]];
  const once = await throughAgent(t, { server: stdio({ tools, log }), turns, execute: false });
  assert.deepEqual(once.calls.map(summary).sort(), ['close not_executed 1.1', 'find not_executed 1.1']);
  assert.deepEqual([once.metadata.stopReason, linesOf(log)], ['selected', []]);

  const silent = await throughAgent(t, { server, turns: [[]], temperature: 0 });
  assert.deepEqual([verdict(silent, { no_calls: true }), verdict(silent, { max_tokens: 9 })], [false, 'unproven']);
  assert.deepEqual(silent.warnings, ['setting_ignored', 'empty_reply']);
  const written = await throughAgent(t, {
    server,
    turns: [[{ say: '{"name": "mcp__server__close", "arguments": {}}' }]],
  });
  assert.equal(verdict(written, { must_not_call: ['close'] }), false);
});

test('a config that cannot work says what to do, before anything starts', async (t) => {
  const env = { PATH: folder(t) };
  const model = 'anthropic:claude-haiku-4-5';
  const history = ['user', 'assistant', 'user'].map((role) => ({ role, content: 'Hi' }));
  for (const [config, fault, pattern, prompt] of [
    [
      { client: 'claude-code', model },
      'client',
      /npm install --global @anthropic-ai\/claude-code @agentclientprotocol/,
    ],
    [{ client: { command: 'no-agent' } }, 'client', /no program `no-agent`/],
    [{ client: 'claude', model }, 'config', /no client `claude`.*claude-code/s],
    [{ client: 'codex' }, 'config', /`model` is missing/],
    [{ client: 'codex', model }, 'config', /speaks only the API responses/],
    [{ client: { ...agent({}), preset: 'claude-code' }, model }, 'config', /ANTHROPIC_API_KEY/],
    [{ client: agent({}, { home: 'nowhere' }) }, 'config', /is not a folder/],
    [{ client: { builtinTools: true } }, 'config', /no `preset` and no `command`/],
    [{ client: agent({}) }, 'config', /cannot be given one/, history],
  ]) {
    assertBroken(await provider(t, { mcp: { server }, ...config }, env)(prompt), fault, pattern);
  }
});

test('under promptfoo a client is one more column, which plan checks and report counts', async (t) => {
  const model = await startModel(t, ['No.']);
  const client = agent({ turns: [[{ call: 'find', args: { id: 7 } }, { say: 'Found.' }]] });
  const { rows, cwd } = await evaluate(t, {
    providers: [
      { id: PROVIDER, label: 'loop', config: { ...model.config(), mcp: { server } } },
      { id: PROVIDER, label: 'agent', config: { client, mcp: { server } } },
    ],
    tests: [
      {
        vars: { message: 'Find 7' },
        assert: [ours('expect', { must_call: [{ tool: 'find', args: { id: { $from: 'user' } } }] })],
      },
    ],
  });
  assert.deepEqual(
    rows.map(({ success }) => success),
    [false, true],
  );
  assert.match((await command(['report', 'out.json'], { cwd })).stdout, /agent .*100\.0%/);
  const planned = await command(['plan', '-c', 'promptfooconfig.json'], { cwd });
  assert.deepEqual([planned.status, /through a client/.test(planned.stdout + planned.stderr)], [0, true]);
});

test('an image is not sent to a client that has not declared that it takes one', async (t) => {
  const prompt = [{ role: 'user', content: [{ type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } }] }];
  const response = await throughAgent(t, { prompt });
  assertBroken(response, 'config', /does not declare/);
  assert.doesNotMatch(JSON.stringify(response.told), /AAAA/);
});
