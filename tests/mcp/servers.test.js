// Results, lists and transports.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { listen } from '../support/http.js';
import { startHttp, startSse, stdio, tool, transports } from '../support/mcp.js';
import { APIS, call, startModel } from '../support/model.js';
import { assertBroken, converse, provider, succeed } from '../support/run.js';

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
const text = (words) => ({ type: 'text', text: words });
const answering = (results, more) =>
  stdio({ tools: Object.keys({ ...results, ...more?.errors }).map((name) => tool(name)), results, ...more });
const callEach = ({ tools }) => ({ calls: tools.map(({ name }) => ({ name })) });
const picture = answering({
  shot: { content: [text('Here'), { type: 'image', mimeType: 'image/png', data: PNG }] },
  other: { content: [text('')] },
});

for (const api of APIS) {
  test(`${api}: an image reaches the model as an image, and never as text`, async (t) => {
    const { requests, metadata } = await succeed(t, { api, script: [callEach], server: picture });
    const form =
      { anthropic: `"data":"${PNG}"`, ollama: `"images":["${PNG}"]` }[api] ?? `url":"data:image/png;base64,${PNG}"`;
    assert.ok(JSON.stringify(requests[1].body).includes(form));
    assert.ok(!JSON.stringify([requests[1].results, requests[1].said, metadata]).includes(PNG));
    assert.equal(requests[1].results[1], '(no content)');
  });
}

test('a model without vision gets a placeholder', async (t) => {
  const blind = ({ body }) =>
    JSON.stringify(body).includes(PNG)
      ? { status: 400, body: { error: { message: 'image input is not supported' } } }
      : 'Fine';
  const { warnings, output } = await succeed(t, { script: [callEach, blind], server: picture });
  assert.deepEqual([warnings, output], [['image_dropped'], 'Fine']);
});

test('every kind of content is shown, once', async (t) => {
  const server = answering({
    structured: { content: [], structuredContent: { result: [] } },
    both: { content: [text('{"a":1}')], structuredContent: { a: 1 } },
    embedded: {
      content: [{ type: 'resource', resource: { uri: 'a://1', mimeType: 'text/plain', blob: btoa('inside') } }],
    },
    link: { content: [{ type: 'resource_link', uri: 'a://2', name: 'Two' }] },
    audio: { content: [{ type: 'audio', mimeType: 'audio/wav', data: 'AAAA' }] },
    halfAnEmoji: { content: [text('cut \ud83d')] },
  });
  assert.deepEqual((await succeed(t, { script: [callEach], server })).requests[1].results, [
    '{"result":[]}',
    '{"a":1}',
    '[resource: a://1]\ninside',
    '[resource link: a://2] Two',
    '[audio/wav, about 3 bytes, which the model cannot be shown]',
    'cut \ufffd',
  ]);
});

for (const [transport, serve] of Object.entries(transports)) {
  test(`${transport}: tool errors go to the model as failed results`, async (t) => {
    const results = { said: { isError: true, content: [text('No shelf')] }, mute: { isError: true } };
    const errors = { refused: { code: -32602, message: 'Bad shelf' } };
    const server = await serve(t, { tools: ['said', 'mute', 'refused'].map((name) => tool(name)), results, errors });
    const { calls, requests } = await succeed(t, { script: [callEach], server });
    assert.ok(calls.every(({ outcome, is_error }) => outcome === 'tool_error' && is_error));
    assert.deepEqual(requests[1].results, [
      'Error: No shelf',
      'Error: (no content)',
      'Error: MCP error -32602: Bad shelf',
    ]);
  });

  test(`${transport}: a tool that a call unlocks is there at the next step`, async (t) => {
    const server = await serve(t, { tools: [tool('unlock')], listChanged: transport.includes('2026') });
    const { calls, metadata } = await succeed(t, { script: [call('unlock'), call('unlocked')], server });
    assert.deepEqual([calls[1].outcome, metadata.catalog.tools], ['ok', ['unlock', 'unlocked']]);
  });

  test(`${transport}: the list is asked for after calls, until a read-only tool has proved quiet and a change would be announced`, async (t) => {
    const tools = ['listings', 'manage'].map((name) => tool(name, {}, { annotations: { readOnlyHint: true } }));
    const server = await serve(t, { tools: [...tools, tool('write')], listChanged: true });
    const eight = (one) => Array(8).fill(one);
    const script = [
      ...eight(call('listings')),
      ...eight(call('manage')),
      call('manage', { add: 'announced', notify: !transport.includes('2026') }),
      call('announced'),
      call('manage', { add: 'unannounced' }),
      call('unannounced'),
      ...Array(6).fill(call('write')),
      call('write', { add: 'written' }),
      call('written'),
    ];
    const { calls } = await succeed(t, { script, server });
    assert.equal(calls[7].output, transport === 'stdio' ? '6' : '8');
    assert.ok(calls.every(({ outcome }) => outcome === 'ok'));
  });

  test(`${transport}: a hang names the tool and the limit`, async (t) => {
    const script = [{ calls: [{ name: 'hang' }, { name: 'count' }] }];
    const response = await converse(t, {
      script,
      server: await serve(t, { tools: [tool('hang'), tool('count')] }),
      mcp: { timeout: 1000 },
    });
    assertBroken(response, 'server', /did not answer the call to `hang` within 1000 ms\nRaise `mcp.timeout`/);
    assert.deepEqual(
      response.calls.map(({ outcome }) => outcome),
      ['timeout', 'not_executed'],
    );
  });

  test(`${transport}: a long result is cut, and a huge message is refused`, async (t) => {
    const server = await serve(t, { tools: [tool('big')] });
    const { calls, requests, warnings } = await succeed(t, {
      script: [call('big', { size: 100_000 }), call('big', { size: 100_001 })],
      server,
    });
    assert.deepEqual(
      [calls[0].output.length, warnings, requests[2].results[1]],
      [100_000, ['result_truncated'], calls[1].output],
    );
    assert.match(calls[1].output, /^x{100000}\n\[truncated: the first 100000 of 100001 characters are shown\]$/);
    assertBroken(
      await converse(t, { script: [call('big', { size: 33 << 20 })], server }),
      'server',
      /over the limit of 32 MiB/,
    );
  });
}

