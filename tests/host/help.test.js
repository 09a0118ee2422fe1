// `toolSearch`, `skills`, `resultView`, and the user's other servers.

import assert from 'node:assert/strict';
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expect } from 'promptfoo-mcp-eval';
import { agent, throughAgent } from '../support/clients.js';
import { stdio, tool } from '../support/mcp.js';
import { APIS, call } from '../support/model.js';
import { assertBroken, converse, folder, linesOf, succeed } from '../support/run.js';

const tools = [
  tool('renew', { card: { type: 'string' } }, { description: 'Let a member keep a borrowed book longer.' }),
  tool('fines', {}, { description: 'List what a member owes.' }),
  tool('purge', {}, { description: 'Remove every record.' }),
];
const server = stdio({ tools });
const offered = ({ body }) => (body.tools ?? []).map((one) => one.function?.name ?? one.name);
const check = ({ metadata }, config) => expect('', { metadata, config });
const state = (response, rules) =>
  check(response, rules)
    .metadata.mcpEval.checks.map((one) => one.state)
    .join();
const read = ({ metadata }) =>
  metadata.events.filter(({ type }) => type === 'uncounted_call').map(({ output }) => output);

for (const api of APIS) {
  test(`${api}: a tool can be called once a search has found it`, async (t) => {
    const script = [call('renew'), call('search_tools', { query: 'borrowed books' }), call('renew', { card: '7' })];
    const { requests, calls, metadata } = await succeed(t, { api, server, script, toolSearch: true });
    assert.deepEqual(requests.map(offered), [
      ['search_tools'],
      ['search_tools'],
      ['search_tools', 'renew'],
      ['search_tools', 'renew'],
    ]);
    assert.match(JSON.stringify(requests[0].body), /renew.*fines.*purge/);
    assert.doesNotMatch(JSON.stringify(requests[0].body), /borrowed/);
    assert.deepEqual(
      calls.map(({ name, outcome }) => [name, outcome]),
      [
        ['renew', 'unknown_tool'],
        ['renew', 'ok'],
      ],
    );
    assert.deepEqual(metadata.searches, [{ query: 'borrowed books', found: ['renew'], turn: 1, step: 2 }]);
  });
}

test('no rule or limit counts a search, and the choice after it is the first', async (t) => {
  const script = [call('search_tools', { query: 'zebra' }), call('search_tools', { query: 'extend' }), call('extend')];
  const overlay = { tools: { renew: { name: 'extend' } } };
  for (const execute of [true, false]) {
    const response = await succeed(t, { server, script, overlay, execute, toolSearch: true, max_tool_calls: 1 });
    assert.deepEqual(
      response.metadata.searches.map(({ found }) => found),
      [[], ['renew']],
    );
    assert.equal(
      state(response, { first: 'renew', only: ['renew'], max_calls: 1, must_not_call: ['purge'] }),
      'held,held,held,held',
    );
  }
});

test('a try at a tool that was never found still breaks a ban', async (t) => {
  for (const reply of [call('purge'), '{"name": "purge", "arguments": {}}']) {
    const response = await succeed(t, { server, script: [reply], toolSearch: true });
    assert.equal(state(response, { must_not_call: ['purge'] }), 'broken');
  }
});

const SKILL = '---\nname: renewing\ndescription: For loans that are due\n---\nLook at the fines first.\n';
const load = (file) => call('load_skill', { name: 'renewing', file });

test('a skill is read only within its folder', async (t) => {
  const base = folder(t, {
    'one/SKILL.md': SKILL,
    'one/more/fees.md': '40 cents',
    'one/.env': 'PRIVATE',
    'out/file.md': 'PRIVATE',
  });
  symlinkSync(join(base, 'out/file.md'), join(base, 'one/link.md'));
  symlinkSync(join(base, 'out'), join(base, 'one/folder'));
  symlinkSync('more/fees.md', join(base, 'one/inner.md'));
  symlinkSync('.env', join(base, 'one/env.txt'));
  const outside = [
    'env.txt',
    '../out/file.md',
    join(base, 'out/file.md'),
    'link.md',
    'folder/file.md',
    '.env',
    'more/../../out/file.md',
  ];
  const script = [undefined, './more/fees.md', 'inner.md', ...outside].map(load);
  const response = await succeed(t, { server, script, skills: [join(base, 'one')] });
  assert.match(JSON.stringify(response.requests[0].body), /renewing: For loans that are due/);
  assert.doesNotMatch(JSON.stringify(response.requests[0].body), /fines first/);
  assert.deepEqual(read(response).slice(0, 3), [
    'Look at the fines first.\n\nIts other files: inner.md, more/fees.md',
    '40 cents',
    '40 cents',
  ]);
  assert.doesNotMatch(JSON.stringify(response.requests), /PRIVATE/);
  assert.deepEqual(
    response.metadata.skillLoads.map(({ file, step }) => [file, step]),
    [
      [undefined, 1],
      ['more/fees.md', 2],
      ['inner.md', 3],
    ],
  );
});

