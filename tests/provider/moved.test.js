// Suites that were written for promptfoo's own providers, under the real promptfoo and `plan`.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, evaluate, ours, PROVIDER, project } from '../support/run.js';

const tools = [tool('find'), tool('fail')];
const server = stdio({ tools, results: { fail: { isError: true, content: [{ type: 'text', text: 'No shelf' }] } } });

async function plan(cwd) {
  const { stdout, stderr } = await command(['plan', '-c', 'promptfooconfig.json', '--json'], { cwd });
  assert.ok(stdout, stderr);
  return JSON.parse(stdout);
}

test('an assertion on the old output keeps its verdict, or is flagged by the run and by plan', async (t) => {
  const model = await startModel(t, ({ said: [name], step }) =>
    step ? '{"found": true}' : { text: 'Let me look', ...call(name) },
  );
  const once = { execute: false };
  const code = (value) => ({ type: 'javascript', value });
  /** The tool that is called, the options, the assertion, and its verdict or the words of its warning. */
  const cases = [
    ['fail', {}, { type: 'not-contains', value: 'MCP Tool Error' }, false],
    ['fail', {}, { type: 'not-regex', value: 'MCP\\s+Tool\\s+Error' }, false],
    ['fail', {}, { type: 'not-contains', value: '{{bad}}' }, false],
    ['fail', {}, { type: 'not-icontains', value: 'error' }, /not the error of `fail`/, 'only in a run'],
    ['find', {}, { type: 'not-contains', value: 'MCP Tool Error' }, true],
    ['find', {}, { type: 'contains', value: 'MCP Tool Result (find)' }, true],
    ['find', once, code('output[0].function.name === "find"'), /text beside a call/, 'only in a run'],
    ['find', { ...once, output: 'calls' }, { type: 'contains', value: 'find' }, true],
    ['find', once, { type: 'not-contains', value: 'Let me look' }, /text beside a call/],
    ['find', once, { type: 'icontains', value: '"type":"tool_use"' }, /a vendor's own shape/],
    ['find', {}, { type: 'is-valid-openai-tools-call' }, /runs until the model answers/],
    [
      'find',
      { response_format: { type: 'json_object' } },
      code('output.found !== false'),
      /structured output stays text/,
    ],
  ];
  const tests = cases.map(([message, options, assertion]) => ({
    vars: { message, bad: 'Tool Error' },
    options,
    assert: [assertion],
  }));
  const { cwd, rows } = await evaluate(t, {
    providers: [{ id: PROVIDER, config: { ...model.config(), mcp: { server } } }],
    tests,
  });
  const { notes } = await plan(cwd);

  for (const [index, [, , { type }, expected, isOnlyInRun]] of cases.entries()) {
    const warnings = rows[index].response.metadata.warnings.map(({ message }) => message);
    if (typeof expected === 'boolean') {
      assert.deepEqual([rows[index].success, warnings], [expected, []], `case ${index}`);
      continue;
    }
    const isFlag = (message) => expected.test(message) && message.includes(`\`${type}\``);
    assert.ok(warnings.some(isFlag), `case ${index}: ${warnings}`);
    assert.ok(isOnlyInRun || notes.some(isFlag), `case ${index}: ${notes}`);
  }
});

test('plan counts the turns of a simulated user that was moved by its id', async (t) => {
  const suite = (test) => ({
    providers: [{ id: PROVIDER, config: { model: 'openai:m' } }],
    prompts: ['You are a librarian'],
    tests: [test],
  });
  const vars = { instructions: 'Borrow Dune' };
  const requests = async (test) =>
    (await plan(project(t, { 'promptfooconfig.json': suite(test) }))).providers[0].requests;
  const moved = await requests({ vars, provider: { id: PROVIDER, config: { maxTurns: 3 } } });
  assert.equal(moved, await requests({ vars, options: { user: { maxTurns: 3 } } }));
  assert.ok(moved > 1);
});

test('plan reads tests from CSV, and checks their rules', async (t) => {
  const suite = {
    providers: [{ id: PROVIDER, config: { model: 'openai:m', tools } }],
    defaultTest: { assert: [ours('expect')] },
    tests: 'file://tests.csv',
  };
  const csv = [
    '\ufeffprompt,__description,__metadata:category,__metadata:expected',
    '"Find it,\r\nplease",Good,a,"{""must_call"": ""find""}"',
    'Find it,Misspelt,b,"{""must_call"": ""fnid""}"',
    '',
  ];
  const { providers, problems } = await plan(
    project(t, { 'promptfooconfig.json': suite, 'tests.csv': csv.join('\r\n') }),
  );
  assert.deepEqual(providers[0].categories, { a: 1, b: 1 });
  assert.deepEqual(
    problems.map(({ tests }) => tests),
    [['Misspelt']],
  );
  assert.match(problems[0].message, /Did you mean `find`/);

  const cwd = project(t, { 'promptfooconfig.json': suite, 'tests.csv': 'prompt;__description\nHi;One\n' });
  assert.match((await command(['plan', '-c', 'promptfooconfig.json'], { cwd })).stderr, /PROMPTFOO_CSV_DELIMITER/);
});
