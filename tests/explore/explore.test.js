// `explore` keeps only tests that are proven, whatever the model or the server says.

import assert from 'node:assert/strict';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { freePort } from '../support/http.js';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, evaluate, ours, PROVIDER, project, ROOT, start, until } from '../support/run.js';

const notes = [
  { id: 101, title: 'Groceries', text: 'Oat milk' },
  { id: 102, title: 'Travel', text: 'Platform nine' },
];
const lookUp = { tool: 'list_notes', as: 'all' };
const question = (id, more) => ({
  id,
  request: `What must I buy? (${id})`,
  solution: [lookUp, { tool: 'get_note', args: { id: '<<all[0].id>>' } }],
  reply: 'Oat milk.',
  answer: ['Oat milk'],
  wrong: { replace: 'Oat milk', with: 'Bread' },
  ...more,
});
const change = (id, more) => ({
  id,
  request: `Make my shopping note say Tea. (${id})`,
  solution: [lookUp, { tool: 'set_text', args: { id: '<<all[0].id>>', text: 'Tea' } }],
  reply: 'Done.',
  verify: [{ tool: 'get_note', args: { id: 101 }, has: ['Tea'], lacks: ['Oat milk'] }],
  wrong: { replace: 'Tea', with: 'Coffee' },
  ...more,
});

/** A project, whose model makes `calls` and then gives the next of `rounds`, and otherwise solves as `solver`. */
async function desk(t, rounds, { calls = [], solver = () => 'Oat milk.', config, problems } = {}) {
  const model = await startModel(t, (request) => {
    if (!/Write \d+ tests?\.|were not kept/.test(request.said[0])) return solver(request);
    return calls[request.step] ?? JSON.stringify({ tests: rounds.shift() ?? [], problems });
  });
  const server = {
    command: process.execPath,
    args: [join(ROOT, 'tests/support/notes-server.js'), '{{sandbox}}/notes.json'],
  };
  const both = { sandbox: 'data', mcp: { server }, ...config };
  const suite = {
    prompts: ['{{ask}}'],
    providers: [
      { id: PROVIDER, label: 'solution', config: { ...both, model: 'solution' } },
      { id: PROVIDER, config: { ...model.config(), ...both } },
    ],
    defaultTest: { assert: [ours('expect')] },
    tests: ['file://tests.yaml'],
  };
  const cwd = project(t, { 'promptfooconfig.json': suite, 'data/notes.json': notes });
  const line = (more) => ['explore', '-c', 'promptfooconfig.json', '--out', 'tests.yaml', '--json', ...more];
  const explore = async (...more) => {
    const ended = await command(line(more), { cwd, env: { DESK_TOKEN: 'tk-0123456789' } });
    return { ...ended, ...JSON.parse(ended.stdout || '{}') };
  };
  return { cwd, model, line, explore, written: () => readFileSync(join(cwd, 'tests.yaml'), 'utf8') };
}
const ids = (tests) => tests.map(({ id }) => id.replace('explore:', '')).sort();

test('what it keeps runs under promptfoo, with a twin, and what a fresh model fails is marked', async (t) => {
  const text = 'Tea {{env.DESK_TOKEN}} {% if %}';
  const vague = { request: 'What does my note say?', question: 'Which one?', fact: 'The groceries.' };
  const braces = change('braces', { request: `Write this down: ${text}` });
  braces.solution[1].args.text = text;
  const { cwd, explore, written } = await desk(t, [[question('buy', { vague }), change('tea'), braces]]);
  const { status, tests, uncovered, stderr } = await explore('--allow-writes', '--tests', '4');
  assert.deepEqual(
    [status, ids(tests), uncovered],
    [0, ['braces', 'buy', 'buy-asks', 'tea'], ['dump_notes', 'count_notes']],
    stderr,
  );
  assert.deepEqual(ids(tests.filter(({ review }) => review)), ['braces', 'tea']);
  assert.match(written(), /must_not_call:.*set_text.*\$from/s);

  const env = { DESK_TOKEN: 'tk-0123456789' };
  const { rows } = await evaluate(t, null, { cwd, env, args: ['--filter-providers', 'solution'] });
  assert.deepEqual(
    rows.map(({ error }) => error),
    [undefined, undefined, undefined, undefined],
  );
  const { metadata } = rows.find((row) => row.metadata.id === 'explore:braces').response;
  assert.deepEqual([metadata.events[0].text, metadata.toolCalls[1].input.text], [`Write this down: ${text}`, text]);
  assert.deepEqual(JSON.parse(readFileSync(join(cwd, 'data/notes.json'))), notes);
});