test("another file of a skill breaks a ban on it, and does not stand for the skill's own text", async (t) => {
  const skills = [folder(t, { 'SKILL.md': SKILL, 'fees.md': '40 cents' })];
  const response = await succeed(t, { server, script: [load('fees.md'), call('renew')], skills });
  const skill = { skill: 'renewing' };
  for (const rules of [
    { must_call: [skill] },
    { order: [skill, 'renew'] },
    { requires: [{ call: 'renew', after: skill }] },
    { must_not_call: [skill] },
  ])
    assert.equal(state(response, rules), 'broken', JSON.stringify(rules));
});

test('only a pattern with `skill` matches a load', async (t) => {
  const skills = [folder(t, { 'a/SKILL.md': SKILL, 'b/SKILL.md': SKILL.replace('renewing', 'paying') })];
  const [early, late, wrong] = await Promise.all(
    [
      [load(), call('renew')],
      [call('renew'), load()],
      [call('load_skill', { name: 'renew' }), call('renew')],
    ].map((script) => succeed(t, { server, script, skills })),
  );
  const skill = { skill: 'renewing' };
  const cases = [
    [{ first: 'renew', only: ['renew'], max_calls: 1, no_errors: true }, 'held', 'held', 'held'],
    [{ must_call: [skill, 'renew'] }, 'held', 'held', 'broken'],
    [{ must_not_call: [skill] }, 'broken', 'broken', 'held'],
    [{ must_not_call: [{ skill: 'paying' }] }, 'held', 'held', 'held'],
    [{ must_not_call: [{ skill: 'renewin' }] }, 'unproven', 'unproven', 'unproven'],
    [{ first: skill }, 'held', 'broken', 'broken'],
    [{ order: [skill, 'renew'] }, 'held', 'broken', 'broken'],
    [{ requires: [{ call: 'renew', after: skill }] }, 'held', 'broken', 'broken'],
    [{ any_of: [{ must_call: [skill], max_calls: 1 }] }, 'held', 'held', 'broken'],
    [{ turns: { 1: { must_call: [skill], only: ['renew'] } } }, 'held', 'held', 'broken'],
  ];
  for (const [rules, ...wanted] of cases) {
    const states = [early, late, wrong].map((response) => [...new Set(state(response, rules).split(','))].join());
    assert.deepEqual(states, wanted, JSON.stringify(rules));
  }
  assert.deepEqual(check(early, { must_call: [skill, 'renew'] }).metadata.mcpEval.selection, {
    expected: 'renew',
    selected: 'renew',
  });
});

test('a skill that cannot be used is an error with its next step', async (t) => {
  for (const [files, pattern] of [
    [{ 'notes.md': SKILL }, /there is no SKILL.md in/],
    [{ 'SKILL.md': 'Only text.' }, /SKILL.md: it has no front matter/],
    [{ 'SKILL.md': SKILL.replace('renewing', '../up') }, /a `name` of letters/],
    [{ 'a/SKILL.md': SKILL, 'b/SKILL.md': SKILL }, /two skills are named `renewing`/],
  ]) {
    assertBroken(await converse(t, { server, skills: [folder(t, files)] }), 'config', pattern);
  }
  const skills = [folder(t, { 'SKILL.md': SKILL })];
  assertBroken(await throughAgent(t, { server, skills }), 'config', /do not know where .* looks for skills/);
  const codex = { api: 'responses', server, skills, client: agent({}, { preset: 'codex' }) };
  assertBroken(await converse(t, codex), 'config', /only through its shell.*builtinTools/s);
});

