import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { startHttp, stdio, tool } from '../support/mcp.js';
import { call, KEY, startModel } from '../support/model.js';
import { assertBroken, converse, folder, isRunning, linesOf, provider, succeed, until } from '../support/run.js';

const tools = ['count', 'crash', 'hang', 'dieLater', 'pid', 'env'].map((name) => tool(name));
/** Calls the tool that the user names. */
const obey = [({ said }) => call(said[0])];
const limited = (headers, error = { message: 'Rate limit reached' }) => ({ status: 429, headers, body: { error } });

for (const isolation of ['test', 'shared']) {
  test(`isolation ${isolation}: a crash or a hang is reported, and the next test gets a live server`, async (t) => {
    const model = await startModel(t, obey);
    const run = provider(t, { ...model.config(), isolation, mcp: { server: stdio({ tools }), timeout: 1000 } });
    const crashed = await run('crash');
    assertBroken(
      crashed,
      'server',
      /call to `crash`.*exited with code 3. The end of its stderr:\nfirst line\npanic: shelf collapsed/,
    );
    assert.equal(crashed.metadata.toolCalls[0].outcome, 'server_failed');
    assert.equal((await run('count')).metadata.toolCalls[0].output, '1');
    assertBroken(await run('hang'), 'server', /`hang` within 1000 ms/);
    assert.equal((await run('count')).metadata.toolCalls[0].output, '1');
  });
}

test('tests share state only when told to', async (t) => {
  const model = await startModel(t, obey);
  for (const [isolation, counts] of [
    ['test', '111'],
    ['shared', '123'],
  ]) {
    const run = provider(t, { ...model.config(), isolation, mcp: { server: stdio({ tools }) } });
    const responses = await Promise.all([run('count'), run('count'), run('count')]);
    assert.equal(
      responses
        .map(({ metadata }) => metadata.toolCalls[0].output)
        .sort()
        .join(''),
      counts,
    );
  }
});

test('a server that dies between calls fails the test, though the model answers', async (t) => {
  const afterDeath = ({ results }) =>
    until(() => !isRunning(results[0]), 'the exit').then(() => sleep(500, 'All well'));
  assertBroken(
    await converse(t, { script: [call('pid'), call('dieLater'), afterDeath], server: stdio({ tools }) }),
    'server',
    /exited with code 4/,
  );
});

test('a server that dies at start-up shows its last words', async (t) => {
  const server = { command: process.execPath, args: ['-e', 'console.error("no database"); process.exit(7)'] };
  assertBroken(await converse(t, { server }), 'server', /start-up.*exited with code 7.*\nno database/);
});

test('an HTTP failure during a call breaks the run, and the call is not sent again', async (t) => {
  const failures = {
    'HTTP 500': () => ({ status: 500, body: { jsonrpc: '2.0', id: null, error: { code: -32603, message: 'oops' } } }),
    'HTTP 429': () => ({ status: 429 }),
    'connection broke': (response) => void response.destroy(),
    'without an answer': (response) => void response.writeHead(200, { 'content-type': 'text/event-stream' }).end(),
    'not a JSON-RPC answer': () => ({ body: '<html>' }),
  };
  for (const [words, fail] of Object.entries(failures)) {
    const { url, requests } = await startHttp(
      t,
      { tools },
      ({ json }, response) => json?.method === 'tools/call' && fail(response),
    );
    assertBroken(await converse(t, { script: [call('count')], server: { url } }), 'server', new RegExp(words));
    assert.equal(requests.filter(({ json }) => json?.method === 'tools/call').length, 1);
  }
});

test('rate limits and overloads are waited out at the same step, and the call runs once', async (t) => {
  const log = join(folder(t), 'calls');
  const setbacks = [
    limited({ 'retry-after-ms': '5' }),
    limited({ 'retry-after': '0' }),
    { status: 529, headers: { 'retry-after-ms': '5' } },
    { status: 502 },
  ];
  const { calls, requests } = await succeed(t, {
    script: [call('count'), () => setbacks.shift() ?? 'Done'],
    server: stdio({ tools, log }),
  });
  assert.deepEqual([calls.length, linesOf(log).length, requests.length], [1, 1, 6]);
});

