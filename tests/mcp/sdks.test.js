// Servers on the official TypeScript and Python SDKs, over all three transports.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { call, startModel } from '../support/model.js';
import { PYTHON, serveOnPort, skip } from '../support/python.js';
import { provider, ROOT, succeed } from '../support/run.js';

const official = (name) => join(ROOT, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

async function serve(t, command, args, path) {
  return path ? { url: (await serveOnPort(t, command, args)) + path } : { command, args: args() };
}

async function userWho(t, fillsIn) {
  const model = await startModel(t, ({ said }) =>
    said.at(-1).includes('A form') ? JSON.stringify(fillsIn) : '###STOP###',
  );
  return { ...model.config(), instructions: 'Answer.' };
}

for (const [mode, path] of [['stdio'], ['streamableHttp', '/mcp'], ['sse', '/sse']]) {
  test(`the everything server, ${mode}`, async (t) => {
    const server = await serve(t, process.execPath, () => [official('everything'), mode], path);
    const script = [
      call('get-sum', { a: 2, b: 3 }),
      call('get-tiny-image'),
      call('get-structured-content', { location: 'Chicago' }),
      call('get-resource-links', { count: 1 }),
      call('trigger-elicitation-request'),
      call('simulate-research-query', { topic: 'tides' }),
      call('get-sum', { a: 'two' }),
    ];
    const { calls, requests } = await succeed(t, {
      api: 'anthropic',
      script,
      server,
      user: await userWho(t, { name: 'Ada' }),
    });
    assert.deepEqual(
      calls.map(({ outcome }) => outcome),
      [...Array(6).fill('ok'), 'tool_error'],
    );
    const expected = [
      /is 5/,
      /\[image: image\/png\]/,
      /temperature/,
      /\[resource link: demo:/,
      /Ada/,
      /Research Report: tides/,
    ];
    for (const [index, pattern] of expected.entries()) assert.match(calls[index].output, pattern);
    assert.match(requests[0].system, /Everything Server/);
  });
}

for (const [mode, path] of [['stdio'], ['streamable-http', '/mcp'], ['sse', '/sse']]) {
  test(`a Python server, ${mode}`, { skip }, async (t) => {
    const server = await serve(t, PYTHON, (...port) => [join(ROOT, 'tests/python/server.py'), mode, ...port], path);
    const script = [call('add', { shelf: { books: 2 }, more: 3 }), call('whose'), call('add', { more: 'x' })];
    // Over HTTP, a test of its own takes a session and so an older version; a shared one takes 2026-07-28.
    for (const isolation of ['test', 'shared']) {
      const { calls } = await succeed(t, { script, server, isolation, user: await userWho(t, { card: '1042' }) });
      assert.deepEqual(
        [JSON.parse(calls[0].output), calls[1].output, calls[2].outcome],
        [{ books: 5 }, 'card 1042', 'tool_error'],
      );
    }
  });
}

test('the memory server keeps its file in each test’s sandbox', async (t) => {
  const create = ({ said }) =>
    call('create_entities', { entities: [{ name: said[0], entityType: 'book', observations: [] }] });
  const server = { path: official('memory'), env: { MEMORY_FILE_PATH: '{{sandbox}}/memory.jsonl' } };
  const run = provider(t, {
    ...(await startModel(t, [create])).config(),
    mcp: { server },
    verify: [{ tool: 'read_graph' }],
  });
  const responses = await Promise.all([run('Emma'), run('Dune')]);
  const names = responses.map(({ metadata }) => JSON.parse(metadata.verify[0].output).entities.map(({ name }) => name));
  assert.deepEqual(names, [['Emma'], ['Dune']]);
});
