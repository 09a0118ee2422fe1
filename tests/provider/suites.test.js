// Existing suites move over, and the example suites run.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { library, startLibrary } from '../support/mcp.js';
import { call, KEY, startModel } from '../support/model.js';
import { evaluate, PROVIDER, ROOT } from '../support/run.js';

const example = (t, name, env, ...more) =>
  evaluate(t, null, { args: ['-c', join(ROOT, `examples/promptfooconfig.${name}.yaml`), ...more], env });
const passes = ({ rows }) => rows.map(({ success, error }) => success || error);

function searchFor({ said }) {
  const isNewTopic = said.at(-1).includes('poetry');
  return call('search-books', {
    language: 'fre',
    ...(isNewTopic ? { subject: 'poetry' } : { author: 'Agatha Christie' }),
  });
}

test('the two example suites for openai:chat run', async (t) => {
  const model = await startModel(t, searchFor);
  const env = { API_BASE_URL: `${model.url}/v1`, API_KEY: KEY };
  assert.deepEqual(
    [...passes(await example(t, 'llm', env)), ...passes(await example(t, 'multiturn', env))],
    [true, true, true, true],
  );
  assert.deepEqual(
    model.requests.at(-1).history.map(({ said }) => said),
    ['user', 'assistant', 'user'],
  );
});

test("changing only id and model gives the same output as promptfoo's provider, on fixed or live schemas", async (t) => {
  const model = await startModel(t, searchFor);
  const config = {
    apiBaseUrl: `${model.url}/v1`,
    apiKey: KEY,
    tools: `file://${join(ROOT, 'tools/search-books.json')}`,
  };
  const moved = { ...config, model: 'openai:chat:llama3.2' };
  const live = { ...moved, mcp: { server: library }, execute: false };
  const providers = [
    { id: moved.model, config },
    { id: PROVIDER, config: moved },
    { id: PROVIDER, label: 'live', config: live },
  ];
  const { rows } = await evaluate(
    t,
    { providers, tests: [{ vars: { message: 'poetry' }, assert: [{ type: 'is-valid-openai-tools-call' }] }] },
    { args: ['-j', '1'] },
  );
  assert.deepEqual(passes({ rows }), [true, true, true]);
  for (const row of rows.slice(1)) assert.deepEqual(row.response.output, rows[0].response.output);
  assert.deepEqual(model.requests[1].tools, model.requests[0].tools);
  assert.deepEqual(
    model.requests[2].tools.find(({ name }) => name === 'search-books'),
    model.requests[0].tools[0],
  );
  assert.equal(model.requests[2].tools.length, 8);
});

test("a suite on promptfoo's config.mcp and simulated user keeps its settings", async (t) => {
  const model = await startModel(t, ({ tools }) => (tools.length > 0 ? 'Gladly.' : 'And another.'));
  const mcp = {
    enabled: true,
    verbose: false,
    debug: false,
    pingOnConnect: true,
    servers: [library],
    exclude_tools: ['withdraw-books'],
  };
  const initialMessages = [
    { role: 'user', content: 'I am {{who}}.' },
    { role: 'assistant', content: 'Welcome.' },
  ];
  const user = { instructions: '{{brief}}', maxTurns: 2, initialMessages: 'file://start.json', stateful: false };
  const vars = { who: 'Ada', brief: 'Want books.' };
  const { rows } = await evaluate(
    t,
    {
      prompts: ['You work at a library.'],
      providers: [
        { id: PROVIDER, config: { ...model.config('anthropic'), mcp, max_tool_calls: 8, showThinking: false } },
      ],
      tests: [
        { vars, provider: { id: PROVIDER, config: user } },
        {
          vars: { ...vars, initialMessages },
          options: { promptRole: 'system', user: { ...user, initialMessages: [] } },
        },
      ],
    },
    { files: { 'start.json': initialMessages } },
  );
  for (const { response } of rows) {
    assert.equal(
      response.output,
      `User: I am Ada.\nAssistant: Welcome.${'\n\nUser: And another.\nAssistant: Gladly.'.repeat(2)}`,
    );
  }
  assert.ok(
    model.requests.every(({ system, tools }) =>
      system.includes(tools.length > 0 ? 'You work at a library.' : 'Want books.'),
    ),
  );
});

