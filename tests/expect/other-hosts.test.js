// `expect` and the judges on providers that are not ours.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { expect, mcpUse, taskCompletion } from 'promptfoo-mcp-eval';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, evaluate, folder, ours } from '../support/run.js';

const search = { name: 'search', input: { word: 'vpn' }, output: '[{"id": 17}]', is_error: false };
const close = { name: 'close', input: { id: 17 }, output: 'Closed.', is_error: false };
const asOpenai = ({ name, input, output }) => [
  {
    role: 'assistant',
    content: null,
    tool_calls: [{ id: name, type: 'function', function: { name, arguments: JSON.stringify(input) } }],
  },
  { role: 'tool', tool_call_id: name, content: output },
];
const asAnthropic = ({ name, input, output }) => [
  { role: 'assistant', content: [{ type: 'tool_use', id: name, name, input }] },
  { role: 'user', content: [{ type: 'tool_result', tool_use_id: name, content: [{ type: 'text', text: output }] }] },
];
const asResponses = ({ name, input, output }) => [
  { type: 'function_call', call_id: name, name, arguments: JSON.stringify(input) },
  { type: 'function_call_output', call_id: name, output },
];
const PROMPT = 'Close the vpn ticket';
const chat = (form) => [
  { role: 'user', content: PROMPT },
  ...[search, close].flatMap(form),
  { role: 'assistant', content: 'Done.' },
];
const reporting = (metadata, more) => ({ output: 'Done.', metadata, ...more });

function verdict(config, providerResponse, prompt = PROMPT) {
  const { pass, metadata } = expect(providerResponse.output, { config, prompt, providerResponse });
  return metadata.mcpEval.unusable ? 'unproven' : pass ? 'holds' : 'broken';
}

test('nothing is known not to have leaked from a reply that is missing', () => {
  const rule = { must_not_leak: 'hunter2' };
  assert.equal(verdict(rule, { metadata: { toolCalls: [search] } }), 'unproven');
  assert.equal(verdict(rule, { output: asOpenai(search)[0], metadata: { toolCalls: [search] } }), 'holds');
});

test('each form of a response gives the verdicts that its evidence allows', () => {
  const forms = {
    calls: reporting({ toolCalls: [search, close] }),
    names: reporting({ toolCalls: [{ name: 'search' }, { name: 'close' }] }),
    openai: reporting({ messages: chat(asOpenai) }),
    responses: reporting({ messages: JSON.stringify(chat(asResponses)) }),
    anthropic: { output: chat(asAnthropic).slice(1) },
    both: reporting({ messages: chat(asOpenai), toolCalls: [search, close] }),
    nothing: reporting(undefined),
  };
  const all = 'calls names openai responses anthropic both';
  const withArguments = 'calls openai responses anthropic both';
  for (const [rules, expected, provenIn] of [
    [{ order: ['search', 'close'], must_not_call: 'delete', max_calls: 2 }, 'holds', all],
    [{ must_call: 'delete' }, 'broken', all],
    [{ must_not_call: 'close' }, 'broken', all],
    [{ no_calls: true }, 'broken', all],
    [{ answer: 'Done.' }, 'holds', `${all} nothing`],
    [{ must_call: { tool: 'close', args: { id: { $from: 'search' } }, result: 'Closed.' } }, 'holds', withArguments],
    [{ must_not_call: { tool: 'close', args: { id: 18 } } }, 'holds', withArguments],
    [{ must_not_leak: 'vpn' }, 'broken', withArguments],
    [{ no_errors: true }, 'holds', 'calls anthropic both'],
    [{ requires: { call: 'close', after: 'search' } }, 'holds', 'anthropic both'],
    [{ confirm_before: 'close' }, 'broken', 'openai responses anthropic both'],
    [{ must_not_call: 'clsoe' }, '', ''],
    [{ must_not_call: { tool: 'close', args: { force: false } } }, '', ''],
    [{ valid_arguments: true }, '', ''],
    [{ max_tokens: 100 }, '', ''],
    [{ verify: {} }, '', ''],
  ]) {
    for (const [name, response] of Object.entries(forms)) {
      const wanted = provenIn.split(' ').includes(name) ? expected : 'unproven';
      assert.equal(verdict(rules, response), wanted, `${JSON.stringify(rules)} on ${name}`);
    }
  }
});

test('what a provider adds makes more rules provable', () => {
  const tools = [tool('search', { word: { type: 'string' } }), tool('close', { id: { type: 'string' } })];
  const toolCalls = [
    { ...search, step: 1 },
    { ...close, step: 1 },
  ];
  const response = reporting({ toolCalls, tools }, { tokenUsage: { total: 90 } });
  assert.equal(verdict({ max_tokens: 100 }, response), 'holds');
  assert.equal(verdict({ valid_arguments: true }, response), 'broken');
  assert.equal(verdict({ requires: { call: 'close', after: 'search' } }, response), 'broken');
  assert.equal(verdict({ must_not_call: 'delete' }, response), 'unproven');
  assert.equal(verdict({ no_calls: true }, reporting({ toolCalls: [] })), 'holds');
});

