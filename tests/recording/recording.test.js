import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { library, stdio, tool } from '../support/mcp.js';
import { APIS, call, startModel } from '../support/model.js';
import { assertBroken, evaluate, folder, ours, PROVIDER, project, provider } from '../support/run.js';

const essence = ({ error, metadata }) => [error, metadata.transcript, metadata.usage.model.total];
const files = (path) => readdirSync(path).filter((name) => name.endsWith('.json'));

/** A function that runs one test in a mode, with a key only where that mode may need one. */
async function studio(t, script, api) {
  const model = await startModel(t, script);
  const dir = folder(t);
  const run = (mode, { server, prompt, context, volatile, ...more }) => {
    const apiKey = ['auto', 'record'].includes(mode) ? model.config().apiKey : undefined;
    const config = { ...model.config(api), apiKey, recording: { dir, volatile }, mcp: { server }, ...more };
    return provider(t, config, { MCP_EVAL_RECORDING: mode })(prompt, context);
  };
  return { run, dir, requests: model.requests };
}

for (const api of APIS) {
  test(`${api}: a recording replays with no key, and offline with no server`, async (t) => {
    const script = ({ tools, step, said }) => {
      if (tools.length === 0) return said.at(-1).includes('A form') ? '{"card": "7"}' : 'Thanks ###STOP###';
      return [call('unlock'), call('ask'), call('unlocked')][step] ?? 'Done';
    };
    const { run, requests } = await studio(t, script, api);
    const same = {
      server: stdio({ tools: [tool('unlock'), tool('ask'), tool('count')] }),
      user: { instructions: 'Card 7' },
      verify: [{ tool: 'count' }],
    };
    const live = await run('auto', same);
    const paid = requests.length;
    assert.deepEqual([live.error, live.cached], [undefined, undefined]);
    for (const replayed of [
      await run('auto', same),
      await run('replay', same),
      await run('offline', { ...same, server: { command: 'gone' } }),
    ]) {
      assert.deepEqual(
        [...essence(replayed), replayed.cached, replayed.metadata.verify[0].output],
        [...essence(live), true, '1'],
      );
    }
    assert.equal(requests.length, paid);
  });
}

test('replay names what the model would now read differently, and auto pays only from there', async (t) => {
  const { run, requests } = await studio(t, [call('renew-loan')]);
  const serving = (description, due, more) => ({
    server: stdio({
      tools: [tool('renew-loan', {}, { description })],
      results: { 'renew-loan': { content: [{ type: 'text', text: `{"id":1,"due":"${due}"}` }] } },
    }),
    ...more,
  });
  assertBroken(await run('replay', serving('Renew.', 'May')), 'recording', /has no recording/);
  await run('auto', serving('Renew.', 'May'));
  assertBroken(
    await run('replay', serving('Extend.', 'May')),
    'recording',
    /the description of renew-loan changed:\n-Renew.\n\+Extend./,
  );
  assertBroken(
    await run('replay', serving('Renew.', 'May', { system: 'Be terse.' })),
    'recording',
    /the system prompt .* changed/,
  );
  assertBroken(await run('replay', serving('Renew.', 'May', { temperature: 1 })), 'recording', /settings changed/);
  assertBroken(
    await run('replay', serving('Renew.', 'June')),
    'recording',
    /the result of renew-loan changed:.*- {2}"due": "May"\n\+ {2}"due": "June"/s,
  );
  await run('auto', serving('Renew.', 'June'));
  assert.deepEqual([(await run('replay', serving('Renew.', 'June'))).error, requests.length], [undefined, 3]);
  await run('record', serving('Renew.', 'June'));
  assert.equal(requests.length, 5);
});

test('a recorded call that uses a volatile value or the sandbox gets the live one', async (t) => {
  const { run } = await studio(t, [
    call('create'),
    ({ results, said }) => call('open', { id: JSON.parse(results[0]).id, path: said[0] }),
  ]);
  const fresh = (times) => {
    const id = randomUUID();
    const results = { create: { content: [{ type: 'text', text: JSON.stringify({ id, times }) }] } };
    return {
      id,
      config: {
        server: stdio({ tools: [tool('create'), tool('open')], results }),
        prompt: '{{sandbox}}',
        volatile: ['"id":"([^"]+)"', String.raw`\d\d:\d\d`],
      },
    };
  };
  await run('auto', fresh(['10:00', '10:00']).config);
  const { id, config } = fresh(['11:30', '11:31']);
  const { error, metadata } = await run('replay', config);
  assert.deepEqual([error, metadata.toolCalls[1].input], [undefined, { id, path: metadata.sandbox }]);
  assert.equal((await run('offline', config)).error, undefined);
  assertBroken(await run('replay', { ...config, volatile: [] }), 'recording', /recording.volatile/);
});

test("a replayed call has this run's sandbox, with the slashes that the model wrote", async (t) => {
  const spell = (path) => ['/', '\\', '\\\\', '\\/'].map((slash) => path.replaceAll('/', slash));
  const { run, dir } = await studio(t, [({ said }) => call('open', { paths: spell(said[0]) })]);
  const config = { server: stdio({ tools: [tool('open')] }), prompt: '{{sandbox}}' };
  const { recording } = (await run('auto', config)).metadata;
  assert.doesNotMatch(readFileSync(join(dir, recording), 'utf8'), /mcp-eval-sandboxes/);
  const { error, metadata } = await run('replay', config);
  assert.deepEqual([error, metadata.toolCalls[0].input.paths], [undefined, spell(metadata.sandbox)]);
});

