import assert from 'node:assert/strict';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, evaluate, folder, PROMPTFOO, PROVIDER, project, provider } from '../support/run.js';

test("it removes what a run did not use, and keeps a judge's recording and other files", async (t) => {
  const [model, judge] = [await startModel(t, [call('count')]), await startModel(t, ['{"pass": true, "score": 1}'])];
  const recording = { dir: 'tapes' };
  const mcp = { server: stdio({ tools: [tool('count')] }) };
  const kept = { vars: { message: 'Kept' }, assert: [{ type: 'llm-rubric', value: 'Fine' }] };
  const failing = { vars: { message: 'Failing' }, assert: [{ type: 'equals', value: 'Never' }] };
  const gone = { vars: { message: 'Gone' }, options: { overlay: { tools: { count: { description: 'Other' } } } } };
  const suite = {
    prompts: ['{{message}}'],
    providers: [{ id: PROVIDER, config: { ...model.config(), mcp, recording } }],
    defaultTest: { options: { provider: { id: PROVIDER, config: { ...judge.config(), recording } } } },
  };
  const { cwd, rows } = await evaluate(t, { ...suite, tests: [kept, failing, gone] });
  writeFileSync(join(cwd, 'tapes/notes.json'), '{}');
  const files = () => readdirSync(join(cwd, 'tapes'), { recursive: true }).map((name) => join('tapes', name));
  const before = files();
  const prune = (tests, ...flags) => {
    writeFileSync(join(cwd, 'promptfooconfig.json'), JSON.stringify({ ...suite, tests }));
    const env = { MCP_EVAL_RECORDING: 'offline', PROMPTFOO_CONFIG_DIR: join(cwd, '.promptfoo') };
    return command(['prune', 'tapes', ...flags, '--', process.execPath, PROMPTFOO, 'eval', ...filter], { cwd, env });
  };
  let filter = ['--filter-first-n', '1'];
  assert.match((await prune([kept, failing], '--delete')).stderr, /nothing was deleted.*test 2 did not run/);
  filter = [];

  const broken = await prune([kept, { vars: { message: 'Unrecorded' } }], '--delete');
  assert.match(broken.stderr, /1 test broke.*has no recording/s);
  const { unused } = JSON.parse((await prune([kept, failing], '--json')).stdout);
  assert.deepEqual([broken.status, files()], [2, before]);
  assert.deepEqual([unused.length, unused[0]], [2, join('tapes', rows[2].response.metadata.recording)]);
  assert.match(unused[1], /catalogs/);

  assert.match((await prune([kept, failing], '--delete')).stdout, /Deleted 2 unused files/);
  assert.deepEqual(
    files(),
    before.filter((name) => !unused.includes(name)),
  );
  const after = await evaluate(t, null, { cwd, env: { MCP_EVAL_RECORDING: 'offline' } });
  assert.deepEqual(
    after.rows.map(({ failureReason }) => failureReason),
    [0, 1],
  );
});

test("it keeps another suite's recordings, and those of further repeats", async (t) => {
  const config = { ...(await startModel(t, [])).config(), recording: { dir: 'tapes' } };
  const suite = (message, dir) => ({
    prompts: ['{{message}}'],
    providers: [{ id: PROVIDER, config: { ...config, recording: { dir } } }],
    tests: [{ vars: { message } }],
  });
  const cwd = project(t, { 'a.json': suite('a', 'tapes'), 'other/b.json': suite('b', '../tapes') });
  const run = async (name, ...repeats) => {
    for (const repeatIndex of repeats)
      await provider(t, { ...config, basePath: cwd })(name, { vars: { message: name }, repeatIndex });
  };
  const script = `import { Provider } from 'promptfoo-mcp-eval';
    await new Provider({ config: ${JSON.stringify(config)} }).callApi('a', { vars: { message: 'a' } });`;
  const prune = () =>
    command(['prune', 'tapes', '--delete', '--', process.execPath, '--input-type=module', '-e', script], { cwd });
  await Promise.all([run('a', 0), run('b', 0)]);
  assert.match((await prune()).stderr, /b\.json: test 1 did not run/);
  await run('a', 1);
  assert.match((await prune()).stderr, /is a repeat of a test that still runs/);
  assert.equal(readdirSync(join(cwd, 'tapes')).filter((name) => name.endsWith('.json')).length, 3);
});

test('it deletes nothing after a command that failed, or that used no recording', async (t) => {
  const cwd = folder(t, { 'tapes/a-0123456789abcdef.json': { version: 1, test: 'a', steps: [] } });
  const prune = async (...args) => (await command(['prune', 'tapes', '--delete', '--', ...args], { cwd })).stderr;
  assert.match(await prune(process.execPath, '-e', 'process.exit(1)'), /did not finish/);
  assert.match(await prune(process.execPath, '-e', ''), /used no recording in tapes/);
  assert.match(await prune('no-such-program'), /cannot start `no-such-program`/);
  assert.equal(readdirSync(join(cwd, 'tapes')).length, 1);
});
