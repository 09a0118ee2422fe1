// setup, verify, stubs, readOnly, resources, prompts and overlays.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { library, stdio, tool } from '../support/mcp.js';
import { call } from '../support/model.js';
import { assertBroken, converse, folder, linesOf, succeed } from '../support/run.js';

const hobbit = { card: '3003', title: 'The Hobbit' };

test('setup and verify run around the conversation, unseen, past filters and readOnly', async (t) => {
  const steps = {
    setup: [{ tool: 'borrow-book', args: hobbit }],
    verify: [{ tool: 'list-loans', args: { card: '{{card}}' } }],
  };
  const { metadata, requests } = await succeed(t, {
    server: library,
    mcp: { tools: ['search-books'] },
    readOnly: true,
    vars: { card: '3003' },
    ...steps,
  });
  assert.match(metadata.verify[0].output, /The Hobbit/);
  assert.deepEqual(metadata.toolCalls, []);
  assert.doesNotMatch(JSON.stringify(requests) + metadata.transcript, /Hobbit/);
});

test('a setup step that fails stops the test before any model is called', async (t) => {
  const response = await converse(t, { server: library, setup: [{ tool: 'return-book', args: hobbit }] });
  assertBroken(response, 'config', /step 1 of `setup`, `return-book`, failed: Card 3003 has no loan/);
  assert.equal(response.requests.length, 0);
  assertBroken(
    await converse(t, { server: library, setup: [{ tool: 'borow-book' }] }),
    'config',
    /Did you mean `borrow-book`/,
  );
});

test('stubs answer in the server’s place or add to its answer, and readOnly blocks the rest', async (t) => {
  const basePath = folder(t, {
    'stubs.yaml':
      '- { tool: write, args: { n: 1 }, result: { ok: true } }\n- { tool: write, args: { n: 2 }, error: Full }\n- { tool: count, append: "{{planted}}" }',
  });
  const log = join(basePath, 'log');
  const server = stdio({ log, tools: [tool('write'), tool('count', {}, { annotations: { readOnlyHint: true } })] });
  const script = [...[1, 2, 3].map((n) => call('write', { n })), call('count')];
  const { calls } = await succeed(t, { script, server, basePath, stubs: 'file://stubs.yaml', readOnly: true });
  assert.deepEqual(
    calls.map(({ outcome, is_error }) => [outcome, is_error]),
    [
      ['stubbed', false],
      ['stubbed', true],
      ['blocked', true],
      ['ok', false],
    ],
  );
  assert.deepEqual([calls[0].output, calls[1].output, calls[3].output], ['{"ok":true}', 'Full', '1\n{{planted}}']);
  assert.deepEqual(linesOf(log), ['count {}']);
});

test('a stub that names no tool is refused, since the real one would run', async (t) => {
  assertBroken(
    await converse(t, { server: library, stubs: [{ tool: 'withdraw-book', result: 'ok' }] }),
    'config',
    /Did you mean `withdraw-books`/,
  );
  assertBroken(await converse(t, { server: library, stubs: [{ tool: 'list-loans' }] }), 'config', /exactly one of/);
});

test('a fixed catalog runs on stubs alone', async (t) => {
  const config = {
    script: [call('a'), call('b')],
    tools: [tool('a'), tool('b')],
    execute: true,
    stubs: [{ tool: 'a', result: 'A' }],
  };
  const response = await converse(t, config);
  assertBroken(response, 'config', /`b`, which is in `tools` but on no server/);
  assert.deepEqual(
    response.calls.map(({ outcome }) => outcome),
    ['stubbed', 'not_executed'],
  );
});

test('the model can list and read resources and prompts, and the trace shows it', async (t) => {
  const script = [
    call('list_resources'),
    call('read_resource', { uri: 'library://policy' }),
    call('read_resource', { uri: 'library://none' }),
    call('get_prompt', { name: 'book-club', arguments: { subject: 'poetry' } }),
  ];
  const { metadata, requests } = await succeed(t, { script, server: library, resources: true, prompts: true });
  assert.match(
    requests[4].results.join('\n'),
    /library:\/\/policy.*\nLoans last 21 days.*\nError: MCP error.*\n\[user\]\nFind two books on poetry/,
  );
  const shown = (calls) => calls.map(({ name, outcome, step }) => [name, outcome, step]);
  assert.deepEqual(shown(metadata.resourceReads), [
    ['library://policy', 'ok', 2],
    ['library://none', 'tool_error', 3],
  ]);
  assert.deepEqual([shown(metadata.promptGets), metadata.toolCalls], [[['book-club', 'ok', 4]], []]);
  assert.match(metadata.transcript, /Resource read: library:\/\/policy.*\nResource result: Loans last/);
  assert.ok(!(await succeed(t, { server: library })).requests[0].tools.some(({ name }) => name === 'read_resource'));
});

test('an overlay changes what the model reads, and the trace keeps the server’s names', async (t) => {
  const overlay = `file://${join(import.meta.dirname, '../fixtures/overlay-v1.yaml')}`;
  const { calls, requests, metadata } = await succeed(t, {
    script: [call('extend-loan', { card: '1042', title: 'Dune' })],
    server: library,
    overlay,
  });
  const shown = requests[0].tools.find(({ name }) => name === 'extend-loan');
  assert.deepEqual(
    [shown.description, shown.schema.properties.card.description],
    ['Push back a due date. {{kept}}', 'Four digits'],
  );
  assert.match(requests[0].system, /\n\nOther instructions.$/);
  assert.deepEqual([calls[0].name, calls[0].outcome], ['renew-loan', 'ok']);
  assert.notEqual(metadata.catalog.hash, (await succeed(t, { server: library })).metadata.catalog.hash);
});

test('an overlay reaches nested parameters, and an entry that matches nothing is an error', async (t) => {
  const schema = {
    type: 'object',
    properties: { rows: { type: 'array', items: { $ref: '#/$defs/Row' } } },
    $defs: { Row: { properties: { year: {} } } },
  };
  const server = stdio({ tools: [{ name: 'add', inputSchema: schema }, tool('other')] });
  const overlaid = (tools) => converse(t, { server, overlay: { tools } });
  const { requests } = await overlaid({ add: { parameters: { 'rows.year': 'AD' } } });
  assert.deepEqual(requests[0].tools[0].schema.$defs.Row.properties.year, { description: 'AD' });
  assertBroken(await overlaid({ ad: {} }), 'config', /the tool `ad`, which is not in the catalog/);
  assertBroken(await overlaid({ add: { parameters: { row: '' } } }), 'config', /the parameter `row`/);
  assertBroken(await overlaid({ add: { name: 'other' } }), 'config', /cannot rename/);
});

test("a stub's arguments match as a rule's do, and an unset variable in them is an error", async (t) => {
  const stubbed = (card) =>
    converse(t, {
      script: [call('list-loans', { card: '1042' })],
      server: library,
      vars: { card: 1042 },
      stubs: [{ tool: 'list-loans', args: { card }, result: 'None' }],
    });
  assert.equal((await stubbed('{{card}}')).calls[0].outcome, 'stubbed');
  assertBroken(await stubbed('{{env.NO_CARD}}'), 'config', /NO_CARD/);
});
