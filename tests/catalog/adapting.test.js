// Names and schemas that the APIs would refuse or mangle.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { APIS, call, startModel } from '../support/model.js';
import { assertBroken, converse, provider, succeed } from '../support/run.js';

const callEach = ({ tools }) => ({ calls: tools.map(({ name }) => ({ name })) });
const serving = (inputSchema) => stdio({ tools: [{ name: 'shelf', inputSchema }] });
const shown = async (t, api, schema) =>
  (await succeed(t, { api, server: serving(schema) })).requests[0].tools[0].schema;

for (const api of APIS) {
  test(`${api}: illegal, long and clashing names reach their own server`, async (t) => {
    const long = 'a'.repeat(29);
    const north = ['shelf.find', 'shelf/lend', 'lookup', 'a.b', 'a_b', `${long}1`, `${long}2`];
    const south = ['lookup', `${long}1`, `${long}2`];
    const servers = Object.entries({ ['n'.repeat(40)]: north, south }).map(([id, names]) =>
      stdio({ id, tools: names.map((n) => tool(n)) }, { name: id }),
    );
    const { calls, requests, warnings } = await succeed(t, { api, script: [callEach], mcp: { servers } });
    assert.deepEqual(
      calls.map(({ name }) => name),
      [...north, ...south],
    );
    for (const { name, server, output } of calls)
      assert.deepEqual(JSON.parse(output), { tool: name, by: server, got: {} });
    assert.deepEqual(
      [requests[0].tools[0].name, requests[0].tools[4].name],
      [api === 'ollama' ? 'shelf.find' : 'shelf_find', 'a_b'],
    );
    assert.ok(warnings.includes('name_adapted'));
  });

  test(`${api}: gaps in a schema are filled, with a warning`, async (t) => {
    const properties = {
      tags: { type: 'array' },
      grid: { anyOf: [{ type: 'array', items: { type: 'array' } }] },
      payload: {},
    };
    const server = stdio({
      tools: [{ name: 'bare', inputSchema: { type: 'object' } }, tool('gaps', properties)],
    });
    const { calls, warnings } = await succeed(t, { api, script: [callEach], server });
    assert.deepEqual(
      calls.map(({ outcome }) => outcome),
      ['ok', 'ok'],
    );
    assert.equal(warnings.includes('schema_adapted'), api !== 'anthropic');
  });

  test(`${api}: a root union is merged, and arguments are checked against the original`, async (t) => {
    const branch = (key) => ({ properties: { [key]: { type: 'string' } }, required: [key] });
    const server = serving({ type: 'object', anyOf: [branch('url'), branch('text')] });
    const { calls, requests } = await succeed(t, { api, script: [call('shelf', { url: 'u' }), call('shelf')], server });
    assert.deepEqual(Object.keys(requests[0].tools[0].schema.properties), ['url', 'text']);
    assert.deepEqual(
      calls.map(({ schemaErrors, outcome }) => [schemaErrors.length, outcome]),
      [
        [0, 'ok'],
        [1, 'ok'],
      ],
    );
  });
}

test('a schema that the API takes is sent as it is', async (t) => {
  const $defs = { F: { type: 'object', properties: { year: { type: 'integer', minimum: 1 } } } };
  const schema = { type: 'object', properties: { f: { $ref: '#/$defs/F' } }, $defs };
  for (const api of ['chat', 'responses', 'anthropic']) assert.deepEqual(await shown(t, api, schema), schema);
  assert.deepEqual(await shown(t, 'ollama', schema), { type: 'object', properties: { f: $defs.F } });
});

test('for Ollama a cycle of references is cut, and an explosion of them is refused', async (t) => {
  const node = { type: 'object', properties: { next: { $ref: '#/$defs/N' } } };
  const cut = await shown(t, 'ollama', { ...node, $defs: { N: node } });
  assert.deepEqual(cut.properties.next.properties.next, { type: 'object' });
  const level = (n) => ({ properties: { a: { $ref: `#/$defs/${n + 1}` }, b: { $ref: `#/$defs/${n + 1}` } } });
  const bomb = {
    type: 'object',
    ...level(-1),
    $defs: Object.fromEntries(Array.from({ length: 30 }, (_, n) => [n, level(n)])),
  };
  assertBroken(
    await converse(t, { api: 'ollama', server: serving(bomb) }),
    'server',
    /`shelf` grows past the `\$ref` expansion limit/,
  );
});

test('keys that Anthropic refuses are renamed, kept distinct, and mapped back', async (t) => {
  const keys = ['due<', 'due>', 'ids[]', 'k'.repeat(70)];
  const server = serving({
    type: 'object',
    properties: Object.fromEntries(keys.map((key) => [key, { type: 'integer' }])),
    required: keys,
  });
  const fillIn = ({ tools }) =>
    call('shelf', Object.fromEntries(tools[0].schema.required.map((key, index) => [key, index])));
  const { calls } = await succeed(t, { api: 'anthropic', script: [fillIn], server });
  const expected = Object.fromEntries(keys.map((key, index) => [key, index]));
  assert.deepEqual([calls[0].input, JSON.parse(calls[0].output).got, calls[0].schemaErrors], [expected, expected, []]);
});

