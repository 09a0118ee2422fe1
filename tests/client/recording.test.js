// A client's test is recorded at the MCP boundary.

import assert from 'node:assert/strict';
import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { throughAgent } from '../support/clients.js';
import { stdio, tool } from '../support/mcp.js';
import { startModel } from '../support/model.js';
import { assertBroken, folder, linesOf, provider, ROOT } from '../support/run.js';

const tools = [tool('find'), tool('close'), tool('ask'), tool('pid'), tool('unlock')];
const replays = ({ told }) => told.length === 0;

test('a replay needs no client, sends the calls to the live server, and gives the same trace', async (t) => {
  const [dir, log] = [folder(t), join(folder(t), 'log')];
  const user = await startModel(t, ({ said }) => {
    if (said.at(-1).includes('A form')) return '{"card": "1042"}';
    return said.at(-1).includes('More?') ? 'Yes.' : '###STOP###';
  });
  const run = (mode) =>
    throughAgent(t, {
      server: stdio({ tools, log, listChanged: true }),
      recording: { dir, mode },
      user: { ...user.config(), instructions: 'Answer.' },
      spec: { forms: true },
      turns: [
        [
          { own: { title: 'ls', kind: 'execute' } },
          { call: 'ask' },
          { refuse: { title: 'server_close' } },
          { say: 'More?' },
        ],
        [{ call: 'unlock' }, { call: 'unlocked' }, { say: 'Done.' }, { end: { usage: { totalTokens: 9 } } }],
      ],
    });
  const facts = ({
    error,
    metadata: { transcript, builtinCalls, elicitations, client, warnings, toolCalls },
    tokenUsage,
  }) => {
    const calls = toolCalls.map(({ outcome, turn, step }) => [outcome, turn, step]);
    return { error, transcript, builtinCalls, elicitations, client, warnings, calls, tokens: tokenUsage.total };
  };
  const live = await run('auto');
  assert.deepEqual([live.error, live.calls.length, replays(live)], [undefined, 4, false]);
  const asked = user.requests.length;
  for (const [mode, sent] of [
    ['replay', 6],
    ['auto', 9],
    ['offline', 9],
  ]) {
    const again = await run(mode);
    assert.deepEqual(facts(again), facts(live));
    assert.deepEqual(
      [replays(again), again.cached, linesOf(log).length, user.requests.length],
      [true, true, sent, asked],
    );
  }
});

test('a replay stops where the catalog or a result has changed, and auto then runs the client', async (t) => {
  const [dir, log] = [folder(t), join(folder(t), 'log')];
  const turns = [[{ call: 'find' }, { call: 'close' }, { say: 'Closed.' }]];
  const found = (n) => ({ find: { content: [{ type: 'text', text: 'Found.' }], structuredContent: { n } } });
  const run = (mode, spec) =>
    throughAgent(t, { server: stdio({ tools, log, results: found(1), ...spec }), recording: { dir, mode }, turns });
  await run('record');
  for (const [spec, pattern, sent] of [
    [{ tools: [tool('find', {}, { description: 'New.' }), ...tools.slice(1)] }, /description of find changed/, []],
    [{ instructions: 'New.' }, /instructions changed/, []],
    [{ results: found(2) }, /result of find changed/, ['find {}']],
  ]) {
    const before = linesOf(log).length;
    assertBroken(await run('replay', spec), 'recording', pattern);
    assert.deepEqual(linesOf(log).slice(before), sent);
  }
  const renewed = await run('auto', { instructions: 'New.' });
  assert.deepEqual([renewed.error, replays(renewed), renewed.calls.length], [undefined, false, 2]);
  assert.equal((await run('replay', { instructions: 'New.' })).error, undefined);
});

test("a replay's calls get this run's volatile values, and a broken run is not kept", async (t) => {
  const dir = folder(t);
  const run = (mode, last = { say: 'Done.' }) =>
    throughAgent(t, {
      server: stdio({ tools }),
      recording: { dir, mode, volatile: ['\\d{3,}'] },
      turns: [[{ call: 'pid' }, { call: 'close', args: { pid: '$last' } }, last]],
    });
  assertBroken(await run('auto', { crash: true }), 'client', /exited/);
  assert.deepEqual(readdirSync(dir), []);
  const [first, second] = [await run('auto'), await run('replay')];
  assert.notEqual(first.calls[0].output, second.calls[0].output);
  assert.equal(second.calls[1].input.pid, second.calls[0].output);
});

test('a stored recording of a real client replays with no program and no key', async (t) => {
  const basePath = folder(t);
  cpSync(join(ROOT, 'tests/fixtures/recording-v1-client'), join(basePath, 'recordings'), { recursive: true });
  const config = {
    client: 'opencode',
    model: 'ollama:chat:granite3.3',
    mcp: { server: { name: 'library', command: join(ROOT, 'target/debug/library-server') }, tools: ['list-loans'] },
    recording: { dir: 'recordings', mode: 'replay' },
    basePath,
  };
  const { error, metadata } = await provider(t, config, { PATH: basePath })('What is on loan to card 1042?');
  assert.deepEqual([error, metadata.client], [undefined, { name: 'opencode', version: '1.19.5' }]);
  assert.match(metadata.transcript, /list-loans \{"card":"1042"\}.*Assistant: .*Dune/s);
});

test("a recording is stale when the client's arguments or environment change", async (t) => {
  const dir = folder(t);
  const run = (mode, more) =>
    throughAgent(t, { server: stdio({ tools }), recording: { dir, mode }, turns: [[{ say: 'Hi' }]], ...more });
  await run('record');
  assert.equal((await run('replay')).error, undefined);
  for (const more of [{ spec: { forms: true } }, { client: { env: { MODE: 'plan' } } }])
    assertBroken(await run('replay', more), 'recording', /settings changed/);
});
