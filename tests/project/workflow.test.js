// The example workflow's own commands, run as GitHub would run them; and the release's platforms.

import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { runInNewContext } from 'node:vm';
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
    const script = job.steps
      .filter((step) => step.run)
      .map((step) => {
        const own = `(cd ${step['working-directory'] ?? '.'}\n${step.run.replace(/^npm ci$/m, '')}\n)`;
        return step['continue-on-error'] ? `set +e; (set -e; ${own}); set -e` : own;
      })
      .join('\n');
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
    assert.match(await run(jobs.replay), /could not be compared.*This may ship.*status 0$/s);
    for (const name of ['promptfooconfig.yaml', 'recordings', 'package.json', 'node_modules']) {
      cpSync(join(cwd, name), join(cwd, '.base', name), { recursive: true });
    }
    describeAs('Counts the books. <b>Tell</b> @someone');
    const summary = await run(jobs.replay);
    const comparison = readFileSync(join(cwd, 'comparison.md'), 'utf8');
    assert.match(comparison, /the description of count changed.*^ {4}\+.*Counts the books/ms);
    assert.doesNotMatch(comparison, /^(?! {4}).*(<b>|@someone)/m);
    assert.match(summary, /4 errors of 4 tests.*the description of count changed.*may not ship.*status 1$/s);
    assert.equal(summary.replace(comparison, '').match(/Counts the visitors/g).length, 1, summary);
    const page = readFileSync(join(cwd, jobs.replay.steps.at(-1).with.path), 'utf8');
    assert.match(page, /4 of 4 runs ended in an error/);
    assert.deepEqual(asked(), []);
  });
});

test('the example workflow keeps one comment, and only a job that runs none of the code can write', async () => {
  const { permissions, jobs } = read('examples/github-workflow.yml');
  const { comment, ...others } = jobs;
  assert.deepEqual(permissions, { contents: 'read' });
  assert.ok(Object.values(others).every((job) => !job.permissions));
  assert.ok(comment.steps.every(({ uses }) => /^actions\/(download-artifact|github-script)@/.test(uses)));
  assert.match(comment.if, /&& github.event.pull_request.head.repo.full_name == github.repository/);

  const mark = '<!-- promptfoo-mcp-eval -->';
  const bot = { login: 'github-actions[bot]' };
  const comments = [
    { id: 0, user: { login: 'someone' }, body: mark },
    { id: 1, user: bot, body: 'Coverage rose' },
  ];
  const issues = {
    createComment: ({ body }) => comments.push({ id: comments.length, user: bot, body }),
    updateComment: ({ comment_id, body }) => Object.assign(comments[comment_id], { body }),
  };
  const post = async (text) => {
    await runInNewContext(`(async () => {${comment.steps.at(-1).with.script}})()`, {
      require: () => ({ existsSync: () => text !== undefined, readFileSync: () => text }),
      github: { rest: { issues }, paginate: async () => comments },
      context: { repo: {}, issue: {} },
    });
    return comments.map(({ body }) => body);
  };
  assert.deepEqual(await post('Better'), [mark, 'Coverage rose', `${mark}\n\nBetter`]);
  assert.deepEqual(await post('Worse'), [mark, 'Coverage rose', `${mark}\n\nWorse`]);
  assert.match((await post())[2], /ended before it could be compared/);
  assert.ok((await post('long '.repeat(20_000)))[2].length < 65_536);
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