test('an outage does not replace a good recording, and a damaged one is named', async (t) => {
  let isDown = false;
  const { run, dir } = await studio(t, [call('list-loans'), () => (isDown ? { status: 400, body: 'no' } : 'Done')]);
  const path = join(dir, (await run('auto', { server: library })).metadata.recording);
  const good = readFileSync(path, 'utf8');
  isDown = true;
  assertBroken(await run('record', { server: library }), 'api', /400/);
  assert.equal(readFileSync(path, 'utf8'), good);
  for (const [content, pattern] of [
    [good.slice(0, 99), /not valid JSON/],
    [good.replace('"version": 2', '"version": 3'), /format version 3/],
    [good.replace('"reply"', '"rely"'), /is damaged: `steps\[\d+\]`: it is not a whole exchange/],
    [good.replace('"steps"', '"stops"'), /is damaged: `steps` is missing/],
  ]) {
    writeFileSync(path, content);
    assertBroken(await run('auto', { server: library }), 'recording', pattern);
    assert.equal(readFileSync(path, 'utf8'), content);
  }
});

test('writers of one recording at one time leave it whole', async (t) => {
  const { run, dir } = await studio(t, () => randomUUID().repeat(2000));
  await Promise.all(Array.from({ length: 12 }, () => run('record', { server: library })));
  assert.deepEqual([(await run('replay', { server: library })).error, readdirSync(dir).length], [undefined, 2]);
});

test('a recording that someone has open for a moment is still replaced', async (t) => {
  let reply = 'First';
  const { run, dir } = await studio(t, () => reply);
  const config = { server: library };
  const reader = openSync(join(dir, (await run('record', config)).metadata.recording));
  reply = 'Second';
  const recorded = run('record', config);
  setTimeout(() => closeSync(reader), 500);
  assert.deepEqual([(await recorded).error, (await run('offline', config)).output], [undefined, 'Second']);
});

test('under promptfoo, each repeat and the judge are recorded', async (t) => {
  let replies = 0;
  const model = await startModel(t, ({ tools }) =>
    tools.length > 0 ? `Reply ${replies++ % 2}` : '{"reason": "Fine.", "score": 1}',
  );
  const cwd = project(t);
  const config = { ...model.config(), recording: { dir: 'recordings' } };
  const suite = {
    providers: [{ id: PROVIDER, config: { ...config, mcp: { server: library } } }],
    defaultTest: { options: { provider: { id: PROVIDER, config } } },
    tests: [{ vars: { message: 'Hi' }, assert: [ours('taskCompletion'), { type: 'llm-rubric', value: 'Kind' }] }],
  };
  const run = async (mode) =>
    (await evaluate(t, suite, { cwd, args: ['--repeat', '2'], env: { MCP_EVAL_RECORDING: mode } })).rows.map((row) => [
      row.success,
      row.response.output,
    ]);
  const live = await run('auto');
  assert.deepEqual(
    [live.map(([success]) => success), model.requests.length, files(join(cwd, 'recordings')).length],
    [[true, true], 6, 6],
  );
  assert.deepEqual([await run('replay'), model.requests.length], [live, 6]);
});

test('a path with backslashes gets the same verdicts live and on replay', async (t) => {
  const model = await startModel(t, ({ tools, step, said }) => {
    if (tools.length === 0) return '{"reason": "Fine.", "score": 1}';
    return step === 0 ? call('open', { path: `${said[0]}/a.txt`.replaceAll('/', '\\') }) : 'Done';
  });
  const cwd = project(t);
  const config = { ...model.config(), recording: { dir: 'recordings' } };
  const opens = (path) => ours('expect', { must_call: [{ tool: 'open', args: { path } }] });
  const assertions = [opens('{{sandbox}}/a.txt'), opens({ $contains: '{{sandbox}}' }), ours('taskCompletion')];
  const suite = {
    prompts: ['{{sandbox}}'],
    providers: [{ id: PROVIDER, config: { ...config, mcp: { server: stdio({ tools: [tool('open')] }) } } }],
    defaultTest: { options: { provider: { id: PROVIDER, config } } },
    tests: [{ assert: assertions }],
  };
  const isOnePath = process.platform === 'win32';
  for (const mode of ['auto', 'replay']) {
    const { rows } = await evaluate(t, suite, { cwd, env: { MCP_EVAL_RECORDING: mode } });
    const verdicts = rows[0].gradingResult.componentResults.map(({ pass }) => pass);
    assert.deepEqual([verdicts, model.requests.length], [[isOnePath, isOnePath, true], 3], mode);
  }
});

test('a recording in format 1 opens whole', async (t) => {
  const recording = { dir: join(import.meta.dirname, '../fixtures/recording-v1'), mode: 'offline' };
  const { error, metadata } = await provider(t, {
    model: 'ollama:chat:smollm3',
    system: 'Use the tools.',
    mcp: { server: { name: 'library', command: 'gone' }, tools: ['list-loans'] },
    recording,
  })('List the loans on card 2077.');
  assert.deepEqual(
    [error, metadata.toolCalls[0].input, metadata.toolCalls[0].outcome],
    [undefined, { card: '2077' }, 'ok'],
  );
});

test('a run that the server broke is not recorded, so it cannot pass offline', async (t) => {
  const { run } = await studio(t, []);
  const config = { server: stdio({ tools: [tool('crash')] }) };
  assertBroken(await run('auto', { ...config, verify: [{ tool: 'crash' }] }), 'server', /exited with code 3/);
  assertBroken(await run('offline', config), 'recording', /has no recording/);
});