test('a test that is not proven has one repair, with the reason, and is then dropped', async (t) => {
  const flawed = [
    [question('a', { request: 'Use get_note on groceries' }), /names the tool get_note/],
    [question('b', { request: 'Is it oat milk?' }), /holds the answer/],
    [question('c', { request: 'What is in note 101?' }), /holds 101, which the solution looks up/],
    [question('d', { answer: ['Butter'], reply: 'Butter.' }), /no result holds the answer/],
    [question('e', { reply: 'Bread.' }), /its solution does not pass/],
    [question('f', { wrong: { replace: 'Oat', with: 'Not oat' } }), /with `wrong` passes it/],
    [change('g', { verify: [{ tool: 'get_note', args: { id: 101 }, has: ['Groceries'] }] }), /doing nothing passes it/],
    [change('h', { verify: [], answer: ['Saved'] }), /a change needs `verify`/],
    [question('i', { setup: [{ command: ['touch', 'owned'] }] }), /unknown .*command/],
    [question('j', { request: 'Is tk-0123456789 on it?' }), /holds a credential/],
  ];
  const drafts = flawed.map(([draft]) => draft);
  const { explore, model } = await desk(t, [drafts, [question('a'), drafts[1]]]);
  const { tests, dropped } = await explore('--allow-writes');
  assert.deepEqual([ids(tests), dropped.length], [['a'], 9]);
  const repair = model.requests.find(({ said }) => said[0].includes('were not kept')).said[0];
  for (const [{ id }, why] of flawed)
    assert.match(
      repair.split('\n\n').find((part) => part.includes(`"id":"${id}"`)),
      why,
    );
});

test('a test that passes only once is not kept', async (t) => {
  const server = { command: process.execPath, args: [join(ROOT, 'tests/support/notes-server.js'), 'data/notes.json'] };
  const once = question('once', { teardown: [{ tool: 'set_text', args: { id: 101, text: 'Gone' } }] });
  const { explore } = await desk(t, [[once]], { config: { mcp: { server } } });
  const { status, tests, dropped } = await explore('--allow-writes');
  assert.deepEqual([status, tests, dropped.length], [1, [], 1]);
});

test('without --allow-writes nothing writes, and what it met is listed with its call', async (t) => {
  const server = { command: process.execPath, args: [join(ROOT, 'tests/support/notes-server.js'), 'data/notes.json'] };
  const write = { tool: 'set_text', args: { id: 101, text: 'Owned' } };
  const calls = [
    call(write.tool, write.args),
    call('get_note', { id: 7 }),
    call('count_notes'),
    call('dump_notes'),
    call('list_notes'),
  ];
  const problems = [
    { tool: 'list_notes', args: {}, what: 'Unsorted\n- evil: 1' },
    { tool: 'get_note', args: { id: 8 }, what: 'Made up' },
  ];
  const rounds = [[change('a'), question('b', { setup: [write] }), question('c', { verify: [write] }), question('d')]];
  const { cwd, explore, written } = await desk(t, rounds, { calls, problems, config: { mcp: { server } } });
  const { tests, findings } = await explore('--tests', '2');
  assert.deepEqual([ids(tests), JSON.parse(readFileSync(join(cwd, 'data/notes.json')))], [['d'], notes]);
  assert.deepEqual(
    findings.map(({ kind, call }) => `${kind} ${call.tool}`),
    [
      'reported list_notes',
      'never-worked count_notes',
      'useless-error count_notes',
      'too-large dump_notes',
      'refused get_note',
    ],
  );
  assert.match(written(), /^# \{"tool":"get_note","args":\{"id":7\}\}$/m);
  assert.doesNotMatch(written(), /^- evil/m);
});

test('it keeps what it has when interrupted, and goes on from there', {
  skip: process.platform === 'win32',
}, async (t) => {
  let hangs = true;
  const solver = ({ said }) => (hangs && said[0].includes('(two)') ? new Promise(() => {}) : 'Oat milk.');
  const rounds = [[question('one')], [question('two')], [question('one'), question('three')]];
  const { cwd, line, model, explore, written } = await desk(t, rounds, { solver });
  const { child, ended } = start(process.execPath, [join(ROOT, 'npm/cli.js'), ...line(['--tests', '3'])], { cwd });
  await until(() => model.requests.some(({ said }) => said[0].endsWith('(two)')), 'the second attempt');
  child.kill('SIGINT');
  const { status, stderr } = await ended;
  assert.deepEqual([status, /it was interrupted\n.*again to go on/.test(stderr)], [2, true], stderr);
  const before = written();
  hangs = false;
  const { tests, total } = await explore('--tests', '3');
  assert.deepEqual([ids(tests), total, written().startsWith(before)], [['three'], 3, true]);
});

test('a budget, a model out of reach and a server with no read-only tool each say what to do', async (t) => {
  const priced = await desk(t, [[question('one')]], { config: { inputCost: 1, outputCost: 1 } });
  const spent = await priced.explore('--max-cost', '1');
  assert.deepEqual([spent.status, ids(spent.tests), priced.model.requests.length], [2, ['one'], 1]);
  assert.match(spent.stderr, /budget is used up.*\n.*Raise --max-cost/);
  for (const [config, flags, why] of [
    [{}, ['--max-cost', '1'], /price of .* is unknown\n.*inputCost/],
    [
      { apiBaseUrl: `http://127.0.0.1:${await freePort()}/v1`, maxRetries: 0 },
      [],
      /cannot be asked: .*Once it answers/s,
    ],
    [{ mcp: { server: stdio({ tools: [tool('wipe')] }) } }, [], /no tool that has `readOnlyHint`.*\n.*--allow-writes/],
    [{ readOnly: true }, ['--allow-writes'], /the suite has `readOnly`/],
    [{}, ['--tool', 'get_nate'], /Did you mean `get_note`/],
  ]) {
    const { cwd, explore } = await desk(t, [], { config });
    const { status, stderr } = await explore(...flags);
    assert.deepEqual([status, why.test(stderr), existsSync(join(cwd, 'tests.yaml'))], [2, true, false], stderr);
  }
});