test('every protocol version is spoken', async (t) => {
  for (const version of ['2024-11-05', '2025-03-26', '2025-06-18', '2025-11-25', '2026-07-28']) {
    const { calls } = await succeed(t, { script: [call('meta')], server: stdio({ version, tools: [tool('meta')] }) });
    assert.equal(
      JSON.parse(calls[0].output)['io.modelcontextprotocol/protocolVersion'],
      version.startsWith('2026') ? version : undefined,
    );
  }
  assertBroken(await converse(t, { server: stdio({ version: '1999-01-01' }) }), 'server', /1999-01-01/);
});

test('2026-07-28 over HTTP: calls carry their headers, and a tool with a bad marker is left out', async (t) => {
  const marked = (name, header) => tool(name, { region: { type: 'string', 'x-mcp-header': header } });
  const { url, requests } = await startHttp(t, {
    version: '2026-07-28',
    tools: [marked('good', 'Region'), marked('bad', 'no spaces')],
  });
  const { metadata, warnings } = await succeed(t, { script: [call('good', { region: 'é' })], server: { url } });
  const { headers } = requests.at(-1);
  assert.deepEqual(
    [headers['mcp-method'], headers['mcp-name'], headers['mcp-param-region']],
    ['tools/call', 'good', '=?base64?w6k=?='],
  );
  assert.deepEqual([metadata.catalog.tools, warnings], [['good'], ['item_skipped']]);
});

test('2026-07-28: a task is polled to its end, and endless questions are capped', async (t) => {
  const server = stdio({ version: '2026-07-28', tools: [tool('task'), tool('askForEver')] });
  const response = await converse(t, { script: [call('task'), call('askForEver')], server });
  assert.equal(response.calls[0].output, 'task done');
  assertBroken(response, 'server', /more input over 16 times/);
});

test('all pages are read, whatever the cursors', async (t) => {
  const page = (name, nextCursor) => ({ tools: [tool(name)], nextCursor });
  const listed = async (pages) => {
    const { metadata, warnings } = await succeed(t, { server: stdio({ pages }) });
    return [metadata.catalog.tools, warnings];
  };
  assert.deepEqual(await listed({ first: page('a', ''), '': page('b') }), [['a', 'b'], []]);
  assert.deepEqual(await listed({ first: page('a', ''), '': page('a', '') }), [['a'], ['cursor_repeated']]);
  assert.deepEqual(await listed({ first: page('a', 'p1'), p1: page('b', 'p1') }), [['a', 'b'], ['cursor_repeated']]);
});

test('a forgotten session is opened again, and the refused call runs once', async (t) => {
  const { url, sessions, requests } = await startHttp(t, { tools: [tool('count')] });
  const forget = () => sessions.clear() ?? call('count');
  const { calls, warnings } = await succeed(t, { script: [call('count'), forget], server: { url } });
  assert.deepEqual([calls.map(({ output }) => output), warnings], [['1', '1'], ['session_lost']]);
  assert.deepEqual([requests.filter(({ json }) => json?.method === 'initialize').length, sessions.size], [2, 0]);
});

