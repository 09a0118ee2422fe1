// Servers that are started ahead of their tests.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { folder, isRunning, linesOf, provider, until } from '../support/run.js';

/** Each test counts on its server, and then asks for the server's process id. */
async function workshop(t, locked) {
  const notes = folder(t);
  const model = await startModel(t, [call('count'), call('pid')]);
  const [pids, lock] = [join(notes, 'pids'), locked && join(notes, 'lock')];
  const server = stdio({ pids, lock, locked, tools: [tool('count'), tool('pid')] });
  function column() {
    const ask = provider(t, { ...model.config(), mcp: { server, prestart: true } });
    async function run(options) {
      const { error, metadata } = await ask('Go', { options });
      assert.deepEqual([error, metadata.toolCalls[0]?.output], [undefined, '1']);
      return metadata.toolCalls[1].output;
    }
    return Object.assign(run, { cleanup: ask.cleanup });
  }
  const started = () => linesOf(pids);
  return { column, started, idle: () => started().filter(isRunning) };
}

test('no server is started ahead unless the suite asks for it', async (t) => {
  const { column, started } = await workshop(t);
  const run = column();
  for (let round = 0; round < 3; round++) await run({ mcp: { prestart: null } });
  assert.equal(started().length, 3);
});

test('a test gets an unused server that was already running, and none is left at the end', async (t) => {
  const { column, started, idle } = await workshop(t);
  const run = column();
  await run();
  assert.equal(started().length, 1);
  await run();
  const [spare] = idle();
  assert.equal(await run(), spare);

  await until(() => idle().length === 1, 'the next spare');
  const pids = await Promise.all(Array.from({ length: 8 }, () => run()));
  assert.equal(new Set(pids).size, 8);
  await run.cleanup();
  await until(() => idle().length === 0, 'the spares to stop');
});

test('a spare that died while it waited is not held against the test', async (t) => {
  const { column, idle } = await workshop(t);
  const run = column();
  await run();
  await run();
  const [spare] = idle();
  process.kill(Number(spare), 'SIGKILL');
  await until(() => !isRunning(spare), 'its end');
  // Nothing shows when the addon has seen the closed pipe.
  await sleep(1000);
  assert.notEqual(await run(), spare);
});

test('other settings, `setup` and `prestart: false` get a server of their own, with none beside it', async (t) => {
  const { column, idle } = await workshop(t);
  const run = column();
  for (const options of [
    { mcp: { server: { env: { ROLE: 'clerk' } } } },
    { setup: [{ tool: 'pid' }] },
    { mcp: { prestart: false } },
  ]) {
    await run();
    await run();
    await until(() => idle().length === 1, 'a spare');
    const [spare] = idle();
    assert.notEqual(await run(options), spare);
    await until(() => idle().length === 0, 'the spare to stop');
  }
});

for (const locked of ['exit', 'wait']) {
  test(`a server that would ${locked} beside another still serves two providers in turn`, async (t) => {
    const { column, idle } = await workshop(t, locked);
    const columns = [column(), column()];
    for (let round = 0; round < 4; round++) {
      for (const run of columns) await run();
      await until(() => idle().length === 0, 'every server to stop');
    }
  });
}
