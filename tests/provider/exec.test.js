// The standalone binary's `exec`, alone and under promptfoo's `exec:`.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { call, KEY, startModel } from '../support/model.js';
import { evaluate, folder, isRunning, linesOf, ROOT, start } from '../support/run.js';

const BIN = join(ROOT, 'target/debug');
const exec = (...args) => start(join(BIN, 'promptfoo-mcp-eval'), ['exec', ...args]).ended;

test('it prints the whole response, for a run that broke too', async (t) => {
  const pids = join(folder(t), 'pids');
  const model = await startModel(t, [({ said }) => call(said[0] === 'crash' ? 'crash' : 'count'), 'Counted.']);
  const server = stdio({ pids, tools: [tool('count'), tool('crash')] });
  const entry = JSON.stringify({ config: { ...model.config(), isolation: 'shared', mcp: { server } } });
  const context = JSON.stringify({ vars: { who: 'a clerk' }, prompt: { config: { system: 'You are {{who}}.' } } });
  for (const prompt of ['Count', '--help', '--']) {
    const { status, stdout } = await exec(prompt, entry, context);
    const { output, metadata, tokenUsage } = JSON.parse(stdout);
    assert.deepEqual([status, output, metadata.toolCalls[0].output, tokenUsage.total], [0, 'Counted.', '1', 30]);
    assert.deepEqual([model.requests.at(-1).said, model.requests.at(-1).system], [[prompt], 'You are a clerk.']);
  }
  const { status, stdout, stderr } = await exec('crash', entry);
  assert.deepEqual([status, JSON.parse(stdout).metadata.fault], [2, 'server']);
  assert.match(stderr, /exited with code 3/);
  assert.deepEqual(linesOf(pids).map(isRunning), [false, false, false, false]);
});

test('it runs on a machine that has no CAs', async (t) => {
  const [model, empty] = [await startModel(t, ['Hello.']), folder(t, { 'none.pem': '' })];
  const env = { SSL_CERT_FILE: join(empty, 'none.pem'), SSL_CERT_DIR: empty, NODE_EXTRA_CA_CERTS: '' };
  const args = ['exec', 'Hi', JSON.stringify({ config: model.config() })];
  const { stdout, stderr } = await start(join(BIN, 'promptfoo-mcp-eval'), args, { env }).ended;
  assert.equal(JSON.parse(stdout).output, 'Hello.', stderr);
});

test('it refuses what is not JSON, and a budget that it cannot keep', async () => {
  assert.match((await exec('Hi', 'model: x')).stderr, /the provider is not a JSON object.*exec --help/s);
  assert.match((await exec('Hi', '{"config": {"budget": {"cost": 1}}}')).stderr, /`budget` covers a whole run/);
});

test('under promptfoo, a broken run is an error, runs once, and does not show the config', async (t) => {
  const log = join(folder(t), 'log');
  const outage = { status: 503, body: { error: { message: 'network timeout: rate limit, HTTP 429' } } };
  const model = await startModel(t, [
    ({ system }) => call('count', { system }),
    ({ system }) => (system === 'down' ? outage : `Counted ${system}.`),
  ]);
  const { apiKey, ...keys } = model.config();
  const mcp = { server: stdio({ log, tools: [tool('count')] }, { env: { NOTE: 'only-in-the-config' } }) };
  const provider = {
    id: 'exec:promptfoo-mcp-eval exec',
    label: 'standalone',
    env: { OPENAI_API_KEY: KEY },
    config: { ...keys, maxRetries: 1, system: '{{state}}', mcp },
    transform: 'JSON.parse(output).output',
  };
  const tests = ['a', 'b', 'down'].map((state) => ({
    vars: { message: 'One prompt for all', state },
    assert: [{ type: 'not-contains', value: 'Sorry' }],
  }));
  const env = { PATH: [BIN, process.env.PATH].join(delimiter) };
  const { rows, cwd } = await evaluate(t, { providers: [provider], tests }, { env, cache: true });
  assert.deepEqual(
    rows.map(({ success, response }) => [success, response?.output]),
    [
      [true, 'Counted a.'],
      [true, 'Counted b.'],
      [false, undefined],
    ],
  );
  assert.match(rows[2].error.replaceAll('\u2060', ''), /HTTP 503.*network timeout.*fault: api.*Tool call: count/s);
  assert.doesNotMatch(rows[2].error, /only-in-the-config/);
  assert.ok(!readFileSync(join(cwd, 'out.json'), 'utf8').includes(apiKey));
  assert.equal(linesOf(log).length, 3);
});