test('more than 128 tools is an error on Chat Completions alone, and filters cure it', async (t) => {
  const server = stdio({ generate: 129 }, { name: 'big' });
  assertBroken(
    await converse(t, { server }),
    'config',
    /at most 128 tools, and there are 129 \(big: 129\)\n.*mcp.exclude_tools/,
  );
  assert.equal((await succeed(t, { api: 'responses', server })).requests[0].tools.length, 129);
  const { metadata, calls } = await succeed(t, {
    script: [call('t10')],
    server,
    mcp: { tools: ['t1?', 't2'], exclude_tools: ['t10'] },
  });
  assert.deepEqual([metadata.catalog.tools.length, calls[0].outcome], [10, 'unknown_tool']);
});

test("a vendor's tool index becomes the tool's name", async (t) => {
  const script = () => ({ status: 400, body: { error: { message: 'tools.1.custom.input_schema: invalid' } } });
  assertBroken(
    await converse(t, { script, server: stdio({ tools: [tool('a'), tool('b')] }) }),
    'api',
    /about the tool `b`/,
  );
});

test('the limits on tools and depth hold, and nothing under them is refused', async (t) => {
  const nested = (depth) =>
    depth === 1 ? { type: 'string' } : { type: 'object', properties: { a: nested(depth - 1) } };
  const { calls } = await succeed(t, { script: [call('shelf', { a: 1 })], server: serving(nested(64)) });
  assert.equal(calls[0].schemaErrors.length, 1);
  assertBroken(
    await converse(t, { server: serving(nested(65)) }),
    'server',
    /`shelf` is nested past the depth limit of 64/,
  );
  assertBroken(await converse(t, { server: serving(nested(200)) }), 'server', /nested more than 256 levels/);
  assertBroken(
    await converse(t, { api: 'responses', server: stdio({ generate: 10_001 }) }),
    'server',
    /limit of 10000 tools/,
  );
});

test('a schema that is not valid is warned of, and the call still runs', async (t) => {
  const { calls, warnings } = await succeed(t, {
    script: [call('shelf')],
    server: serving({ type: 'object', properties: { a: { type: 'text' } } }),
  });
  assert.deepEqual([calls[0].outcome, warnings], ['ok', ['schema_invalid']]);
});

test('a schema that lenient validators take is still checked', async (t) => {
  const properties = {
    id: { type: 'string', pattern: String.raw`^[\w-.]+$` },
    pair: { type: 'array', items: [{ type: 'string' }] },
    php: { properties: [] },
  };
  const script = [call('shelf', { id: 'a', pair: ['a'] }), call('shelf', { id: 1, pair: [1] })];
  const { calls } = await succeed(t, { script, server: serving({ type: 'object', properties }) });
  assert.deepEqual(
    calls.map(({ schemaErrors }) => schemaErrors.length),
    [0, 2],
  );
});

test('references that would take a validator for ever are refused on every API', async (t) => {
  const next = (n) => ({ $ref: `#/$defs/${n + 1}` });
  const $defs = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [n, { anyOf: [next(n), next(n)] }]));
  const server = serving({ type: 'object', properties: { a: next(-1) }, $defs });
  assertBroken(await converse(t, { api: 'anthropic', server }), 'server', /expansion limit/);
});

test("no test is shown the last one's catalog", async (t) => {
  const model = await startModel(t, () => 'Done');
  const server = stdio({ tools: [tool('one', {}, { description: 'Ask with s3cr3t-value' }), tool('two')] });
  const ask = provider(t, { ...model.config('anthropic'), isolation: 'shared', mcp: { server } });
  const fixed = (properties) => ({ tools: [tool('three', properties)] });
  const others = [
    { overlay: { tools: { one: { description: 'Other' } } } },
    { mcp: { tools: ['one'] } },
    { mcp: { exclude_tools: ['one'] } },
    { resources: true },
    { prompts: true },
    { promptCaching: false },
    model.config('chat'),
  ];
  const orders = [fixed({ a: {}, b: {} }), fixed({ b: {}, a: {} })];
  for (const options of [...others.flatMap((other) => [{}, other]), ...orders]) await ask('Hi', { options });
  const shown = model.requests.map(({ body }) => JSON.stringify(body.tools));
  assert.deepEqual([shown.length, new Set(shown).size], [16, 10]);

  const { hash } = (await ask()).metadata.catalog;
  const { metadata } = await ask('Hi', { options: { apiKey: 's3cr3t-value' } });
  assert.notEqual(metadata.catalog.hash, hash);
  assert.match(metadata.toolDefinitions[0].description, /^Ask with \[secret:/);
  assertBroken(await ask('Hi', { options: { stubs: [{ tool: 'tow', result: 1 }] } }), 'config', /`tow`/);
});

test("the model reads a server's whole instructions, and a provider's results hold each text once", async (t) => {
  const model = await startModel(t, () => 'Done');
  const instructions = `${'Shelve by author. '.repeat(30)}Ask with s3cr3t-value`;
  const server = stdio({ instructions, tools: [tool('one')] });
  const ask = provider(t, { ...model.config(), apiKey: 's3cr3t-value', isolation: 'shared', mcp: { server } });
  const results = [await ask(), await ask(), await ask('Hi', { options: { overlay: { instructions: 'Other.' } } })];
  assert.ok(model.requests[1].system.endsWith(instructions));

  const [first, second, other] = results.map(({ metadata }) => metadata.serverInstructions);
  assert.match(first, /^(Shelve by author\. ){30}Ask with \[secret:/);
  assert.deepEqual([second, other], [undefined, 'Other.']);
  const { content } = JSON.parse(results[1].metadata.messages)[1];
  assert.match(content, /^Server instructions: (Shelve by author\. ){11}.{0,2}…$/);
});
