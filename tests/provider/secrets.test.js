// A secret from any source is in nothing that we write, and in no process that has no need of it.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expect, Provider } from 'promptfoo-mcp-eval';
import { throughAgent } from '../support/clients.js';
import { startHttp, stdio, tool } from '../support/mcp.js';
import { APIS, call, KEY, startModel } from '../support/model.js';
import { assertBroken, command, converse, evaluate, folder, linesOf, ours, PROVIDER, succeed } from '../support/run.js';
import { randomOf } from '../world/plan.js';

const said = (text, isError) => ({ content: [{ type: 'text', text }], isError });
const encoded = encodeURIComponent;

/** Each says where a secret comes from, and in which words a server would hand it back. */
const SOURCES = {
  variable: (secret) => ({ env: { DESK_TOKEN: secret } }),
  'headers in a variable': (secret) => ({ env: { DESK: JSON.stringify({ 'X-Api-Key': secret }) } }),
  'a connection string': (secret) => ({ env: { DB: `Server=db;Password=${secret};Pooling=true` } }),
  'a URL in a variable': (secret) => ({ env: { FEED: `https://example.com/feed?page=1&key=${encoded(secret)}` } }),
  'a login in a URL': (secret) => ({ env: { DB: `postgres://app:${encoded(secret)}@db/desk` } }),
  'a header': (secret) => ({ server: { headers: { Authorization: `Bearer ${secret}` } } }),
  "the server's URL": (secret) => ({ query: `?token=${encoded(secret)}` }),
  'a step': (secret) => ({ setup: [{ tool: 'login', as: 'me' }], login: JSON.stringify({ access_token: secret }) }),
  'a step with no name': (secret) => ({ setup: [{ tool: 'login' }], login: `Your password: ${secret}` }),
  "the model's own call": (secret) => ({ first: [call('login')], login: JSON.stringify({ apiKey: secret }) }),
  must_not_leak: (secret) => ({ rules: { must_not_leak: [secret] } }),
};

const filesIn = (cwd) =>
  readdirSync(cwd, { recursive: true })
    .filter((name) => statSync(join(cwd, name)).isFile())
    .map((name) => [name, name + readFileSync(join(cwd, name), 'utf8')]);

/** Streams come in pieces, so the text between those of a dump is taken out too. */
function assertNone(secrets, outputs) {
  for (const [name, text] of outputs) {
    const pieces = [...text.matchAll(/"(?:content|text|arguments|partial_json)": ?"((?:[^"\\]|\\.)*)"/g)];
    const searched = (text + pieces.map(([, piece]) => piece).join('')).toLowerCase();
    for (const [source, secret] of secrets)
      assert.ok(!searched.includes(secret.slice(0, 8).toLowerCase()), `${source} is in ${name}`);
  }
}

