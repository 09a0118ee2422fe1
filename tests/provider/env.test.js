// Each test reads the environment as it is when that test starts.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { assertBroken, provider } from '../support/run.js';

/** A config whose answer is the server's whole environment. */
async function reporting(t) {
  const model = await startModel(t, ({ results }) => results[0] ?? call('env'));
  return { ...model.config(), isolation: 'shared', mcp: { server: stdio({ tools: [tool('env')] }) } };
}

test('a variable that changes between two tests reaches the server, and is hidden if it is a secret', async (t) => {
  const ask = provider(t, await reporting(t));
  t.after(() => delete process.env.SHELF_TOKEN);
  assert.equal(JSON.parse((await ask()).output).SHELF_TOKEN, undefined);
  process.env.SHELF_TOKEN = 'shelf-0123456789';
  const seen = JSON.parse((await ask()).output);
  assert.match(seen.SHELF_TOKEN, /^\[secret:SHELF_TOKEN/);
  assert.equal(seen.MCP_EVAL_PROBE, undefined);
});

test("the suite's `env` is laid over the process's, and over a copy such as Jest makes", async (t) => {
  const real = Object.assign(process.env, { KEPT: 'real', CHANGED: 'real', UNSET: 'real' });
  t.after(() => Object.assign(process, { env: real }));
  const ask = provider(t, await reporting(t), { CHANGED: 'suite', UNSET: null });
  for (const env of [real, { ...real, KEPT: 'copy' }, real]) {
    process.env = env;
    const { KEPT, CHANGED, UNSET } = JSON.parse((await ask()).output);
    assert.deepEqual([KEPT, CHANGED, UNSET], [env.KEPT, 'suite', undefined]);
  }
});

test("a list or a map in the suite's `env` is refused", async (t) => {
  for (const COLOUR of [['red'], { red: null }]) {
    assertBroken(await provider(t, await reporting(t), { COLOUR })(), 'config', /env\.COLOUR.*expected text/);
  }
});

test('on Windows, names that differ in case are one variable', { skip: process.platform !== 'win32' }, async (t) => {
  const config = await reporting(t);
  config.mcp.server.env = { cOLOUR: 'server' };
  const ask = provider(t, config, { Colour: 'suite', Openai_Api_Key: 'sk-openai-0123456789' });
  const seen = Object.entries(JSON.parse((await ask()).output));
  assert.deepEqual(
    seen.filter(([name]) => /colour|openai/i.test(name)),
    [['cOLOUR', 'server']],
  );
});

test("a worker's tests have the worker's environment", async (t) => {
  const source = `
    import { parentPort, workerData } from 'node:worker_threads';
    import { Provider } from '${import.meta.resolve('promptfoo-mcp-eval')}';
    const provider = new Provider({ config: workerData });
    const { output } = await provider.callApi('Hello');
    await provider.cleanup();
    parentPort.postMessage(output);`;
  const options = { workerData: await reporting(t), env: { COLOUR: 'red' } };
  const worker = new Worker(new URL(`data:text/javascript,${encodeURIComponent(source)}`), options);
  const [[output]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
  const seen = JSON.parse(output);
  assert.deepEqual([seen.COLOUR, seen.PROMPTFOO_DISABLE_TELEMETRY], ['red', undefined]);
  // Windows adds variables of its own.
  if (process.platform !== 'win32') assert.deepEqual(seen, { COLOUR: 'red' });
});
