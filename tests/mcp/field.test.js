// Gateways, slow starts, and servers that need their setup.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { listen } from '../support/http.js';
import { stdio, tool } from '../support/mcp.js';
import { session } from '../support/mcp-session.js';
import { call, startModel } from '../support/model.js';
import { command, folder, linesOf, PROVIDER, provider, succeed } from '../support/run.js';

test('a gateway that sends every answer to every session mixes no tests up', async (t) => {
  const streams = [];
  const handle = session({ version: '2024-11-05', tools: [tool('echo', { word: { type: 'string' } })] });
  const held = [];
  const url = await listen(t, async ({ method, path, json }, response) => {
    if (method === 'GET') {
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write('event: endpoint\ndata: /messages\n\n');
      return void streams.push(response);
    }
    if (path !== '/messages') return { status: 405 };
    const answer = await handle(json);
    const isCall = json.method === 'tools/call';
    if (isCall) held.push(answer);
    for (const one of isCall ? held.filter(() => held.length === 4) : [answer].filter(Boolean))
      for (const stream of streams) stream.write(`data: ${JSON.stringify(one)}\n\n`);
    return { status: 202 };
  });
  const model = await startModel(t, ({ step, said: [word] }) => (step === 0 ? call('echo', { word }) : 'Done.'));
  const ask = provider(t, { ...model.config(), mcp: { server: { url } } });
  const words = ['a', 'b', 'c', 'd'];
  const all = await Promise.all(words.map((word) => ask(word)));
  assert.deepEqual(
    all.map(({ metadata }) => JSON.parse(metadata.toolCalls[0].output).got.word),
    words,
  );
  assert.deepEqual(
    all.flatMap(({ metadata }) => metadata.warnings),
    [],
  );
});

test('a server that starts slowly is started once', async (t) => {
  const startsOf = async (spec, mcp) => {
    const pids = join(folder(t), 'pids');
    await succeed(t, { server: stdio({ tools: [tool('look')], pids, ...spec }), mcp });
    return linesOf(pids).length;
  };
  const version = '2026-07-28';
  const starts = [startsOf({ version, delay: 10_500 }), startsOf({ version, delay: 5500 }, { timeout: 5000 })];
  starts.push(startsOf({ delay: 5500 }, { timeout: 5000 }), startsOf({ probe: 'silent' }, { timeout: 5000 }));
  assert.deepEqual(await Promise.all(starts), [1, 1, 1, 1]);
});

test('plan and lint say that they skipped the setup that a server needs, and can run it', async (t) => {
  const log = join(folder(t), 'log');
  const { command: program, args } = stdio({ tools: [tool('look')] });
  const step = (script, ...more) => [{ command: [program, '-e', script, ...more] }];
  const config = {
    model: 'ollama:a',
    mcp: { server: { command: program, args: ['{{sandbox}}/server.mjs', args[1]] } },
    setup: step(
      'fs.writeFileSync(process.argv[1], "import " + JSON.stringify(url.pathToFileURL(process.argv[2])))',
      '{{sandbox}}/server.mjs',
      args[0],
    ),
    teardown: step('fs.appendFileSync(process.argv[1], "out\\n")', log),
  };
  const cwd = folder(t, { 'a.json': { providers: [{ id: PROVIDER, config }], tests: [{}, { vars: { a: 1 } }] } });
  const run = (...line) => command([...line, '-c', 'a.json'], { cwd });
  const [planned, linted] = [await run('plan'), await run('lint')];
  assert.deepEqual([planned.status, linted.status, linesOf(log)], [0, 2, []]);
  for (const text of [planned.stdout, linted.stderr]) assert.match(text, /were skipped.*pass --setup/);
  assert.doesNotMatch((await run('plan', '--setup')).stdout, /skipped|Problem/);
  assert.match((await run('lint', '--setup')).stdout, /look/);
  assert.deepEqual(linesOf(log), ['out', 'out']);
});

test('any change to what a server lists is drift', async (t) => {
  const cwd = folder(t);
  const run = (spec, ...line) => {
    const { command: program, args } = stdio({ tools: [tool('look')], instructions: 'Look first.', ...spec });
    return command(['tools', ...line, '--', program, ...args], { cwd });
  };
  for (const out of ['copy', 'copy.json']) {
    await run({}, '--out', out);
    for (const [spec, pattern] of [
      [{}, /No drift/],
      [{ instructions: 'Purge first.' }, /the server's instructions changed/],
      [{ tools: [tool('look', {}, { annotations: { readOnlyHint: true } })] }, /annotations of look changed/],
      [{ tools: [tool('look', {}, { _meta: { ui: { visibility: ['app'] } } })] }, /meta of look changed/],
    ])
      assert.match((await run(spec, '--check', out)).stdout, pattern);
  }
});
