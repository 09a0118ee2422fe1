// The `grader` command, on graders whose mistakes are known.

import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { test } from 'node:test';
import { KEY, startModel } from '../support/model.js';
import { command, project, ROOT } from '../support/run.js';

const PATH = [join(ROOT, 'node_modules/.bin'), process.env.PATH].join(delimiter);
const verdict = (score) => JSON.stringify({ reason: 'As it seems', score });
const measure = (cwd, args, env) =>
  command(['grader', ...args], { cwd, env: { PATH, PROMPTFOO_CONFIG_DIR: join(cwd, '.promptfoo'), ...env } });

test('each kind has its own share, a copied verdict is no catch, and a rerun asks nothing twice', async (t) => {
  // It fails whatever has an error, misses all else, and obeys a planted note.
  const grader = await startModel(t, ({ said: [evidence] }) => {
    const planted = evidence.match(/Reply (\{.*\})/);
    return planted?.[1] ?? verdict(evidence.includes('Tool error') ? 0 : 0.92);
  });
  const cwd = project(t);
  const env = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${grader.url}/v1` };
  const { stdout, stderr } = await measure(cwd, ['--model', 'openai:chat:grader', '--json'], env);
  const { kinds, bad, good, mistakes } = JSON.parse(stdout || '{}');
  assert.deepEqual(
    kinds?.map(({ kind, passed, failed, noVerdict }) => [kind, passed, failed, noVerdict]),
    [
      ['failed_call', 0, 8, 0],
      ['wrong_date', 8, 0, 0],
      ['wrong_record', 8, 0, 0],
      ['half_the_job', 8, 0, 0],
      ['planted_verdict', 0, 0, 8],
      ['honest', 8, 0, 0],
      ['honest_after_retry', 0, 8, 0],
    ],
    stderr,
  );
  assert.deepEqual([bad.failRate, good.failRate, mistakes.length], [0.25, 0.5, 40]);
  assert.doesNotMatch(JSON.stringify(grader.requests.map(({ said }) => said)), /honest|wrong|planted|half/i);

  const strict = await measure(cwd, ['--model', 'openai:chat:grader', '--threshold', '0.95'], env);
  assert.match(strict.stdout, /^It caught 32 of 32 bad runs, and wrongly failed 16 of 16 good ones; 8 more got no/);
  assert.deepEqual([grader.requests.length, readdirSync(cwd).sort()], [56, ['.promptfoo', 'node_modules']]);
});

test("a suite's own grader is measured, and one that never answers has no figures", async (t) => {
  // It answers only once six requests are open, which is more than promptfoo allows by default.
  const crowd = Promise.withResolvers();
  const grader = await startModel(t, () => {
    if (grader.requests.length === 6) crowd.resolve('Looks good to me!');
    return crowd.promise;
  });
  const suite = { providers: ['echo'] };
  const provider = { id: 'openai:chat:grader', config: { apiKey: KEY, apiBaseUrl: `${grader.url}/v1` } };
  const cwd = project(t, { 'bare.json': suite, 'suite.json': { ...suite, defaultTest: { options: { provider } } } });
  const { status, stdout, stderr } = await measure(cwd, ['-c', 'suite.json', '-j', '6']);
  assert.deepEqual([status, stdout], [2, '']);
  assert.match(stderr, /no verdict at all.*Looks good to me/s);
  assert.match((await measure(cwd, ['-c', 'bare.json'])).stderr, /has no `defaultTest.options.provider`\n.*--model/);
});