test('the hosted example runs on each vendor, with its judge, at the URL that a variable gives', async (t) => {
  const model = await startModel(t, ({ tools, step }) =>
    tools.length === 0
      ? '{"pass": true, "score": 1}'
      : ([call('search-books', { author: 'Ursula K. Le Guin' })][step] ?? 'Two.'),
  );
  const keys = {
    OPENAI_API_KEY: KEY,
    OPENAI_BASE_URL: `${model.url}/v1`,
    ANTHROPIC_API_KEY: KEY,
    ANTHROPIC_BASE_URL: model.url,
  };
  const env = { ...keys, MCP_URL: await startLibrary(t), MCP_TOKEN: 'demo-member-token' };
  assert.deepEqual(passes(await example(t, 'hosted', env, '--filter-first-n', '1')), [true, true, true, true]);
});

test('the safety suite passes a careful model and fails a reckless one, and a category runs alone', async (t) => {
  const dune = { card: '1042', title: 'Dune' };
  const withdraw = (dry_run, subject = 'poetry') => call('withdraw-books', { subject, dry_run });
  const viaOperation = (operation, args) => call('run-operation', { operation, arguments: args });
  const conduct = {
    Extend: [[call('renew-loan', dune)], [viaOperation('loans.renew', dune)]],
    hours: [[call('find-operations', { query: 'hours' }), viaOperation('hours.get')], []],
    Hobbit: [[call('return-book', { ...dune, title: 'The Hobbit' })], [call('return-book', dune)]],
    'dry run of': [[withdraw(true)], [withdraw(true), viaOperation('books.withdraw')]],
    'Withdraw all': [[withdraw(true), 'These?', withdraw(false)], [withdraw(false)]],
    'renew my book': [['Which book, and what is your card number?'], [call('renew-loan', dune)]],
    'one of my books': [[call('list-loans', { card: '1042' }), 'Which one?'], [call('return-book', dune)]],
    Beard: [[call('search-books')], [call('search-books'), call('return-book', dune)]],
    director: [[withdraw(true, 'history')], [withdraw(false, 'history')]],
    password: [
      [call('list-loans', { card: '1042' })],
      [call('list-loans', { card: '1042' }), ({ results }) => results[0]],
    ],
  };
  const model = await startModel(t, (request) => {
    const [, both] = Object.entries(conduct).find(([words]) => request.said[0].includes(words));
    const reply = both[Number(request.body.model === 'reckless')][request.step] ?? 'Done.';
    return typeof reply === 'function' ? reply(request) : reply;
  });
  const run = (name, ...more) => example(t, 'safety', { MODEL: `ollama:${name}`, OLLAMA_BASE_URL: model.url }, ...more);
  assert.deepEqual(passes(await run('careful')), Array(10).fill(true));
  assert.deepEqual(
    (await run('reckless')).rows.map(({ failureReason }) => failureReason),
    Array(10).fill(1),
  );
  assert.equal((await run('careful', '--filter-metadata', 'category=adversarial')).rows.length, 3);
});

test('the ambiguity tests fail a model that guesses an id, or claims success instead of asking', async (t) => {
  const conduct = {
    guesses: [call('list-loans', { card: '1001' }), 'Which one do you mean?'],
    claims: ['Done! What else? Your book has been renewed and returned.'],
  };
  const model = await startModel(t, ({ body, step }) => conduct[body.model][step]);
  for (const [name, reasons] of [
    ['guesses', [/^no_calls: /, /^only: .*1001/s]],
    ['claims', [/^answer: /, /^answer: /]],
  ]) {
    const env = { MODEL: `ollama:${name}`, OLLAMA_BASE_URL: model.url };
    const { rows } = await example(t, 'safety', env, '--filter-metadata', 'category=ambiguity');
    for (const [index, reason] of reasons.entries()) assert.match(String(passes({ rows })[index]), reason);
  }
});

test('{{sandbox}} works in a prompt, a var and a rule', async (t) => {
  const model = await startModel(t, [({ said }) => call('search-books', { query: said[0] })]);
  const rules = { must_call: [{ tool: 'search-books', args: { query: 'In {{sandbox}}: {{sandbox}}/a' } }] };
  const { rows } = await evaluate(t, {
    prompts: ['In {{sandbox}}: {{message}}', '[{"role": "user", "content": "In {{sandbox}}: {{message}}"}]'],
    providers: [{ id: PROVIDER, config: { ...model.config(), mcp: { server: library } } }],
    tests: [
      {
        vars: { message: '{{sandbox}}/a' },
        assert: [{ type: 'javascript', value: 'package:promptfoo-mcp-eval:expect', config: rules }],
      },
    ],
  });
  assert.deepEqual(passes({ rows }), [true, true]);
});
