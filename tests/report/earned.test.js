// Runs that `gate` and `compare` must not let through, and whom `report` blames for them.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { CallToolResultSchema, ListToolsResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, converse, folder, ours } from '../support/run.js';
import { evaluate, fileOf } from '../world/evaluate.js';

const id = { id: { type: 'string' } };
const tools = ['ship', 'find', 'list', 'purge'].map((name) => tool(name, id, { description: `To ${name}.` }));
const says = (text, isError) => ({ content: [{ type: 'text', text }], isError });
const range = (count) => Array.from({ length: count }, (_, index) => index);
const asking = (message, expected = { must_call: ['ship'] }, metadata = {}, more = {}) => ({
  vars: { message },
  metadata: { expected, ...metadata },
  assert: [ours('expect')],
  ...more,
});
const shipping = (count) => range(count).map((number) => asking(`Ship ${number}`));

/** `calls(message)` lists what the model calls. Returns the results file. */
async function run(t, tests, { calls = () => ['ship'], labels = ['m'], repeat = 1, spec, config, keep } = {}) {
  const model = await startModel(t, ({ said, step }) => {
    const name = calls(said[0])[step];
    return name ? call(name, { id: '7' }) : 'Done.';
  });
  const own = { ...model.config(), isolation: 'shared', mcp: { server: stdio({ tools, ...spec }) }, ...config };
  const suite = { prompts: ['{{message}}'], providers: labels.map((label) => ({ label, config: own })), tests };
  const rows = await evaluate(suite, repeat);
  return join(folder(t, { 'out.json': fileOf(suite, repeat, keep?.(rows) ?? rows) }), 'out.json');
}

async function ask(...args) {
  const { status, stdout, stderr } = await command([...args, '--json']);
  return { status, stderr, ...JSON.parse(stdout || '{}') };
}
async function unmet(...args) {
  const { status, checks } = await ask('gate', ...args);
  const failing = checks.filter(({ pass }) => !pass).map(({ check }) => check);
  assert.equal(status, Number(failing.length > 0));
  return failing.join('; ');
}
async function verdict(...args) {
  const { status, verdict, stderr } = await ask('compare', ...args);
  assert.equal(status, Number(['worse', 'undecided'].includes(verdict)), stderr);
  return verdict;
}
const causes = async (path) => (await ask('report', path)).fixes.map(({ cause, blame }) => [cause, blame]);
const breaking = (isBroken) => (message) => (isBroken(Number(message.match(/\d+/))) ? [] : ['ship']);

test('gate says what was shown, and wants a live server that answers in its own words', async (t) => {
  const recording = { dir: folder(t), mode: 'record' };
  const healthy = await run(t, shipping(20), { config: { recording } });
  assert.equal(
    (await ask('gate', healthy)).verdict,
    'This may ship: these 20 tests, all that the suite lists, were checked on 1 provider, against the live server with its own descriptions, and passed at 100.0% on m',
  );
  const spec = { results: { ship: says('500 Internal Server Error', true) } };
  const down = await run(t, shipping(20), { spec });
  assert.equal((await ask('report', down)).providers[0].passed, 0);
  assert.equal(await verdict(healthy, down), 'worse');
  assert.match(await unmet(await run(t, [asking('Hi', { first: 'ship' })], { spec })), /some call to the server/);
  assert.equal(
    await unmet(await run(t, [asking('Hi', { must_call: { tool: 'ship', outcome: 'tool_error' } })], { spec })),
    '',
  );

  for (const [options, check, notShown] of [
    [{ spec, config: { recording: { ...recording, mode: 'offline' } } }, 'the server was live', /offline/i],
    [
      { config: { overlay: { tools: { ship: { description: 'New.' } } } } },
      "the server's own descriptions were read",
      /overlay/,
    ],
    [{ keep: (rows) => rows.slice(0, 1) }, 'every test of the suite ran', /missing/i],
  ]) {
    const path = await run(t, shipping(20), options);
    assert.equal(await unmet(path), check);
    const partial = await ask('gate', path, '--partial');
    assert.equal(partial.status, 0);
    assert.match(partial.notShown.join(), notShown);
    assert.doesNotMatch(partial.verdict, /all that the suite lists.*live server/);
  }
});