test('a server that exits on the probe, or ignores it, is started without it from then on', async (t) => {
  const model = await startModel(t, []);
  for (const probe of ['exit', 'silent']) {
    const run = provider(t, {
      ...model.config(),
      mcp: { timeout: 1000, server: stdio({ probe, tools: [tool('a')] }) },
    });
    assert.deepEqual([(await run()).error, (await run()).error], [undefined, undefined]);
  }
  const { url, requests } = await startHttp(t, { tools: [tool('a')] });
  const run = provider(t, { ...model.config(), mcp: { server: { url } } });
  assert.deepEqual([(await run()).error, (await run()).error], [undefined, undefined]);
  assert.equal(requests.filter(({ json }) => json?.method === 'server/discover').length, 1);
});

test('401, 403 and 500 are reported as they are, with no try at HTTP+SSE', async (t) => {
  for (const [status, fault, posts] of [
    [401, 'config', 1],
    [403, 'config', 1],
    [500, 'server', 2],
  ]) {
    const { url, requests } = await startHttp(t, {}, () => ({ status, body: 'nope' }));
    assertBroken(await converse(t, { server: { url } }), fault, new RegExp(`HTTP ${status}.*nope`));
    assert.deepEqual(
      requests.map(({ method }) => method),
      Array(posts).fill('POST'),
    );
  }
});

test('when HTTP+SSE fails too, the first error is the one reported', async (t) => {
  const url = await listen(t, ({ method }) => ({ status: method === 'POST' ? 404 : 500, body: method }));
  assertBroken(await converse(t, { server: { url } }), 'server', /HTTP 404 Not Found: POST\nCheck the path/);
});

test('HTTP+SSE never posts to another origin', async (t) => {
  let visits = 0;
  const elsewhere = await listen(t, () => ({ body: ++visits }));
  assertBroken(await converse(t, { server: await startSse(t, {}, elsewhere) }), 'server', /405/);
  assert.equal(visits, 0);
});

test('noise on stdout is skipped and warned of', async (t) => {
  const server = stdio({ tools: [tool('count')], noise: ['shelf ready', '{"level":"info","id":1}', '[1]', ''] });
  const { calls, warnings } = await succeed(t, { script: [call('count')], server });
  assert.deepEqual([calls[0].output, warnings], ['1', ['stdout_noise']]);
});

test('progress restarts the timeout only when asked to, and never past the total', async (t) => {
  const slow = (mcp) =>
    converse(t, { script: [call('slow')], server: stdio({ tools: [tool('slow')] }), mcp: { timeout: 1000, ...mcp } });
  assert.equal((await slow({ resetTimeoutOnProgress: true })).calls[0].output, 'finished');
  assertBroken(await slow({}), 'server', /within 1000 ms/);
  assertBroken(await slow({ resetTimeoutOnProgress: true, maxTotalTimeout: 1200 }), 'server', /mcp.maxTotalTimeout/);
});

test('noise with no line break does not cost the message after it', async (t) => {
  const { command, args } = stdio({ tools: [tool('a')] });
  const server = { command: 'sh', args: ['-c', 'printf "Loading... "; exec "$@"', 'sh', command, ...args] };
  assert.deepEqual((await succeed(t, { server, mcp: { timeout: 5000 } })).warnings, ['stdout_noise']);
});

test('a forgotten session breaks a test that verifies the state', async (t) => {
  const { url, sessions } = await startHttp(t, { tools: [tool('count')] });
  assertBroken(
    await converse(t, { script: [() => sessions.clear() ?? 'Done'], server: { url }, verify: [{ tool: 'count' }] }),
    'server',
    /forgot its session/,
  );
});

test("a 404 that carries the call's own error is no lost session, so the call is sent once", async (t) => {
  for (const code of [-32602, -32000]) {
    const { url, requests } = await startHttp(t, { tools: [tool('pay')] }, ({ json }) =>
      json?.method === 'tools/call'
        ? { status: 404, body: { jsonrpc: '2.0', id: json.id, error: { code, message: 'No such order' } } }
        : undefined,
    );
    const { calls } = await converse(t, { script: [call('pay')], server: { url } });
    assert.equal(requests.filter(({ json }) => json?.method === 'tools/call').length, 1);
    assert.match(calls[0].output, /No such order/);
  }
});
