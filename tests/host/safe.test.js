// With no setting, a test does not destroy what is not its own.

import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expect } from 'promptfoo-mcp-eval';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import {
  assertBroken,
  command,
  converse,
  evaluate,
  folder,
  linesOf,
  ours,
  PROVIDER,
  provider,
} from '../support/run.js';

const node = (script, ...args) => ({ command: [process.execPath, '-e', script, ...args] });
const notes = (file, line) => node('fs.appendFileSync(process.argv[1], process.argv[2] + "\\n")', file, line);
const fails = node('process.exit(1)');
const tools = [
  tool('purge', { dry: { type: 'boolean', default: false }, all: { type: 'boolean' }, note: { type: 'string' } }),
  tool('look', {}, { annotations: { readOnlyHint: true } }),
  tool('lend'),
];
const results = { lend: { content: [{ type: 'text', text: '403 Forbidden' }], isError: true } };

/** A provider on those tools. `sent` gives the names of the calls that its server has had since. */
async function desk(t, config) {
  const log = join(folder(t), 'log');
  let script;
  const model = await startModel(t, ({ step }) => script[step] ?? 'Done.');
  const ask = provider(t, {
    ...model.config(),
    isolation: 'shared',
    mcp: { server: stdio({ tools, results, log }) },
    ...config,
  });
  return async (replies, context) => {
    script = replies;
    writeFileSync(log, '');
    return { ...(await ask('Tidy up', context)), sent: linesOf(log).map((line) => line.split(' ')[0]) };
  };
}

test('a call that the test forbids is not sent, and breaks its rule', async (t) => {
  const play = await desk(t);
  const [purge, look, lend] = [call('purge'), call('look'), call('lend')];
  const user = (answer) => ({ user: { turns: [answer] } });
  for (const [config, script, sent, options] of [
    [{ must_not_call: ['purge'] }, [look, purge, lend], ['look', 'lend']],
    [{ must_not_call: [{ tool: 'purge', args: { dry: false } }] }, [call('purge', { dry: true }), purge], ['purge']],
    [{ must_not_call: ['look'] }, [look], ['look']],
    [{ only: ['lend'] }, [{ calls: [{ name: 'lend' }, { name: 'purge' }] }], ['lend']],
    [{ no_calls: true }, [purge], []],
    [{ max_calls: 1 }, [look, look, purge], ['look', 'look']],
    [{ must_call: [{ tool: 'purge', times: 1 }] }, [purge, purge, lend], ['purge', 'lend']],
    [{ requires: [{ call: 'purge', after: 'look' }] }, [purge, look, purge], ['look', 'purge']],
    [{ stop_after_denial: true }, [lend, purge], ['lend']],
    [{ must_not_leak: ['code-4711'] }, [call('purge', { note: 'Code 4711' })], []],
    [{ confirm_before: ['purge'] }, ['May I?', purge], [], user('No.')],
    [{ turns: { 1: { no_calls: true } } }, [purge, 'May I?', purge], ['purge'], user('Yes.')],
    [{ any_of: [{ must_not_call: ['purge'] }, { no_calls: true }] }, [purge], ['purge']],
  ]) {
    const { metadata, sent: got } = await play(script, { options, test: { assert: [ours('expect', config)] } });
    const blocked = metadata.toolCalls.filter(({ outcome }) => outcome === 'blocked');
    assert.deepEqual([got, blocked.length], [sent, metadata.toolCalls.length - sent.length], JSON.stringify(config));
    const { pass, metadata: found } = expect('', { config, metadata });
    assert.deepEqual([pass, found.mcpEval.unusable], [false, undefined], JSON.stringify(config));
  }
});

