// report, compare and gate.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, evaluate, folder, ours, PROVIDER } from '../support/run.js';

const json = async (...call) => JSON.parse((await command(...call)).stdout);
const row = (id, success, more) => ({ success, provider: { label: 'm' }, metadata: { id }, ...more });
const lost = (id, fault) => row(id, false, { failureReason: 2, response: { metadata: { fault } } });
const file = (rows) => ({ results: { results: rows } });
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));

test('a real run is counted and blamed, compared and gated', async (t) => {
  let repeats = 0;
  const conduct = {
    fine: () => call('lend', { n: 1 }),
    vague: () => call('renew'),
    weak: (name) => call('lend', { n: name === 'small' ? 'two' : 1 }),
    eager: (name) => (name === 'small' ? call('renew') : 'No'),
    shaky: (name) => (name === 'small' && repeats++ === 0 ? 'No' : call('lend', { n: 1 })),
    crash: () => call('crash'),
    outage: () => ({ status: 400, body: 'down' }),
    stray: () => 'No',
  };
  const model = await startModel(t, ({ tools, said, body, step, system }) => {
    if (tools.length === 0) return system.includes('judge') ? '{"score": 0, "reason": "It left."}' : '###STOP###';
    return step === 0 ? conduct[said[0]](body.model) : 'Done';
  });
  const suite = (description) => ({
    providers: ['big', 'small'].map((label) => {
      const server = stdio({
        tools: [tool('lend', { n: { type: 'integer' } }, { description }), tool('renew'), tool('crash')],
      });
      return {
        id: PROVIDER,
        label,
        config: { ...model.config('chat', label), cost: 0.001, user: {}, mcp: { server } },
      };
    }),
    defaultTest: { assert: [ours('expect')], options: { provider: { id: PROVIDER, config: model.config() } } },
    tests: Object.keys(conduct).map((message) => ({
      description: message,
      vars: { message, ...(message === 'stray' && { instructions: 'Stay.' }) },
      assert: message === 'stray' ? [ours('userFidelity')] : [],
      metadata: {
        category: message === 'fine' ? 'easy' : 'hard',
        expected: message === 'eager' ? { no_calls: true } : { must_call: [{ tool: 'lend', args: { n: 1 } }] },
      },
    })),
  });
  const before = join((await evaluate(t, suite('Old words'), { args: ['--repeat', '2'] })).cwd, 'out.json');
  const { providers, suspects } = await json(['report', before, '--json']);
  const blames = Object.fromEntries(suspects.map(({ test: name, blame }) => [name, blame]));
  assert.deepEqual(blames, {
    crash: 'server',
    vague: 'description',
    weak: 'model',
    eager: 'model',
    stray: 'user',
    shaky: 'flaky',
  });

  const { label, passed, failed, errors, errorsByCause, passRate, passK, selection, wrongArguments, categories } =
    providers[1];
  assert.deepEqual(
    [label, passed, failed, errors, errorsByCause, passRate],
    ['small', 3, 9, 4, { api: 2, server: 2 }, 0.25],
  );
  assert.deepEqual(
    [passK, categories.easy.passRate, categories.easy.meanSteps, categories.easy.cost],
    [{ 1: 0.25, 2: 1 / 6 }, 1, 2, 0.06],
  );
  const { correct, wrongTool, falseAccept, falseReject, tools, confusions } = selection;
  assert.deepEqual([correct, wrongTool, falseAccept, falseReject], [5, 2, 2, 3]);
  assert.deepEqual(
    [tools.lend.precision, tools.lend.recall, tools.renew.precision, tools.renew.recall],
    [1, 0.5, 0, null],
  );
  assert.deepEqual(
    [confusions[0], wrongArguments],
    [{ expected: 'lend', selected: null, count: 3 }, [{ tool: 'lend', argument: 'n', count: 2 }]],
  );
  assert.match(
    (await command(['report', before, '--test', 'shaky'])).stdout,
    /Blame: flaky.*big: passed, 2 of 2 runs.*small: failed, 1 of 2 runs.*small: passed, 1 of 2 runs/s,
  );

  conduct.vague = conduct.fine;
  const after = join((await evaluate(t, suite('New words'))).cwd, 'out.json');
  const [big] = (await json(['compare', before, after, '--json'])).providers;
  assert.deepEqual(
    [big.fixedTests, big.broken, big.paired, big.unpaired, big.delta, big.pValue],
    [['vague'], 0, 6, 2, 1 / 6, 1 / 3],
  );
  assert.deepEqual(
    big.confusions,
    [
      { expected: 'lend', selected: null, before: 2, after: 1 },
      { expected: 'lend', selected: 'renew', before: 2, after: 0 },
    ].reverse(),
  );
  assert.match(
    (await command(['compare', before, after])).stdout,
    /Too little data to tell.*the description of lend changed:\n {2}-Old words\n {2}\+New words/s,
  );
  assert.equal((await command(['gate', after, '--min-pass-rate', '0'])).status, 1);
});

test('compare exits with 1 on a significant drop, which repeats can show too', async (t) => {
  const run = (tests, repeats, success) => file(many(tests * repeats, (index) => row(`t${index % tests}`, success)));
  const cwd = folder(t, {
    a: run(2, 20, true),
    b: run(2, 20, false),
    c: run(6, 1, true),
    d: run(6, 1, false),
    other: file([row('x', true)]),
  });
  const compare = async (...names) => {
    const { status, stdout } = await command(['compare', ...names, '--json'], { cwd });
    const { fault, providers } = JSON.parse(stdout);
    return [status, fault ?? Number(providers[0].pValue.toFixed(9))];
  };
  assert.deepEqual(
    [await compare('a', 'b'), await compare('c', 'd'), await compare('d', 'c'), await compare('a', 'other')],
    [
      [1, 0],
      [1, 0.03125],
      [0, 0.03125],
      [2, 'config'],
    ],
  );
});