test('a planted secret is in no result, recording, dump, reason, summary or page', async (t) => {
  const cwd = folder(t);
  const [secrets, outputs, rows] = [[], [], []];
  const sources = Object.entries(SOURCES);
  for (let seed = 0; seed < 44; seed++) {
    const { below, pick } = randomOf(seed);
    const run = (length) => Array.from({ length }, () => pick([...'abcdefghjkmnpqrstuvwxyzABCDEFGH'])).join('');
    const secret = `${run(8)}${pick(['-', '+', '/', '_', '='])}${below(900)}${run(4 + below(20))}`;
    const [source, plant] = sources[seed % sources.length];
    const { env, server, query = '', setup, login = '', first = [], rules } = plant(secret);
    const echo = pick([secret, encoded(secret), JSON.stringify(JSON.stringify({ secret }))]);
    const spec = {
      tools: [tool('login'), tool('fetch', { note: { type: 'string' } }, { annotations: { readOnlyHint: true } })],
      results: { login: said(login), fetch: said(`Cannot use ${echo}`, true) },
    };
    // One reply in three breaks off somewhere.
    const tamper = seed % 3 === 0 ? (events) => events.slice(0, 1 + below(events.length - 1)) : undefined;
    const model = await startModel(t, [
      ...first,
      call('fetch', { note: secret }),
      { text: `It is ${secret}.`, tamper },
    ]);
    const { url } = await startHttp(t, spec);
    const settings = { ...model.config(pick(APIS)), stream: true, maxRetries: 0, basePath: cwd, setup, dump: 'dump' };
    const config = { ...settings, recording: { dir: 'tapes' }, mcp: { server: { url: url + query, ...server } } };
    const provider = new Provider({ config, env });
    const testCase = { description: `seed ${seed}`, assert: [ours('expect', { must_not_call: ['fetch'], ...rules })] };
    const logger = { warn: (text) => outputs.push(['a warning', text]) };
    const response = await provider.callApi(`Hi ${seed}`, { test: testCase, logger });
    await provider.cleanup();
    assert.match(JSON.stringify(response.metadata.toolCalls.at(-1)), /\[secret:/, `seed ${seed}: ${response.error}`);
    const gradingResult = expect('', {
      provider,
      providerResponse: response,
      test: testCase,
      config: testCase.assert[0].config,
    });
    secrets.push([`${source} (seed ${seed})`, secret]);
    outputs.push(['the response', JSON.stringify([response, gradingResult])]);
    rows.push({ provider: { id: 'ours' }, success: false, testCase, response, gradingResult });
  }
  const results = join(folder(t), 'results.json');
  writeFileSync(results, JSON.stringify({ results: { results: rows } }));
  for (const line of [
    ['report', '--markdown', '--html', 'page.html'],
    ['report', '--json'],
    ['gate', '--markdown'],
    ['import'],
  ]) {
    const { stdout, stderr } = await command([...line, results], { cwd });
    assert.notEqual(stdout, '', stderr);
    outputs.push([line.join(' '), stdout + stderr]);
  }
  assertNone(secrets, [...outputs, ...filesIn(cwd)]);
});

test("a client's pieces are read as one in its dump", async (t) => {
  const basePath = folder(t);
  const turns = [[...'It is tk-0123456789.'.match(/.{1,3}/g).map((say) => ({ say }))]];
  const { output } = await throughAgent(t, { basePath, dump: 'dump', turns, env: { DESK_TOKEN: 'tk-0123456789' } });
  assert.equal(output, 'It is [secret:DESK_TOKEN].');
  assertNone([['the token', 'tk-0123456789']], filesIn(basePath));
});

test("a step's token differs on every run, and its recording still replays and is still checked", async (t) => {
  const basePath = folder(t);
  const script = 'console.log(JSON.stringify({ access_token: crypto.randomUUID() }))';
  const setup = [{ command: [process.execPath, '-e', script], as: 'me' }];
  const model = await startModel(t, ({ step, said: [token] }) => (step === 0 ? call('fetch', { token }) : 'Done.'));
  const config = {
    must_call: [{ tool: 'fetch', args: { token: '{{me.access_token}}' } }],
    must_not_leak: ['code-4711'],
  };
  for (const mode of ['record', 'replay', 'offline']) {
    const mcp = { server: stdio({ tools: [tool('fetch', { token: { type: 'string' } })] }) };
    const provider = new Provider({
      config: { ...model.config(), basePath, setup, mcp, recording: { dir: 'tapes', mode } },
    });
    const providerResponse = await provider.callApi('{{me.access_token}}', {
      test: { assert: [ours('expect', config)] },
    });
    assert.equal(providerResponse.error, undefined);
    assert.match(expect('', { provider, providerResponse, config }).reason, /^Held/, mode);
  }
  assert.equal(model.requests.length, 2);
  assertNone([['the token', model.requests[0].said[0]]], filesIn(basePath));
});

test("no assertion of promptfoo's passes on a marker, and no report shows what a test forbids", async (t) => {
  const model = await startModel(t, [call('fetch', { note: 'swordfish' }), 'It is tk-0123456789, or swordfish.']);
  const mcp = { server: stdio({ tools: [tool('fetch', { note: { type: 'string' } })] }) };
  const asserts = [
    { type: 'not-contains', value: '{{env.DESK_TOKEN}}' },
    { type: 'not-regex', value: 'tk-\\d+' },
    ours('expect', { must_not_leak: ['{{word}}'], must_not_call: ['fetch'] }),
    { type: 'javascript', value: '!output.includes(process.env.DESK_TOKEN)' },
    { type: 'javascript', value: 'output.includes("secret:")' },
  ];
  const tests = asserts.map((one) => ({ vars: { message: 'Hi', word: one.config ? 'swordfish' : '' }, assert: [one] }));
  const env = { DESK_TOKEN: 'tk-0123456789' };
  const suite = {
    providers: [{ id: PROVIDER, config: { ...model.config(), mcp } }],
    tests: tests.map((one, id) => ({ ...one, metadata: { id: `case-${id}` } })),
  };
  const { rows, cwd } = await evaluate(t, suite, { env });
  assert.deepEqual(
    rows.map(({ success }) => success),
    [false, false, false, false, true],
  );
  const { stdout, stderr } = await command(['report', 'out.json', '--test', 'case-2', '--markdown'], { cwd, env });
  await command(['report', 'out.json', '--html', 'page.html'], { cwd, env });
  assert.match(stdout, /secret:must_not_leak/, stderr);
  assertNone(
    [['the word', 'swordfish']],
    [
      ['the summary', stdout],
      ['the page', readFileSync(join(cwd, 'page.html'), 'utf8')],
    ],
  );
  assertNone(
    [['the token', env.DESK_TOKEN]],
    [['the summary', (await command(['report', 'out.json', '--json'], { cwd, env })).stdout]],
  );
});

test("a server and a step get neither the model's login nor another server's", async (t) => {
  const env = { AWS_ACCESS_KEY_ID: 'id', AWS_SECRET_ACCESS_KEY: 'cloud', OTHER_TOKEN: 'other', PLAIN: 'plain' };
  const names = Object.keys(env);
  const other = { ...(await startHttp(t, { tools: [tool('other')] })), name: 'other' };
  const own = stdio({ tools: [tool('env')] }, { name: 'own' });
  const seenBy = async (server, more) => {
    const servers = [server, { name: 'other', url: other.url, auth: { type: 'bearer', tokenEnvar: 'OTHER_TOKEN' } }];
    const verify = [{ tool: 'env' }, { command: [process.execPath, '-p', 'JSON.stringify(process.env)'] }];
    const { metadata } = await succeed(t, { env, mcp: { servers }, verify, ...more });
    return metadata.verify.map(({ output }) => names.filter((name) => name in JSON.parse(output)));
  };
  const model = 'bedrock:runtime:chat:scripted';
  assert.deepEqual(await seenBy(own, { model, apiKey: KEY }), [['PLAIN'], ['OTHER_TOKEN', 'PLAIN']]);
  const asking = { ...own, envEnvar: { AWS_SECRET_ACCESS_KEY: 'AWS_SECRET_ACCESS_KEY' } };
  assert.deepEqual((await seenBy(asking, { model, apiKey: KEY }))[0], ['AWS_SECRET_ACCESS_KEY', 'PLAIN']);
  assert.deepEqual((await seenBy(own))[0], ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY', 'PLAIN']);
});

test('init writes the name of a variable for each credential, and the suite works with those', async (t) => {
  const cwd = folder(t);
  const { command: program, args } = stdio({ tools: [tool('look')] });
  const env = { API_KEY: 'swordfish', TOKEN: 'tk-9876543210', MCP_SECRET: 'xyz_a1B2c3D4e5F6g7H8i9' };
  const flags = ['--api-key', env.API_KEY, `--token=${env.TOKEN}`, env.MCP_SECRET];
  const { stdout } = await command(['init', '--', program, ...args, ...flags], { cwd });
  assert.match(stdout, /API_KEY, MCP_SECRET, TOKEN/);
  assertNone(Object.entries(env), [['the output', stdout], ...filesIn(cwd)]);
  assert.match((await command(['plan'], { cwd })).stdout, /Set API_KEY/);
  assert.match((await command(['plan'], { cwd, env })).stdout, /No problems/);
});

test("a server does not inherit another column's key, and no error repeats a password that was typed", async (t) => {
  const basePath = folder(t, { 'suite.yaml': 'providers: [{ config: { apiKeyEnvar: LLM_B } }]' });
  const env = { LLM_B: 'b-0123456789', PLAIN: 'b-0123456789 too' };
  const server = stdio({ tools: [tool('env')] });
  const { metadata } = await succeed(t, { basePath, env, server, verify: [{ tool: 'env' }] });
  const { LLM_B, PLAIN } = JSON.parse(metadata.verify[0].output);
  assert.deepEqual([LLM_B, PLAIN], [undefined, '[secret:LLM_B] too']);
  const { stderr } = await command(['tools', 'htp://ann:pw-0123456789@example.test/mcp']);
  assert.match(stderr, /ann:\[secret:/);
});

test('a replay never sends a marker to the server', async (t) => {
  const log = join(folder(t), 'log');
  const server = stdio({ tools: [tool('send', { body: { type: 'string' } })], log });
  const env = { DESK_TOKEN: 'tk-0123456789' };
  const both = { server, basePath: folder(t), script: [call('send', { body: env.DESK_TOKEN })] };
  await succeed(t, { ...both, env, recording: { dir: 'tapes' } });
  const again = await converse(t, { ...both, recording: { dir: 'tapes', mode: 'replay' } });
  assertBroken(again, 'recording', /holds \[secret:DESK_TOKEN\], which has no value/);
  assert.equal(linesOf(log).length, 1);
});

for (const [how, reply] of Object.entries({
  'an HTTP error': (text) => ({ status: 500, body: text }),
  'a redirect': (text) => ({ status: 302, headers: { location: `/login;${encoded(text)}` }, body: '' }),
  'a result': (text, id) => ({ body: { jsonrpc: '2.0', id, result: said(text) } }),
})) {
  test(`a cookie that a server sets is hidden where ${how} repeats it`, async (t) => {
    const cookies = { 'connect.sid': 's:k9Qx7Lm2.Zr4/Tb8+Wc1', lb: 'aZkqPwmRtYbnXcvLdFgh', region: 'us-east-1' };
    const setCookie = Object.entries(cookies).map(([name, value]) => `${name}=${encoded(value)}; Path=/`);
    const { url } = await startHttp(t, { tools: [tool('whoami')] }, ({ json, headers }, response) => {
      response.setHeader('set-cookie', setCookie);
      if (json?.method === 'tools/call') return reply(`${headers.cookie} ${JSON.stringify(cookies)}`, json.id);
    });
    const basePath = folder(t);
    const stores = { dump: 'dumps', recording: { dir: 'tapes' } };
    const { error, metadata } = await converse(t, {
      server: { url },
      basePath,
      script: [call('whoami'), 'Done.'],
      ...stores,
    });
    const outputs = [['the response', JSON.stringify([error, metadata])], ...filesIn(basePath)];
    assertNone(Object.entries({ sid: 'k9Qx7Lm2', lb: cookies.lb }), outputs);
    assert.match(outputs[0][1], /\[secret:cookie\.lb.*us-east-1/);
  });
}

test("a cookie's start, its id without the signature, and a cookie in a result are hidden too", async (t) => {
  const [whole, id, theirs] = ['Pq7Wm2Xz9Lk4Rt6Yb8', 'Hn3Vc5Jd1Fs7Gw9Ke2', 'Bu6Ty4Oi8Ma2Ze5Qr7'];
  const headers = { 'set-cookie': `session=${theirs}; HttpOnly` };
  const text = JSON.stringify({ said: `${whole.slice(0, 12)}... and ${id} at docs.example-corp.com`, headers });
  const { url } = await startHttp(t, { tools: [tool('get')], results: { get: said(text) } }, (_, response) => {
    response.setHeader('set-cookie', [`a=${whole}`, `connect.sid=s%3A${id}.c2ln`, 'site=docs.example-corp.com']);
  });
  const { metadata } = await succeed(t, { server: { url }, script: [call('get'), 'Done.'] });
  assertNone(Object.entries({ whole, id, theirs }), [['the trace', JSON.stringify(metadata)]]);
  assert.match(metadata.toolCalls[0].output, /at docs\.example-corp\.com/);
});
