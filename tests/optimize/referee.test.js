import assert from 'node:assert/strict';
import { appendFileSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { call } from '../support/model.js';
import { foundIn, GOOD, LOCAL, late, numbersIn, workshop } from '../support/optimize.js';

const understands = (request, words) => (words === GOOD && late(request) ? call('get_notice') : undefined);
const describing = (description) => ({ tools: { get_notice: { description } } });

test("an edit to the server's code is tried and proven, and nothing shows a held-out test before", async (t) => {
  const { start, tryIt, finish, read, server, cwd, model } = await workshop(t, understands);
  assert.match((await tryIt()).error, /nothing was started in optimized\nRun `optimize start/);
  const started = await start();
  const { trainingTests, heldOutTests, passRate, smallestProvableGain } = started;
  assert.deepEqual([trainingTests, heldOutTests, passRate, smallestProvableGain], [10, 10, 0.2, 0.6], started.stderr);
  const training = numbersIn(read('evidence.md'));
  assert.deepEqual([training.size, numbersIn(model.requests).size], [10, 20]);
  assert.match(read('evidence.md'), /## Cause 1: 8 failures\n\n {4}.*get_receipt.*get_notice.*Tool: get_notice/s);

  server.tools[0].description = 'For when you hear "show my late paper number".';
  const asked = model.requests.length;
  const copied = await tryIt();
  assert.deepEqual([copied.status, copied.keep, copied.after, model.requests.length], [1, false, null, asked]);
  assert.match(copied.why, /copies "show my late paper number"/);
  assert.match((await finish()).objection, /copies "show my late paper number"/);
  assert.match((await start()).error, /was started on other tools/);

  server.tools[0].description = GOOD;
  const { status, before, after, keep, stdout, stderr } = await tryIt();
  assert.deepEqual([status, before, after, keep], [0, 0.2, 1, true], stderr);
  assert.deepEqual(foundIn(join(cwd, 'optimized'), join(cwd, '.promptfoo')), training);
  assert.deepEqual(numbersIn([started.stdout, started.stderr, stdout, stderr]), new Set());

  const outcome = await finish();
  assert.deepEqual([outcome.status, outcome.proven, outcome.providers[0].fixed], [0, true, 8]);
  assert.deepEqual(JSON.parse(read('outcome.json')), JSON.parse(outcome.stdout));
  const spent = model.requests.length;
  assert.deepEqual([(await finish()).stdout, model.requests.length], [outcome.stdout, spent]);
  assert.match((await tryIt()).error, /its held-out tests are spent/);
});

test('an outage stops a step, and the held-out run that it stops is out of sight', async (t) => {
  const says = (text, isError) => ({ get_notice: { content: [{ type: 'text', text }], isError } });
  const script = ({ results }) => results[0] ?? call('get_notice');
  const options = { script, rules: { answer: { $mentions: '4.50' } }, size: [12, 0] };
  const { start, finish, read, server, cwd } = await workshop(t, undefined, options);
  server.results = says('503 Service Unavailable', true);
  const stopped = await start();
  assert.deepEqual([stopped.status, stopped.fault], [2, 'server']);
  assert.match(stopped.error, /failed in 6 runs.*--count-server-errors/s);
  assert.equal((await start('--count-server-errors')).passRate, 0);

  assert.match((await finish()).error, /failed in 12 runs, such as a held-out test/);
  assert.deepEqual(foundIn(join(cwd, 'optimized')), numbersIn(read('evidence.md')));
});

test('empty replies at the start are no gain once they end', async (t) => {
  let isDown = true;
  const script = ({ results, said }) => (isDown && late(said[0]) ? '' : (results[0] ?? call('get_notice')));
  const { start, finish } = await workshop(t, undefined, { script, rules: { first: 'get_notice' }, size: [18, 8] });
  assert.ok((await start()).passRate < 0.5);
  isDown = false;
  const { proven, providers } = await finish();
  assert.deepEqual([proven, providers[0].fixed], [false, 0]);
});

test("the tests, the settings and a check's code must stay as they were, unlike the tests' own state", async (t) => {
  const { start, tryIt, finish, write, suite, cwd } = await workshop(t, understands, {
    size: [2, 0],
    system: 'Be kind.',
  });
  const check = `const { appendFileSync } = require('node:fs');
    exports.check = () => { appendFileSync(__dirname + '/' + 'seen.log', '.'); return require('./lib.cjs'); };`;
  writeFileSync(join(cwd, 'check.cjs'), check);
  writeFileSync(join(cwd, 'lib.cjs'), 'module.exports = false;');
  // As from a machine whose clock is ahead.
  utimesSync(join(cwd, 'lib.cjs'), new Date(), new Date(Date.now() + 3_600_000));
  suite.defaultTest = { assert: [{ type: 'javascript', value: 'file://check.cjs:check' }] };
  write('suite.json', suite);
  assert.equal((await start()).passRate, 0);
  appendFileSync(join(cwd, 'seen.log'), '.');
  assert.equal((await tryIt()).why, 'it does not help');
  writeFileSync(join(cwd, 'lib.cjs'), 'module.exports = true;');
  assert.match((await tryIt()).error, /`lib.cjs` has changed/);

  assert.match((await start('--seed', '2')).error, /`--seed` has changed/);
  const [provider] = suite.providers;
  write('suite.json', { ...suite, providers: [{ ...provider, config: { ...provider.config, system: 'Be brief.' } }] });
  assert.match((await tryIt()).error, /`system` has changed/);
  write('suite.json', { ...suite, tests: suite.tests.map(({ vars }) => ({ vars })) });
  assert.match((await finish()).error, /`tests` has changed/);
});

test('a model that says nothing at all is asked again', async (t) => {
  let isDown = true;
  const script = ({ results }) => (isDown ? '' : (results[0] ?? call('get_notice')));
  const { start } = await workshop(t, undefined, { script, size: [2, 0] });
  assert.match((await start()).error, /gave only empty replies/);
  isDown = false;
  assert.equal((await start()).passRate, 1);
});

test('a change that helps only the training tests is no gain', async (t) => {
  let training = new Set();
  const knows = (request, words) => (training.has(request.split(' ').at(-1)) ? understands(request, words) : undefined);
  const { start, tryIt, finish, read, write } = await workshop(t, knows);
  await start();
  training = numbersIn(read('evidence.md'));
  write('words.json', describing(GOOD));
  assert.equal((await tryIt('--overlay', 'words.json')).keep, true);
  assert.match((await finish()).error, /had an overlay.*\nPass --overlay/);
  const { status, proven, trainingAccuracy, providers, moreTestsNeeded } = await finish('--overlay', 'words.json');
  assert.deepEqual(
    [status, proven, trainingAccuracy, providers[0].delta, moreTestsNeeded],
    [1, false, [0.2, 1], 0, 30],
  );
});

test('a change that breaks a critical test is not kept, and cannot be finished', async (t) => {
  const always = (_, words) => (words === GOOD ? call('get_notice') : undefined);
  const { start, tryIt, finish, server } = await workshop(t, always, { critical: 7, size: [6, 2] });
  assert.equal((await start()).smallestProvableGain, null);
  server.tools[0].description = GOOD;
  const { before, after, keep, why } = await tryIt();
  assert.deepEqual([after > before, keep], [true, false]);
  assert.match(why, /breaks the critical test test-8/);
  const { status, proven, objection, providers } = await finish();
  assert.deepEqual([status, proven, objection, providers], [1, false, why, []]);
});

test('a gain in one order of the tools is not proven if the other order gets worse', async (t) => {
  const byOrder = (request, words, { tools: [first] }) => {
    // The new words fix all when get_notice is first. When it is last, they break a quarter.
    const number = Number(request.split(' ').at(-1));
    const works = first.name === 'get_notice' ? words === GOOD : words !== GOOD && number % 4 === 0;
    return works ? call('get_notice') : undefined;
  };
  const { start, finish, server } = await workshop(t, byOrder, { size: [40, 0] });
  await start('--held-out', '0.9');
  server.tools[0].description = GOOD;
  const { proven, providers, orders, stderr } = await finish();
  const verdicts = orders?.map(({ order, providers: [{ verdict }] }) => `${order}: ${verdict}`);
  assert.deepEqual(
    [proven, providers?.[0].verdict, verdicts],
    [false, 'better', ['listed: better', 'reversed: worse']],
    stderr,
  );
});

test('a request that is written many times proves no more than one', async (t) => {
  const request = (n) => (n < 16 ? `Am I late${n % 2 ? ' again' : ''}${'?'.repeat(n)}` : undefined);
  const { start, finish, server } = await workshop(t, understands, { request });
  await start();
  server.tools[0].description = GOOD;
  const { proven, providers, stderr } = await finish();
  assert.deepEqual([proven, providers?.[0].fixed], [false, 0], stderr);
});

for (const goal of ['calls', 'tokens']) {
  test(`a result that spares a call is a proven gain in ${goal}, and to give up is not`, async (t) => {
    const says = (text) => ({ content: [{ type: 'text', text }] });
    const script = ({ results }) => {
      if (results.length === 0) return call('get_notice');
      return results.at(-1).includes('Ask again') ? call('get_receipt') : `The desk says: ${results.at(-1)}`;
    };
    const options = { script, rules: { answer: { $mentions: '4.50' } }, size: [12, 0], mcp: LOCAL };
    const { start, tryIt, finish, read, edit, server } = await workshop(t, undefined, options);
    const answer = (text) =>
      edit({ ...server, results: { get_notice: says(text), get_receipt: says('You owe 4.50') } });
    answer('Ask again');
    const started = await start('--goal', goal);
    assert.equal(started.passRate, 1, started.stdout);
    assert.ok(read('evidence.md').includes(`## The passes with the most ${goal}`));
    if (goal === 'calls') {
      answer('Closed');
      assert.match((await tryIt()).why, /the pass rate falls/);
    }
    answer('You owe 4.50');
    // One goal is enough to show that a replay keeps a run's counts.
    const { proven, savings, stderr } = await finish(...(goal === 'calls' ? ['--no-control'] : []));
    assert.deepEqual([proven, savings?.[0].fewer, savings?.[0].more], [true, 6, 0], stderr);
    assert.equal(savings[0].before / savings[0].after, goal === 'calls' ? 2 : 1.5);
  });
}