test("one test's rate limit holds back the others on that endpoint", async (t) => {
  const arrivals = [];
  const model = await startModel(t, () =>
    arrivals.push(performance.now()) === 1 ? limited({ 'retry-after': '1' }) : 'Done',
  );
  const first = provider(t, model.config())();
  await until(() => arrivals.length === 1, 'the first request');
  await provider(t, { ...model.config(), mcp: { server: stdio({ tools }) } })();
  await first;
  assert.ok(arrivals.slice(1).every((at) => at - arrivals[0] >= 990));
});

test('an exhausted quota, a bad key and a very long wait fail at once', async (t) => {
  const finals = [
    [
      limited({}, { message: 'You exceeded your current quota', code: 'insufficient_quota' }),
      'api',
      /quota is used up/,
    ],
    [
      { status: 401, body: [{ error: { code: 401, message: 'bad key' } }] },
      'config',
      /HTTP 401: bad key\nCheck the API key/,
    ],
    [limited({ 'retry-after': '3600' }), 'api', /wait of 3600 s/],
  ];
  for (const [reply, fault, pattern] of finals) {
    const response = await converse(t, { script: () => reply });
    assertBroken(response, fault, pattern);
    assert.equal(response.requests.length, 1);
  }
});

test('a model that stays silent is not asked again, since each try is paid for', async (t) => {
  const response = await converse(t, { script: () => new Promise(() => {}), env: { REQUEST_TIMEOUT_MS: '50' } });
  assertBroken(response, 'api', /did not answer within 50 ms\n.*REQUEST_TIMEOUT_MS/);
});

test('an outage ends in an error that keeps the calls so far', async (t) => {
  const response = await converse(t, {
    script: [call('count'), limited({ 'retry-after-ms': '1' })],
    server: stdio({ tools }),
    maxRetries: 2,
  });
  assertBroken(response, 'api', /HTTP 429 after 3 attempts/);
  assert.deepEqual([response.calls.length, response.tokenUsage.total], [1, 15]);
});

test('a server gets its env and no model key, and no secret reaches a trace, error or recording', async (t) => {
  const secrets = {
    OPENAI_API_KEY: 'sk-openai-0123456789',
    MY_MODEL: KEY,
    GITHUB_TOKEN: 'ghp_0123456789abcdef',
    SHELF: 'shelf-0123456789',
  };
  const server = stdio({ tools }, { env: { COLOUR: 'red' }, envEnvar: { SHELF_TOKEN: 'SHELF' } });
  const basePath = folder(t);
  const repeat = ({ results }) => ({
    text: JSON.parse(results[0]).GITHUB_TOKEN,
    ...call('pid', { key: secrets.SHELF }),
  });
  const config = { apiKey: undefined, apiKeyEnvar: 'MY_MODEL', basePath, recording: { dir: '.' } };
  const { requests, ...response } = await converse(t, {
    script: [call('env'), repeat],
    server,
    env: secrets,
    ...config,
  });
  const seen = JSON.parse(requests[1].results[0]);
  assert.deepEqual(
    [seen.COLOUR, seen.SHELF_TOKEN, seen.OPENAI_API_KEY, seen.MY_MODEL],
    ['red', secrets.SHELF, undefined, undefined],
  );
  assert.match(
    (await converse(t, { script: [call('crash')], server, env: secrets })).error,
    /collapsed \[secret:SHELF/,
  );
  const recording = readFileSync(join(basePath, response.metadata.recording), 'utf8');
  for (const secret of Object.values(secrets))
    assert.ok(!(JSON.stringify(response) + recording).includes(secret), secret);
});

test('each test has its own copy of the sandbox, which goes when it ends', async (t) => {
  const basePath = folder(t, { 'fixture/notes/calls': 'first\n' });
  const model = await startModel(t, [call('count'), ({ said }) => linesOf(join(said[0], 'notes/calls')).join()]);
  const run = provider(t, {
    ...model.config(),
    basePath,
    sandbox: 'fixture',
    mcp: { server: stdio({ tools, log: '{{sandbox}}/notes/calls' }) },
  });
  for (const { output, metadata } of await Promise.all([run('{{sandbox}}'), run('{{sandbox}}')])) {
    assert.equal(output, 'first,count {}');
    assert.throws(() => readdirSync(metadata.sandbox), /ENOENT/);
  }
  assert.deepEqual(linesOf(join(basePath, 'fixture/notes/calls')), ['first']);
  assertBroken(await run('Hi', { options: { isolation: 'shared' } }), 'config', /cannot be shared/);
  assertBroken(await run('Hi', { options: { sandbox: 'none' } }), 'config', /cannot make the sandbox from .*none/);
});
