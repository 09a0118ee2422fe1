// Replies that come as streams, and `dump`, which shows what went over the wire.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { listen } from '../support/http.js';
import { startHttp, stdio, tool } from '../support/mcp.js';
import { APIS, call, KEY } from '../support/model.js';
import { assertBroken, converse, folder, linesOf, provider, succeed } from '../support/run.js';

const server = stdio({ tools: [tool('find', { title: { type: 'string' } })] });
const withoutTimes = (value) => JSON.parse(JSON.stringify(value, (key, item) => (/Ms$/.test(key) ? 0 : item)));
const filesIn = (dir, ending) =>
  readdirSync(dir)
    .filter((name) => name.endsWith(ending))
    .map((name) => join(dir, name));
const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));

for (const api of APIS) {
  test(`${api}: a stream gives the same trace and the same next request as a whole reply`, async (t) => {
    const calls = [{ name: 'find', args: { title: 'Düne 書' } }, { name: 'find' }];
    const script = [
      { text: 'Looking…', thinking: 'Hm, a title', extra: { reasoning_content: 'Hm, a title' }, calls },
      'It is in.',
    ];
    const whole = await succeed(t, { api, server, script });
    const streamed = await succeed(t, { api, server, script, stream: true });
    assert.deepEqual(
      streamed.requests.map(({ body }) => body.stream),
      [true, true],
    );
    assert.equal(streamed.calls.length, 2);
    assert.deepEqual(withoutTimes(streamed.metadata), withoutTimes(whole.metadata));
    const history = ({ requests: [, { body }] }) => body.messages ?? body.input;
    assert.deepEqual(history(streamed), history(whole));
  });

  test(`${api}: what was recorded from a stream replays without one, and the other way round`, async (t) => {
    for (const stream of [true, false]) {
      const dir = folder(t);
      await succeed(t, { api, server, script: [call('find'), 'Yes'], stream, recording: { dir } });
      const again = await succeed(t, { api, server, stream: !stream, recording: { dir, mode: 'replay' } });
      assert.deepEqual([again.output, again.calls.length, again.requests.length], ['Yes', 1, 0]);
    }
  });

  test(`${api}: a stream that ends early or with an error is asked for again, and no call runs twice`, async (t) => {
    const overloaded =
      api === 'ollama' ? { error: 'out of memory' } : { type: 'error', error: { message: 'Overloaded' } };
    const breaks = [(all) => all.slice(0, -2), (all) => [all[0], overloaded]];
    const script = [() => ({ ...call('find', { title: 'Emma' }), tamper: breaks.shift() }), 'Yes'];
    const { calls, requests } = await succeed(t, { api, server, script, stream: true });
    assert.deepEqual([calls.length, requests.length], [1, 4]);

    const broken = await converse(t, {
      api,
      script: [{ text: 'Half a reply', tamper: (all) => all.slice(0, 2) }],
      stream: true,
      maxRetries: 0,
    });
    assertBroken(broken, 'api', /stream from .* broke: it ended before the reply did/);
  });
}

test('a connection that drops in the middle of a stream is retried, and one that falls silent is not', async (t) => {
  const event = (choice) => `data: ${JSON.stringify({ choices: [choice] })}\n\n`;
  let requests = 0;
  const url = await listen(t, (_, response) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.write(event({ delta: { content: 'Ye' } }), () => {
      if (++requests === 1) response.destroy();
      if (requests === 2) response.end(event({ delta: { content: 's' }, finish_reason: 'stop' }));
    });
  });
  const config = { model: 'openai:chat:m', apiBaseUrl: url, apiKey: KEY, stream: true };
  assert.equal((await provider(t, config)()).output, 'Yes');
  assertBroken(await provider(t, config, { REQUEST_TIMEOUT_MS: '1000' })(), 'api', /did not answer within 1000 ms\n/);
  assert.equal(requests, 3);
});

test('a request that needs a stream gets one', async (t) => {
  const long = await succeed(t, { api: 'anthropic', max_tokens: 64_000, script: ['Yes'] });
  assert.deepEqual([long.output, long.requests[0].body.stream], ['Yes', true]);
  const refusal = { status: 400, body: { error: { message: 'This model only supports stream mode' } } };
  const only = await succeed(t, { script: ({ body }) => (body.stream ? 'Yes' : refusal) });
  assert.equal(only.output, 'Yes');
});

test("a bad call in the middle of a stream is the model's mistake", async (t) => {
  const tamper = (all) => [all[0], { error: 'error parsing tool call: raw=\'{"title": }\', err=invalid' }];
  const response = await converse(t, { api: 'ollama', server, stream: true, script: [{ text: 'Looking', tamper }] });
  assertBroken(response, 'model', /\{"title": \}/);
  assert.equal(response.requests.length, 1);
});

test('dump has each attempt and each message of the server, and no secret', async (t) => {
  const dump = join(folder(t), 'new');
  const { url } = await startHttp(t, {
    tools: [tool('find')],
    results: { find: { content: [{ type: 'text', text: 'Use tok-4471-x' }] } },
  });
  const busy = [{ status: 429, headers: { 'retry-after-ms': '1', 'set-cookie': 'a=private' }, body: 'Slow down' }];
  const { requests } = await succeed(t, {
    server: { url, auth: { type: 'bearer', token: 'tok-4471-x' } },
    script: [() => busy.shift() ?? call('find'), 'Yes'],
    prompt: 'Find Emma',
    dump,
  });

  const exchanges = filesIn(dump, '-model.json').map(readJson);
  assert.deepEqual(
    exchanges.map(({ test: name, response }) => [name, response.status]),
    [429, 200, 200].map((status) => ['Find Emma', status]),
  );
  assert.deepEqual(exchanges[0].request.body, requests[0].body);
  assert.equal(exchanges[0].response.body, 'Slow down');
  assert.equal(exchanges[2].response.body.choices[0].message.content, 'Yes');
  const messages = filesIn(dump, '-server.jsonl').flatMap(linesOf).map(JSON.parse);
  assert.ok(messages.some(({ sent }) => sent?.params?.name === 'find'));
  assert.ok(messages.some(({ received }) => /^Use \[secret:/.test(received?.result?.content?.[0].text)));
  for (const path of filesIn(dump, ''))
    assert.doesNotMatch(readFileSync(path, 'utf8'), new RegExp(`${KEY}|tok-4471-x|private`));
});

test('MCP_EVAL_DUMP turns the dump on, for streams and the simulated user too', async (t) => {
  const dump = folder(t);
  const script = ({ system }) => (system.includes('Be brief') ? '###STOP###' : 'Yes');
  await succeed(t, { server, script, stream: true, user: { instructions: 'Be brief' }, env: { MCP_EVAL_DUMP: dump } });
  assert.equal(readJson(filesIn(dump, '-model.json')[0]).response.events.at(-1), '[DONE]');
  assert.equal(filesIn(dump, '-user.json').length, 1);
  assert.ok(
    filesIn(dump, '-server.jsonl')
      .flatMap(linesOf)
      .some((line) => JSON.parse(line).sent?.method === 'tools/list'),
  );

  const taken = join(folder(t, { file: 'x' }), 'file');
  assertBroken(await converse(t, { dump: taken }), 'config', /`dump`: cannot write/);
});