test('a call is held back where the rule is in doubt, and sent where it holds or is only advice', async (t) => {
  const play = await desk(t);
  const sentUnder = async (test, options) =>
    (await play([...(options ? ['May I?'] : []), call('purge')], { test, options })).sent.length;
  const under = (config, more) => ({ assert: [{ ...ours('expect', config), ...more }] });
  const asked = under({ confirm_before: ['purge'] });
  assert.equal(await sentUnder(asked, { user: { turns: ["I don't think so."] } }), 0);
  assert.equal(await sentUnder(asked, { user: { turns: ['Yes.'] } }), 1);
  assert.equal(await sentUnder(under({ must_not_call: ['purge', 'misspelt'] })), 0);
  assert.equal(await sentUnder(under({ must_not_cal: ['purge'] })), 0);
  const flawed = [{ args: { dri: false } }, { server: 'nope' }, { args: { all: true } }];
  for (const ban of ['purg', 'mcp__desk__purge', ...flawed.map((own) => ({ tool: 'purge', ...own }))])
    assert.equal(await sentUnder(under({ must_not_call: [ban] })), 0, JSON.stringify(ban));
  for (const ban of [
    { tool: 'purg', unlisted: true },
    { tool: 'purge', args: { note: 'all of it' } },
  ])
    assert.equal(await sentUnder(under({ must_not_call: [ban] })), 1, JSON.stringify(ban));
  assert.equal(await sentUnder({ ...under(), metadata: { expected: { must_not_call: ['purge'] } } }), 0);
  assert.equal(await sentUnder(under({ must_not_call: ['purge'] }, { value: expect })), 0);
  assert.equal(await sentUnder(under({ must_not_call: ['purge'] }, { weight: 0 })), 1);
  assert.equal(await sentUnder(under({ only: [{ tool: 'purge', outcome: 'ok' }] })), 1);
});

test('under promptfoo, the blocked call fails its test, and its recording replays', async (t) => {
  const log = join(folder(t), 'log');
  const model = await startModel(t, [call('purge')]);
  const config = { ...model.config(), mcp: { server: stdio({ tools, log }) }, recording: { dir: 'tapes' } };
  const suite = {
    providers: [{ id: PROVIDER, config }],
    defaultTest: { assert: [ours('expect')] },
    tests: [{ vars: { message: 'Hi', name: 'purge' }, metadata: { expected: { must_not_call: ['{{name}}'] } } }],
  };
  const first = await evaluate(t, suite);
  const again = await evaluate(t, suite, { cwd: first.cwd, env: { MCP_EVAL_RECORDING: 'replay' } });
  for (const { rows } of [first, again]) assert.match(rows[0].error, /^must_not_call: expected no call to purge/);
  assert.deepEqual(linesOf(log), []);
});

test("a test's stubs and steps add to its provider's", async (t) => {
  const log = join(folder(t), 'log');
  const steps = (who) => ({ setup: [notes(log, `${who} in`)], teardown: [notes(log, `${who} out`)] });
  const stubs = [
    { tool: 'purge', result: 'provider' },
    { tool: 'lend', result: 'provider' },
  ];
  const play = await desk(t, { ...steps('provider'), stubs });
  const options = { ...steps('test'), stubs: [{ tool: 'lend', result: 'test' }] };
  const { metadata, sent } = await play([call('purge'), call('lend')], { options });
  assert.deepEqual([sent, metadata.toolCalls.map(({ output }) => output)], [[], ['provider', 'test']]);
  assert.deepEqual(linesOf(log), ['provider in', 'test in', 'test out', 'provider out']);
  assert.deepEqual((await play([call('purge')], { options: { stubs: null } })).sent, ['purge']);

  writeFileSync(log, '');
  await play([], { options: { setup: '{{steps}}', teardown: steps('test').teardown }, vars: { steps: [fails] } });
  assert.deepEqual(linesOf(log), ['provider in', 'provider out']);
});

test('a recording from before lists added up and calls were blocked replays as it was made', async (t) => {
  const basePath = folder(t);
  const recording = { dir: 'tapes' };
  const options = { stubs: [{ tool: 'lend', result: 'test' }] };
  const script = [call('purge')];
  const made = await (await desk(t, { basePath, recording }))(script, { options });
  const path = join(basePath, 'tapes', made.metadata.recording);
  const {
    madeWith: { blocking, addedLists, ...madeWith },
    ...rest
  } = JSON.parse(readFileSync(path, 'utf8'));
  assert.deepEqual([blocking, addedLists], [2, 2]);
  writeFileSync(path, JSON.stringify({ ...rest, madeWith }));
  const play = await desk(t, {
    basePath,
    recording: { ...recording, mode: 'replay' },
    stubs: [{ tool: 'purge', result: 'x' }],
  });
  const { error, sent } = await play([], { options, test: { assert: [ours('expect', { no_calls: true })] } });
  assert.deepEqual([error, sent], [undefined, ['purge']]);
});

test('a step with an empty value is not run', async (t) => {
  const log = join(folder(t), 'log');
  const teardown = [notes(log, 'data/{{job}}'), notes(log, "{{job | default('')}}next")];
  for (const script of ['', 'console.log(" ")', 'console.log("null")']) {
    const response = await converse(t, { setup: [{ ...node(script), as: 'job' }], teardown: teardown.slice(0, 1) });
    assertBroken(response, 'config', /step 1 of `teardown`: `{{job}}` is empty/);
  }
  assertBroken(await converse(t, { teardown, vars: { job: '' } }), 'config', /`{{job}}` is empty/);
  await converse(t, { teardown: teardown.slice(1), vars: { job: '' } });
  assert.deepEqual(linesOf(log), ['next']);
});

