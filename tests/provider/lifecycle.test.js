// promptfoo may end, pause or give up at any time. No process and no sandbox outlives it.

import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { STDIO_SERVER, startHttp, stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import {
  evaluate,
  folder,
  isRunning,
  linesOf,
  PROVIDER,
  project,
  startPromptfoo,
  succeed,
  until,
} from '../support/run.js';

const skip = process.platform === 'win32';

/** A shell wrapper whose child ignores both the end of its input and SIGTERM. */
function stubborn(pids, log) {
  const spec = JSON.stringify({ stubborn: true, pids, log, tools: [tool('count'), tool('hang')] });
  return { command: 'sh', args: ['-c', '"$@"; true', 'wrapper', process.execPath, STDIO_SERVER, spec] };
}

test('at a normal end, as a column, a test provider and a grader', { skip }, async (t) => {
  const pids = join(folder(t), 'pids');
  const model = await startModel(t, [call('count'), '{"pass": true, "score": 1}']);
  const one = (isolation) => ({
    id: PROVIDER,
    config: { ...model.config(), isolation, mcp: { server: stubborn(pids) } },
  });
  const { rows } = await evaluate(t, {
    providers: [one('shared')],
    tests: [
      { vars: { message: 'a' }, assert: [{ type: 'llm-rubric', value: 'Fine', provider: one('shared') }] },
      { vars: { message: 'b' }, provider: one('shared') },
      { vars: { message: 'c' }, provider: one('test') },
    ],
  });
  assert.deepEqual(
    rows.map(({ success }) => success),
    [true, true, true],
  );
  assert.deepEqual(linesOf(pids).map(isRunning), [false, false, false, false]);
});

for (const signal of ['SIGINT', 'SIGTERM', 'SIGKILL']) {
  test(`on ${signal}, with a call in flight`, { skip }, async (t) => {
    const [notes, temporary] = [folder(t), folder(t)];
    const model = await startModel(t, [call('hang')]);
    const config = { ...model.config(), mcp: { server: stubborn(join(notes, 'pids'), join(notes, 'log')) } };
    const suite = {
      prompts: ['{{message}}'],
      providers: [{ id: PROVIDER, config }],
      tests: [{ vars: { message: 'In {{sandbox}}' } }],
    };
    const { child, ended } = startPromptfoo(project(t, { 'promptfooconfig.json': suite }), ['eval'], {
      TMPDIR: temporary,
    });
    const sandboxes = () => readdirSync(temporary).filter((name) => name.startsWith('mcp-eval-'));
    await until(() => linesOf(join(notes, 'log')).length > 0, 'the call');
    assert.equal(sandboxes().length, 1);
    child.kill(signal);
    await ended;
    const isClean = () => !linesOf(join(notes, 'pids')).some(isRunning) && sandboxes().length === 0;
    // Nothing of promptfoo's runs after SIGKILL, so the cleaning comes a moment later.
    if (signal === 'SIGKILL') await until(isClean, 'the watchdog');
    assert.ok(isClean());
  });
}

test('what a server started is stopped, though the server itself left in good order', async (t) => {
  const pids = join(folder(t), 'pids');
  await succeed(t, { script: [call('count')], server: stdio({ helper: true, pids, tools: [tool('count')] }) });
  assert.equal(linesOf(pids).length, 2);
  await until(() => !linesOf(pids).some(isRunning), 'both to stop');
});

test('a server and what it started end when promptfoo is killed', async (t) => {
  const [pids, log] = ['pids', 'log'].map((name) => join(folder(t), name));
  const model = await startModel(t, [call('hang')]);
  const server = stdio({ stubborn: true, helper: true, pids, log, tools: [tool('hang')] });
  const providers = [{ id: PROVIDER, config: { ...model.config(), mcp: { server } } }];
  const { child } = startPromptfoo(project(t, { 'promptfooconfig.json': { prompts: ['Go'], providers } }), ['eval']);
  await until(() => linesOf(log).length > 0, 'the call');
  assert.deepEqual(linesOf(pids).map(isRunning), [true, true]);
  child.kill('SIGKILL');
  await until(() => !linesOf(pids).some(isRunning), 'both to stop');
});

test("promptfoo's scheduler never runs a test twice, and its timeout stops one", async (t) => {
  const notes = folder(t);
  const limit = { status: 429, headers: { 'retry-after-ms': '1' }, body: { error: { message: 'rate limit' } } };
  const model = await startModel(t, [({ said }) => call(said[0]), limit]);
  const server = {
    path: STDIO_SERVER,
    args: [JSON.stringify({ log: join(notes, 'log'), tools: [tool('count'), tool('hang')] })],
  };
  const { rows, status } = await evaluate(t, {
    evaluateOptions: { timeoutMs: 6000, maxConcurrency: 1 },
    providers: [{ id: PROVIDER, config: { ...model.config(), mcp: { server } } }],
    tests: ['hang', 'count'].map((message) => ({ vars: { message } })),
  });
  assert.deepEqual([status, linesOf(join(notes, 'log'))], [100, ['hang {}', 'count {}']]);
  assert.deepEqual([rows[0].success, rows[1].response.metadata.fault], [false, 'api']);
});

test('an answer that came while promptfoo was paused is no timeout of the server', { skip }, async (t) => {
  const model = await startModel(t, [call('count')]);
  const { url } = await startHttp(t, { tools: [tool('count')] }, ({ json }) => {
    if (json?.method !== 'tools/call') return;
    child.kill('SIGSTOP');
    setTimeout(() => child.kill('SIGCONT'), 1500);
  });
  const providers = [{ id: PROVIDER, config: { ...model.config(), mcp: { server: { url }, timeout: 1000 } } }];
  const cwd = project(t, { 'promptfooconfig.json': { prompts: ['Count'], providers } });
  const { child, ended } = startPromptfoo(cwd, ['eval', '--no-cache']);
  const { status, stdout } = await ended;
  assert.equal(status, 0, stdout);
  assert.deepEqual(model.requests[1].results, ['1']);
});

test('a reply that came while promptfoo was paused is no timeout of the model', { skip }, async (t) => {
  const model = await startModel(t, () => {
    child.kill('SIGSTOP');
    setTimeout(() => child.kill('SIGCONT'), 1500);
    return 'Done';
  });
  const providers = [{ id: PROVIDER, config: { ...model.config(), maxRetries: 0, tools: [tool('count')] } }];
  const cwd = project(t, { 'promptfooconfig.json': { prompts: ['Count'], providers } });
  const { child, ended } = startPromptfoo(cwd, ['eval', '--no-cache'], { REQUEST_TIMEOUT_MS: '1000' });
  const { status, stdout } = await ended;
  assert.equal(status, 0, stdout);
});