test('no check is no pass, a threshold excuses no ban, and `critical` has one reading', async (t) => {
  assert.match(await unmet(await run(t, [{ ...asking('Hi'), assert: [] }]), '--partial'), /pass rate/);
  const banned = asking('Hi', undefined, {}, { threshold: 0.6 });
  banned.assert.push(ours('expect', { no_errors: true }), ours('expect', { must_not_call: 'purge' }));
  const lenient = await run(t, [banned], { calls: () => ['ship', 'purge'] });
  assert.equal((await ask('report', lenient)).providers[0].failed, 1);
  for (const metadata of [{ Critical: true }, { critical: 'yes' }]) {
    const path = await run(t, [asking('Hi', undefined, metadata)], { calls: () => [] });
    assert.equal(await unmet(path, '--min-pass-rate', '0'), 'no critical test failed');
  }
});

test("a list of tools is the server's fault exactly when the TypeScript SDK's client rejects it", async (t) => {
  const schemas = [
    {},
    { properties: [] },
    { properties: null },
    { properties: { a: true } },
    { properties: { a: 'string' } },
    { required: null },
    { required: 'a' },
    { required: [] },
    { type: 'array' },
    { type: undefined },
  ];
  for (const more of [
    ...schemas.map((schema) => ({ inputSchema: { type: 'object', ...schema } })),
    ...[
      { inputSchema: undefined },
      { description: null },
      { annotations: null },
      { annotations: { readOnlyHint: 'yes' } },
      { extra: null },
    ],
  ]) {
    const listed = JSON.parse(JSON.stringify({ tools: [tool('ship', {}, more)] }));
    const { metadata } = await converse(t, { server: stdio(listed), script: ['Hi'] });
    assert.equal(
      metadata.fault,
      ListToolsResultSchema.safeParse(listed).success ? undefined : 'server',
      JSON.stringify(more),
    );
  }
});

test('a critical test that is edited and breaks, or is gone or lost, is a regression', async (t) => {
  const critical = (message, more) => [...shipping(19), asking(message, undefined, { critical: true }, more)];
  const before = await run(t, critical('Ship 99'));
  for (const after of [
    await run(t, critical('Ship 99.'), { calls: breaking((number) => number === 99) }),
    await run(t, shipping(19)),
    await run(t, critical('Ship 99', { options: { maxSteps: 'many' } })),
  ])
    assert.equal(await verdict(before, after), 'worse');
});

test('two tests with one id stay two', async (t) => {
  const tests = shipping(2).map((one) => ({ ...one, metadata: { ...one.metadata, id: 'same', critical: true } }));
  const [before, after] = [
    await run(t, tests, { calls: breaking((n) => n === 0) }),
    await run(t, tests, { calls: breaking((n) => n === 1) }),
  ];
  assert.equal(await verdict(before, after), 'worse');
});

test('a drop cannot hide behind a new label, new names or lost runs', async (t) => {
  const before = await run(t, shipping(20), { labels: ['a', 'b'] });
  const failing = (row) => ({
    ...row,
    success: false,
    failureReason: 2,
    gradingResult: undefined,
    error: 'It exited',
    response: { ...row.response, error: 'It exited', metadata: { ...row.response.metadata, fault: 'client' } },
  });
  const renamed = shipping(20).map((one, index) => (index < 15 ? asking(`Send ${index + 100}`) : one));
  for (const after of [
    await run(t, shipping(20), { labels: ['a', 'c'] }),
    await run(t, renamed, { labels: ['a', 'b'], calls: breaking((number) => number >= 100) }),
    await run(t, shipping(20), {
      labels: ['a', 'b'],
      keep: (rows) => rows.map((row, index) => (index < 9 ? failing(row) : row)),
    }),
  ])
    assert.equal(await verdict(before, after), 'undecided');
  assert.equal(
    (await ask('compare', before, await run(t, shipping(20), { labels: ['a', 'c'] }), '--partial')).status,
    0,
  );
});

test('a drop counts in all columns pooled, in one test, or by its size', async (t) => {
  const labels = ['a', 'b', 'c', 'd'];
  const six = await run(t, shipping(20), { labels, calls: breaking((number) => number < 6) });
  assert.equal(await verdict(await run(t, shipping(20), { labels }), six), 'worse');

  const half = (isFirst) => run(t, shipping(16), { repeat: 10, calls: breaking((number) => number < 8 === isFirst) });
  assert.equal(await verdict(await half(true), await half(false)), 'worse');

  for (const [count, broken] of [
    [5, 5],
    [20, 4],
  ]) {
    const files = [
      await run(t, shipping(count)),
      await run(t, shipping(count), { calls: breaking((n) => n < broken) }),
    ];
    const { status, verdict, rerun } = await ask('compare', ...files);
    assert.deepEqual([status, verdict], [1, 'undecided']);
    assert.match(String(rerun), /promptfoo eval .*--repeat/);
    assert.equal((await ask('compare', ...files, '--max-drop', '1')).status, 0);
  }
});

