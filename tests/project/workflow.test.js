// The example workflow's own commands, run as GitHub would run them; and the release's platforms.

import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { parseTriple } from '@napi-rs/cli';
import { parse } from 'yaml';
import { PREBUILT } from '../../npm/addon.js';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { evaluate, folder, ours, PROMPTFOO, PROVIDER, project, ROOT, start } from '../support/run.js';

const read = (name) => parse(readFileSync(join(ROOT, name), 'utf8'));

test('the example workflow', { skip: process.platform === 'win32' }, async (t) => {
  const { env, jobs } = read('examples/github-workflow.yml');
  const model = await startModel(t, [call('count')]);
  const cwd = project(t, { 'package.json': {} });
  mkdirSync(join(cwd, 'node_modules/.bin'));
  symlinkSync(PROMPTFOO, join(cwd, 'node_modules/.bin/promptfoo'));
  symlinkSync(join(ROOT, 'npm/cli.js'), join(cwd, 'node_modules/.bin/promptfoo-mcp-eval'));
  function describeAs(description) {
    const mcp = { server: stdio({ tools: [tool('count', {}, { description })] }) };
    const suite = {
      prompts: ['{{message}}'],
      providers: [{ id: PROVIDER, config: { ...model.config(), mcp, recording: { dir: 'recordings' } } }],
      tests: [1, 2, 3, 4].map((n) => ({ vars: { message: `No. ${n}` }, assert: [ours('expect', { first: 'count' })] })),
    };
    writeFileSync(join(cwd, 'promptfooconfig.yaml'), JSON.stringify(suite));
  }
  async function run(job, more) {
    const summary = join(cwd, 'summary.md');
    writeFileSync(summary, '');
    const script = job.steps.flatMap((step) => (step.run && step.run !== 'npm ci' ? step.run : [])).join('\n');
    const all = { ...env, ...job.env, ...more, GITHUB_STEP_SUMMARY: summary, PROMPTFOO_CONFIG_DIR: cwd };
    const { status, stderr } = await start('bash', ['-eo', 'pipefail', '-c', script], { cwd, env: all }).ended;
    return `${readFileSync(summary, 'utf8')}${stderr}status ${status}`;
  }
  describeAs('Counts the visitors.');
  await evaluate(t, null, { cwd });
  const asked = () => model.requests.splice(0).flatMap(({ step, said }) => (step === 0 ? said : []));
  const everyTest = asked().sort();

  await t.test('the live shares run each test once', async () => {
    for (const SHARE of ['0', '1', '2']) assert.match(await run(jobs.live, { SHARE, SHARES: '3' }), /status 0$/);
    assert.deepEqual([asked().sort(), everyTest.length], [everyTest, 4]);
    assert.match(await run(jobs.verdict), /This may ship.*status 0$/s);
  });

  await t.test('a pull request passes with no model, and fails when it changes what the model reads', async () => {
    assert.match(await run(jobs.replay), /This may ship.*status 0$/s);
    describeAs('Counts the books.');
    const summary = await run(jobs.replay);
    assert.match(summary, /4 lost runs.*the description of count changed.*may not ship.*status 1$/s);
    assert.equal(summary.match(/Counts the visitors/g).length, 1, summary);
    const page = readFileSync(join(cwd, jobs.replay.steps.at(-1).with.path), 'utf8');
    assert.match(page, /4 of 4 runs were lost/);
    assert.deepEqual(asked(), []);
  });
});

test('the release builds the platforms that the package names, and another gets a clear message', async () => {
  const { targets } = read('package.json').napi;
  const built = read('.github/workflows/release.yml').jobs.build.strategy.matrix.include.map(({ target }) => target);
  assert.deepEqual(built, targets);
  assert.deepEqual(targets.map((target) => parseTriple(target).platformArchABI).sort(), PREBUILT.toSorted());

  const elsewhere = 'data:text/javascript,Object.defineProperty(process, "platform", { value: "aix" })';
  const { status, stderr } = await start(process.execPath, ['--import', elsewhere, join(ROOT, 'npm/cli.js')]).ended;
  assert.match(stderr, /no addon that loads on aix-\w+\. Prebuilt addons are for linux-x64-gnu.*with Rust/s);
  assert.equal(status, 2);
});

test('a checkout on Windows has the same prompts', { skip: !existsSync(join(ROOT, '.git')) }, async (t) => {
  const copy = folder(t);
  const args = ['-c', 'core.autocrlf=true', 'checkout-index', `--prefix=${copy}/`, 'prompts/user.txt'];
  const { status, stderr } = await start('git', args, { cwd: ROOT }).ended;
  assert.equal(status, 0, stderr);
  assert.match(readFileSync(join(copy, 'prompts/user.txt'), 'utf8'), /^[^\r]+\n$/);
});