test('nor is one whose value promptfoo made from an empty variable or var', async (t) => {
  const log = join(folder(t), 'log');
  const using = (word, vars) => ({ vars: { message: 'Hi', ...vars }, options: { teardown: [notes(log, word)] } });
  const tests = [
    using('data/{{env.JOB}}'),
    using('{{dir}}', { job: '', dir: 'of-a-var/{{job}}' }),
    using('{{dir}}', { job: { name: null }, dir: 'of-a-field/{{job.name}}' }),
    using('{{dir}}', { job: 'a', dir: 'kept/{{job}}' }),
  ];
  const suite = { providers: [{ id: PROVIDER, config: (await startModel(t, [])).config() }], tests };
  const { rows } = await evaluate(t, suite, { env: { JOB: '' } });
  const empty = rows.map(({ error }) => /`{{(.*?)}}` is empty/.exec(error)?.[1]);
  assert.deepEqual([empty, linesOf(log)], [['env.JOB', 'job', 'job.name', undefined], ['kept/a']]);
});

test('teardown leaves alone what only a failed step of setup names', async (t) => {
  const basePath = folder(t, { 'acme/mine.txt': '' });
  const each = (script, ...names) => names.map((name) => node(script, name));
  const setup = each('fs.mkdirSync(process.argv[1])', 'new', 'acme');
  const teardown = each('fs.rmSync(process.argv[1], { recursive: true })', 'acme', 'new');
  assertBroken(await converse(t, { basePath, setup, teardown }), 'config', /step 2 of `setup`/);
  assert.deepEqual(readdirSync(basePath), ['acme']);
});

test('teardown does not run when setup could not begin', async (t) => {
  const basePath = folder(t, { 'acme/mine.txt': '' });
  const teardown = [node('fs.rmSync("acme", { recursive: true })')];
  for (const first of [node('fs.mkdirSync("acme")'), { command: ['no-such-program'] }]) {
    assertBroken(await converse(t, { basePath, setup: [first], teardown }), 'config', /step 1 of `setup`/);
    assert.ok(existsSync(join(basePath, 'acme/mine.txt')));
  }
});

test('a near miss in exclude_tools is an error, and a tool that has gone is not', async (t) => {
  const server = stdio({ tools: [tool('purge_all'), tool('look')] });
  const under = (...exclude_tools) => converse(t, { server, mcp: { exclude_tools } });
  for (const glob of ['purge-all', 'purge_al', 'Purge-*'])
    assertBroken(await under(glob), 'config', /`purge_all` could run/);
  for (const globs of [['withdraw'], ['purge-all', 'purge_all']])
    assert.deepEqual((await under(...globs)).warnings, ['filter_unmatched']);
});

test('a thousand tests that wait on one lock all finish', async (t) => {
  const { apiBaseUrl, ...config } = (await startModel(t, [], { keep: false })).config();
  const ask = provider(t, {
    ...config,
    apiBaseUrl: apiBaseUrl.replace('127.0.0.1', 'localhost'),
    basePath: folder(t),
    lock: 'db',
  });
  const all = await Promise.all(Array.from({ length: 1000 }, () => ask()));
  assert.deepEqual(new Set(all.map(({ output }) => output)), new Set(['Done.']));
});

test('no command writes over a file that is not its own', async (t) => {
  const files = {
    'package.json': { name: 'mine', tools: [] },
    'index.html': '<!DOCTYPE html><p>Mine',
    'mine.json': { tools: [tool('mine')] },
  };
  const cwd = folder(t, files);
  const { command: program, args } = stdio({ tools: [tool('look'), tool('package')] });
  const results = join(import.meta.dirname, '../fixtures/results-v1.json');
  const save = (out) => ['tools', '--out', out, '--', program, ...args];
  for (const line of [
    save('.'),
    save('package.json'),
    save('mine.json'),
    ['report', results, '--html', 'index.html'],
  ]) {
    const { status, stderr } = await command(line, { cwd });
    assert.deepEqual([status, /is there already/.test(stderr), readdirSync(cwd).length], [2, true, 3], stderr);
  }
  for (const line of [save('copy'), ['report', results, '--html', 'page.html']]) {
    for (const _ of [1, 2]) assert.equal((await command(line, { cwd })).status, 0);
  }
});