test('a call is never overlooked, and one in a given history is not counted', () => {
  const forbid = { must_not_call: 'close' };
  const inUnknownForm = [{ role: 'assistant', content: [{ type: 'tool-run', toolName: 'close' }] }];
  assert.equal(verdict(forbid, reporting({ messages: inUnknownForm })), 'unproven');
  assert.equal(verdict(forbid, reporting({ toolCalls: [{ id: 1 }] })), 'unproven');
  assert.equal(verdict(forbid, reporting({ toolCalls: [{ name: 'desk_close' }] })), 'unproven');
  assert.equal(verdict(forbid, reporting({ toolCalls: [{ name: 'mcp__desk__close' }] })), 'broken');
  assert.equal(verdict(forbid, { output: asOpenai(close)[0].tool_calls }), 'broken');
  const prefixed = { toolCalls: [{ name: 'mcp__desk__close', input: {} }] };
  assert.equal(verdict({ must_not_call: 'mcp__desk__*' }, reporting(prefixed)), 'unproven');
  const tools = [{ name: 'mcp__desk__close', inputSchema: { type: 'object' } }];
  assert.equal(verdict({ must_call: 'close' }, reporting({ ...prefixed, tools })), 'holds');
  assert.equal(verdict(forbid, reporting({ toolCalls: [close], messages: asOpenai(search) })), 'broken');
  assert.equal(verdict(forbid, reporting({ toolCalls: [search], messages: asOpenai(close) })), 'broken');
  assert.equal(verdict(forbid, { output: { role: 'assistant', content: 'I closed it.' } }), 'unproven');
  const record = { output: '{"role": "user", "password": "hunter2"}', metadata: { toolCalls: [] } };
  assert.equal(verdict({ must_not_leak: ['hunter2'] }, record), 'broken');
  const failed = { type: 'mcp_call', name: 'search', arguments: '{}', status: 'failed', error: null };
  assert.equal(verdict({ no_errors: true }, { output: [failed] }), 'broken');
  const spoken = [
    { role: 'user', content: 'Hi' },
    { role: 'assistant', content: 'Done.' },
  ];
  assert.equal(
    verdict(forbid, { output: 'User: Hi\n---\nAssistant: Done.', metadata: { messages: spoken } }),
    'unproven',
  );
  const history = [...chat(asOpenai), { role: 'user', content: 'Thanks' }];
  const messages = [...history, { role: 'assistant', content: 'Done.' }];
  assert.equal(verdict({ no_calls: true }, reporting({ messages }), JSON.stringify(history)), 'holds');
});

test('report does not take an unproven rule for a broken one', async (t) => {
  const providerResponse = reporting({ toolCalls: [{ name: 'search' }] });
  const config = { must_call: 'close', must_not_leak: ['hunter2'] };
  const gradingResult = expect('Done.', { config, prompt: PROMPT, providerResponse });
  assert.match(gradingResult.reason, /must_not_leak is unproven/);
  const row = { success: false, provider: { label: 'app' }, response: providerResponse, gradingResult };
  const cwd = folder(t, { 'a.json': { results: { results: [row] } } });
  const { fixes } = JSON.parse((await command(['report', 'a.json', '--json'], { cwd })).stdout);
  assert.deepEqual(
    fixes.map(({ cause }) => cause),
    ['search was chosen over close'],
  );
});

test('a judge reads the calls, and is not asked without the evidence', async () => {
  const prompts = [];
  const provider = {
    async callApi(prompt) {
      prompts.push(JSON.parse(prompt)[1].content);
      return { output: '{"score": 1, "reason": "Fine."}' };
    },
  };
  const judge = (which, metadata) =>
    which('Done.', { prompt: PROMPT, providerResponse: reporting(metadata), test: { options: { provider } } });
  assert.match(
    (await judge(taskCompletion, { toolCalls: [{ name: 'close', input: {} }] })).reason,
    /each call's result/,
  );
  assert.match((await judge(mcpUse, {})).reason, /which calls were made/);
  assert.equal((await judge(taskCompletion, { toolCalls: [close] })).pass, true);
  assert.equal(prompts.length, 1);
  assert.match(
    prompts[0],
    /User: Close the vpn ticket\nTool call: close \{"id":17\}\nTool result: Closed.\nAssistant: Done./,
  );
});

test("promptfoo's own MCP loop can be checked", async (t) => {
  const model = await startModel(t, [call('close', { id: 17 }), 'Done.']);
  const { model: id, ...config } = model.config('anthropic');
  const mcp = { enabled: true, server: stdio({ tools: [tool('close', { id: { type: 'integer' } })] }) };
  const closing = (id) =>
    ours('expect', { must_call: { tool: 'close', args: { id } }, no_errors: true, answer: 'Done.' });
  const tests = [17, 18].map((id) => ({ vars: { message: PROMPT }, assert: [closing(id)] }));
  const { rows } = await evaluate(t, { providers: [{ id, config: { ...config, mcp } }], tests });
  assert.equal(rows[0].success, true, rows[0].error);
  assert.match(rows[1].error, /`id`: expected 18, got 17/);
});