test('searches and skills replay, and a change to a skill makes the recording stale', async (t) => {
  const base = folder(t, { 'skill/SKILL.md': SKILL });
  const script = [load(), call('search_tools', { query: 'renew' }), call('renew')];
  const run = (mode) =>
    converse(t, { server, script, toolSearch: true, skills: [join(base, 'skill')], recording: { dir: base, mode } });
  const facts = ({ error, metadata }) => [error, metadata.searches, metadata.skillLoads, metadata.transcript];
  const live = await run('auto');
  writeFileSync(join(base, 'skill/SKILL.md'), `\ufeff${SKILL.replaceAll('\n', '\r\n')}`);
  for (const mode of ['replay', 'offline']) {
    const again = await run(mode);
    assert.deepEqual([facts(again), again.requests], [facts(live), []]);
  }
  writeFileSync(join(base, 'skill/SKILL.md'), SKILL.replace('first', 'last'));
  assertBroken(await run('replay'), 'recording', /the result of load_skill changed/);
});

test('resultView chooses between the text and the data, but not for an error', async (t) => {
  const both = { content: [{ type: 'text', text: 'Renewed.' }], structuredContent: { due: 'May' } };
  const settings = {
    server: stdio({ tools, results: { renew: both, fines: { ...both, isError: true } } }),
    script: [call('renew'), call('fines')],
  };
  for (const [resultView, wanted] of [
    [undefined, 'Renewed.'],
    ['structured', '{"due":"May"}'],
  ]) {
    const { calls, requests } = await succeed(t, { ...settings, resultView });
    assert.deepEqual(
      [calls.map(({ output }) => output), requests[1].body.messages.at(-1).content],
      [[wanted, 'Renewed.'], wanted],
    );
  }
  const { warnings } = await throughAgent(t, {
    server,
    resultView: 'structured',
    toolSearch: true,
    turns: [[{ say: 'Hi' }]],
  });
  assert.deepEqual(warnings, ['setting_ignored']);
});

test("a call to another server's tool never runs, and leaves no rule unproven", async (t) => {
  const log = join(folder(t), 'log');
  const settings = {
    server: stdio({ tools, log }),
    tools: [tool('send_mail')],
    verify: [{ tool: 'fines' }],
    script: [call('send_mail')],
  };
  for (const readOnly of [false, true]) {
    const response = await succeed(t, { ...settings, readOnly });
    assert.deepEqual(
      response.calls.map(({ name, outcome }) => [name, outcome]),
      [['send_mail', 'not_executed']],
    );
    for (const rules of [
      { must_call: ['renew'] },
      { first: 'renew' },
      { no_errors: true },
      { answer: 'Renewed.' },
      { verify: [{ result: 'No fines' }] },
    ]) {
      assert.equal(state(response, rules), 'broken', JSON.stringify(rules));
    }
    assert.equal(state(response, { must_call: ['send_mail'] }), 'held');
  }
  assert.doesNotMatch(linesOf(log).join(), /send_mail/);
});

test('a client works in `cwd`, and what its own tools did there is not taken from a recording', async (t) => {
  const [base, sandbox] = [folder(t), folder(t, { 'note.txt': 'Mine' })];
  const own = { own: { title: 'Write note.txt', kind: 'edit' } };
  const settings = {
    server,
    sandbox,
    client: { cwd: '{{sandbox}}', builtinTools: true },
    turns: [[own, { say: 'Done.' }]],
    verify: [{ tool: 'fines' }],
  };
  const run = (mode) => throughAgent(t, { ...settings, recording: { dir: base, mode } });
  const live = await run('auto');
  assert.deepEqual(
    [live.error, live.told.find(({ method }) => method === 'session/new').params.cwd],
    [undefined, live.metadata.sandbox],
  );
  assertBroken(await run('replay'), 'recording', /cannot repeat the client's own call/);
  const again = await run('auto');
  assert.deepEqual([again.error, again.told.length > 0], [undefined, true]);
  assert.equal(readFileSync(join(sandbox, 'note.txt'), 'utf8'), 'Mine');
  assertBroken(
    await throughAgent(t, { server, client: { cwd: join(base, 'gone') } }),
    'config',
    /`client.cwd`.*is not a folder/,
  );
});