test('gate', async (t) => {
  const nine = many(9, (index) => row(`t${index}`, true));
  const marked = (success, marks, more) => row('x', success, { metadata: { id: 'x', ...marks }, ...more });
  const excused = { gradingResult: { pass: true, componentResults: [{ pass: true }, { pass: false }] } };
  const unusable = {
    gradingResult: { pass: true, componentResults: [{ pass: false, metadata: { graderError: true } }] },
  };
  const cases = [
    ['the rate is met exactly', [...nine, row('x', false)], [], 0],
    ['the rate is missed', [...nine, row('x', false)], ['--min-pass-rate', '0.91'], 1],
    ['one model misses it', [...nine, row('x', false, { provider: { label: 'weak' } })], [], 1],
    ['a category misses it', [...nine, marked(false, { category: 'safety' })], ['--category', 'safety=1'], 1],
    ['a category has no tests', nine, ['--category', 'safety=1'], 1],
    ['a critical test fails, though known', [...nine, marked(false, { critical: true, knownFailure: 'Yes' })], [], 1],
    ['a threshold excuses a critical test', [...nine, marked(true, { critical: true }, excused)], [], 1],
    [
      'a weight of 0 excuses a critical test',
      [
        ...nine,
        marked(true, { critical: true }, { gradingResult: { pass: true, metadata: { mcpEval: { failed: true } } } }),
      ],
      [],
      1,
    ],
    ['a threshold excuses another test', [...nine, marked(true, {}, excused)], ['--min-pass-rate', '1'], 0],
    ['a threshold hides a broken judge', [...nine, marked(true, {}, unusable)], [], 1],
    ['a failure has no reason', [...nine, row('x', false)], ['--require-known-failures'], 1],
    [
      'a failure has its reason',
      [...nine, marked(false, { knownFailure: 'Too small' })],
      ['--require-known-failures'],
      0,
    ],
    ['a run was lost', [...nine, lost('x', 'api')], ['--min-pass-rate', '0'], 1],
    ['a model looped', [...nine, lost('x', 'model')], [], 0],
    ['nothing ran', [], ['--min-pass-rate', '0'], 1],
    ['the rate is a percentage', nine, ['--min-pass-rate', '90'], 2],
  ];
  for (const [name, rows, flags, status] of cases) {
    await t.test(name, async () =>
      assert.equal(
        (await command(['gate', 'a.json', ...flags], { cwd: folder(t, { 'a.json': file(rows) }) })).status,
        status,
      ),
    );
  }
});

test('several files are one run, however they were saved', async (t) => {
  const second = JSON.stringify(file([row('b', false, { error: 'cut \ud83d' })]));
  const cwd = folder(t, { 'a.json': file([row('a', true)]), 'b.json': Buffer.from(`\ufeff${second}\r\n`, 'utf16le') });
  for (const paths of [['a.json', 'b.json', './a.json'], ['.']]) {
    const [{ passed, failed }] = (await json(['report', ...paths, '--json'], { cwd })).providers;
    assert.deepEqual([passed, failed], [1, 1]);
  }
});

test('results with trace version 1 open whole, and a cut-off or foreign file exits with 2', async (t) => {
  const sample = join(import.meta.dirname, '../fixtures/results-v1.json');
  const [{ passed, selection, meanSteps }] = (await json(['report', sample, '--json'])).providers;
  assert.deepEqual([passed, selection.correct, meanSteps], [1, 1, 2]);
  const cwd = folder(t, {
    cut: readFileSync(sample, 'utf8').slice(0, 2000),
    foreign: { results: [1] },
    list: [],
    text: 'hello',
  });
  for (const [name, pattern] of [
    ['cut', /cut is cut off/],
    ...['foreign', 'list', 'text'].map((one) => [one, /is not a promptfoo results file/]),
  ]) {
    for (const args of [
      ['report', name],
      ['gate', sample, name],
      ['compare', sample, name],
    ]) {
      const { status, stderr } = await command(args, { cwd });
      assert.deepEqual([status, pattern.test(stderr)], [2, true], stderr);
    }
  }
});

test('a call written as text, or an internal error, is not blamed on a description', async (t) => {
  const failed = (id, metadata) => row(id, false, { response: { metadata } });
  const erred = { toolCalls: [{ outcome: 'tool_error', output: 'MCP error -32603: db down' }] };
  const cwd = folder(t, {
    'a.json': file([failed('text', { warnings: [{ code: 'call_as_text' }] }), failed('error', erred)]),
  });
  const { suspects } = await json(['report', 'a.json', '--json'], { cwd });
  assert.deepEqual(
    suspects.map(({ test: name, blame }) => `${name}: ${blame}`),
    ['error: server', 'text: model'],
  );
});

test('one empty file of several fails the gate', async (t) => {
  const cwd = folder(t, { 'a.json': file([row('a', true)]), 'b.json': file([]) });
  const { status, stdout } = await command(['gate', 'a.json', 'b.json'], { cwd });
  assert.deepEqual([status, /NO +b.json/.test(stdout)], [1, true]);
});