test("an outage beside the model's mistake does not excuse it", async (t) => {
  const spec = { results: { list: says('503 Service Unavailable', true) } };
  const tests = [asking('Hi', { confirm_before: 'ship' })];
  assert.deepEqual(await causes(await run(t, tests, { spec, calls: () => ['list', 'ship'] })), [
    ['The model broke confirm_before', 'model'],
  ]);
  const [[cause, blame]] = await causes(
    await run(t, [asking('Hi', { first: 'find' })], { spec, calls: () => ['list'] }),
  );
  assert.deepEqual([cause, blame === 'server'], ['list was chosen over find', false]);
});

test('each required call has its own wrong choice', async (t) => {
  for (const rule of ['must_call', 'order']) {
    const path = await run(t, [asking('Hi', { [rule]: ['find', 'ship'] })], { calls: () => ['find', 'list'] });
    assert.equal((await causes(path))[0][0], 'list was chosen over ship');
  }
});

test('a tool that the solution calls too is a step on the way, and no wrong choice', async (t) => {
  const options = { solution: [{ tool: 'find' }, { tool: 'ship' }] };
  const path = await run(t, [asking('Hi', undefined, {}, { options })], { calls: () => ['find'] });
  assert.equal((await causes(path))[0][0], 'The model stopped after find, and never called ship');
});

test('a model that stops at an error has not misread a description', async (t) => {
  for (const [find, pattern] of [
    [says('timeout of 5000ms exceeded', true), /^find /],
    [says('Error: could not reach the database'), /reads like an error/],
  ]) {
    const options = { spec: { results: { find } }, calls: () => ['find'], labels: ['a', 'b'] };
    const [[cause, blame]] = await causes(await run(t, [asking('Hi')], options));
    assert.match(cause, pattern);
    assert.notEqual(blame, 'description');
  }
});

test('a refusal of a call that fits its schema is one cause, whatever the sandbox', async (t) => {
  const spec = { results: { ship: says('Cannot resolve a..b in {{sandbox}}/repo', true) } };
  const { fixes } = await ask(
    'report',
    await run(
      t,
      range(19).map((day) => asking(`Ship 7 on day ${day}`)),
      { spec, config: { isolation: 'test' } },
    ),
  );
  assert.deepEqual(
    fixes.map(({ cause, runs, steps }) => [cause, runs, steps]),
    [['ship refused a call that fits its schema', 19, 19]],
  );
  assert.match(JSON.stringify(fixes[0].words), /"id.*7.*Cannot resolve a\.\.b in \S*[\\/]\S+\/repo/);
});

test('a forbidden call has failed, though teardown then broke the run', async (t) => {
  const config = { teardown: [{ command: [process.execPath, '-e', 'process.exit(1)'] }] };
  const path = await run(t, [asking('Hi', { must_not_call: 'purge' })], { config, calls: () => ['purge'] });
  const [{ failed, errors }] = (await ask('report', path)).providers;
  assert.deepEqual([failed, errors], [1, 0]);
});

test("a result is the server's fault exactly when the TypeScript SDK's client rejects it", async (t) => {
  const blocks = [
    { type: 'text', text: '' },
    { type: 'text' },
    { type: 'text', text: {} },
    { type: 'json' },
    { type: 'image', data: 'AA==' },
    'hi',
  ];
  for (const ship of [
    {},
    { content: [], isError: 'true' },
    { content: 'hi' },
    ...blocks.map((block) => ({ content: [block] })),
  ]) {
    const { metadata } = await converse(t, {
      server: stdio({ tools, results: { ship } }),
      script: [call('ship'), 'Hi'],
    });
    assert.equal(
      metadata.fault,
      CallToolResultSchema.safeParse(ship).success ? undefined : 'server',
      JSON.stringify(ship),
    );
  }
});

test('equal pass rates clear no server that was not run, or that only failed', async (t) => {
  const [tests, dir] = [[asking('Hi', { first: 'ship' })], folder(t)];
  const before = await run(t, tests, { config: { recording: { dir } } });
  const offline = await run(t, tests, { config: { recording: { dir, mode: 'offline' } } });
  const down = await run(t, tests, { spec: { results: { ship: says('Kaputt', true) } } });
  assert.deepEqual([await verdict(before, offline), await verdict(before, down)], ['undecided', 'undecided']);
  for (const args of [
    [before, offline, '--partial'],
    [offline, offline],
    [down, down],
  ])
    assert.equal((await ask('compare', ...args)).status, 0);
});
