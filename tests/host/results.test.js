// What real servers are known to send, and what real clients make of it.

// biome-ignore-all lint/suspicious/noTemplateCurlyInString: clients write their placeholders so

import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { expect } from 'promptfoo-mcp-eval';
import { startHttp, stdio, tool, transports } from '../support/mcp.js';
import { call } from '../support/model.js';
import { assertBroken, converse, folder, succeed } from '../support/run.js';

const text = (words) => [{ type: 'text', text: words }];
const outputSchema = { type: 'object', properties: { kg: { type: 'number' } }, required: ['kg'] };
const weighing = (result) => stdio({ tools: [tool('weigh', {}, { outputSchema })], results: { weigh: result } });

test("a result that breaks its outputSchema is the server's fault, unless it is an error", async (t) => {
  for (const [result, words] of [
    [{ content: text('nine'), structuredContent: { kg: 'nine' } }, /`weigh` breaks its `outputSchema`: \/kg/],
    [{ content: text('{"kg": 9}') }, /no `structuredContent`/],
  ]) {
    const response = await converse(t, { server: weighing(result), script: [call('weigh')] });
    assertBroken(response, 'server', words);
    assert.deepEqual([response.calls[0].outcome, response.calls[0].is_error], ['server_failed', true]);
  }
  const { calls } = await succeed(t, {
    server: weighing({ content: text('No scale'), isError: true }),
    script: [call('weigh')],
  });
  assert.equal(calls[0].outcome, 'tool_error');
});

test('an outputSchema that cannot be used is not passed over in silence', async (t) => {
  const unusable = { type: 'object', properties: { kg: { $ref: '#/$defs/missing' } } };
  const tools = [tool('weigh', {}, { outputSchema: unusable })];
  const run = (result) =>
    converse(t, { server: stdio({ tools, results: { weigh: result } }), script: [call('weigh')] });
  const { metadata } = await run({ content: text('nine'), structuredContent: { kg: 'nine' } });
  const warning = metadata.warnings.find(({ code }) => code === 'schema_invalid');
  assert.match(warning.message, /`outputSchema` of `weigh` cannot be used, so its results are not checked/);
  assertBroken(await run({ content: text('nine') }), 'server', /no `structuredContent`/);
});

test('the trace keeps a summary and its data, and `verify` matches the data', async (t) => {
  const server = weighing({ content: text('Weighed.'), structuredContent: { kg: 9 } });
  const { calls, metadata, requests } = await succeed(t, {
    server,
    script: [call('weigh')],
    verify: [{ tool: 'weigh' }],
  });
  assert.deepEqual(
    [calls[0].output, calls[0].structuredContent, requests[1].results],
    ['Weighed.', { kg: 9 }, ['Weighed.']],
  );
  const holds = async (kg) =>
    (await expect('', { config: { verify: { result: { kg } } }, providerResponse: { metadata }, metadata })).pass;
  assert.deepEqual([await holds(9), await holds(8)], [true, false]);
});

test('a tool that is only for an app is kept from the model, and there for steps', async (t) => {
  const visible = (...visibility) => ({ _meta: { ui: { visibility } } });
  const server = stdio({ tools: [tool('show', {}, visible('model', 'app')), tool('poll', {}, visible('app'))] });
  const dir = folder(t);
  const run = { server, script: [call('poll')], verify: [{ tool: 'poll' }] };
  const { requests, calls, metadata } = await succeed(t, { ...run, recording: { dir } });
  assert.deepEqual(
    requests[0].tools.map(({ name }) => name),
    ['show'],
  );
  assert.deepEqual([calls[0].outcome, metadata.verify[0].outcome], ['unknown_tool', 'ok']);

  // Release 0.1.0 recorded such a tool as offered.
  for (const name of readdirSync(join(dir, 'catalogs'))) {
    const file = JSON.parse(readFileSync(join(dir, 'catalogs', name), 'utf8'));
    if (file.catalog[0].name === 'show') file.catalog.push({ ...file.catalog[0], name: 'poll' });
    writeFileSync(join(dir, 'catalogs', name), JSON.stringify(file));
  }
  const path = join(dir, metadata.recording);
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, 'utf8')), version: 1, madeWith: undefined }));
  await succeed(t, { ...run, recording: { dir, mode: 'replay' } });
});

test('a result that overflows the context is named, with its size', async (t) => {
  const tooLong = { status: 400, body: { error: { message: 'prompt is too long: 250000 tokens > 200000 maximum' } } };
  const server = stdio({ tools: [tool('big', { size: { type: 'integer' } })] });
  const response = await converse(t, { server, script: [call('big', { size: 90_000 }), tooLong] });
  assertBroken(response, 'config', /One result of `big` put 90000 characters into the prompt/);
  assert.doesNotMatch(response.error, /fewer tools/);

  const usage = { input_tokens: 199_999, output_tokens: 1 };
  const full = { body: { content: [], stop_reason: 'model_context_window_exceeded', usage } };
  assertBroken(
    await converse(t, { api: 'anthropic', server, script: [call('big', { size: 90_000 }), full] }),
    'config',
    /`big`/,
  );
});

test('an error with no id is shown, unless the call gets its own answer too', async (t) => {
  const server = stdio({ tools: [tool('unread'), tool('grumble')] });
  assertBroken(
    await converse(t, { server, script: [call('unread')] }),
    'server',
    /no id: .*Cannot parse the shelf number/,
  );
  assert.equal((await succeed(t, { server, script: [call('grumble')] })).calls[0].outcome, 'ok');
});

test("cookies go back to their own session, beside the suite's", async (t) => {
  let given = 0;
  const { url, requests } = await startHttp(t, { tools: [tool('find')] }, ({ json }, response) => {
    if (json?.method === 'initialize')
      response.setHeader('set-cookie', [`lb=${++given}; Path=/`, 'other=1; Path=/admin']);
  });
  for (const _ of [1, 2]) await succeed(t, { server: { url, headers: { Cookie: 'own=1' } }, script: [call('find')] });
  const cookiesOf = (method) =>
    requests.filter(({ json }) => json?.method === method).map(({ headers }) => headers.cookie);
  assert.deepEqual(cookiesOf('initialize'), ['own=1', 'own=1']);
  assert.deepEqual(cookiesOf('tools/call'), ['own=1; lb=1', 'own=1; lb=2']);
});

const modern = { version: '2026-07-28', tools: [tool('find')] };
const answering =
  (error) =>
  ({ json }) =>
    json?.method === 'tools/call' && error()
      ? { status: 400, body: { jsonrpc: '2.0', id: json.id, error: error() } }
      : undefined;

test("a capability that we lack is no fault of the server's or the model's", async (t) => {
  const error = { code: -32021, message: 'Needs sampling', data: { requiredCapabilities: { sampling: {} } } };
  const overHttp = {
    url: (
      await startHttp(
        t,
        modern,
        answering(() => error),
      )
    ).url,
  };
  for (const server of [overHttp, await transports.stdio(t, { ...modern, errors: { find: error } })]) {
    assertBroken(
      await converse(t, { server, script: [call('find')] }),
      'config',
      /a capability that this client lacks.*sampling/,
    );
  }
});

test('headers that no longer fit a tool call for a new listing, once', async (t) => {
  const error = { code: -32020, message: 'Header mismatch' };
  const listings = ({ requests }) => requests.filter(({ json }) => json?.method === 'tools/list').length;
  const changed = await startHttp(
    t,
    modern,
    answering(() => listings(changed) < 2 && error),
  );
  assert.equal((await succeed(t, { server: { url: changed.url }, script: [call('find')] })).calls[0].outcome, 'ok');

  const stubborn = await startHttp(
    t,
    modern,
    answering(() => error),
  );
  assertBroken(
    await converse(t, { server: { url: stubborn.url }, script: [call('find')] }),
    'server',
    /Header mismatch/,
  );
  assert.equal(listings(stubborn), 2);
});

test('a task that times out is cancelled, in either version', async (t) => {
  const required = { execution: { taskSupport: 'required' } };
  for (const [version, name] of [
    ['2025-11-25', 'oldTask'],
    ['2026-07-28', 'task'],
  ]) {
    const hang = ({ json }) => (json?.method === 'tasks/get' ? new Promise(() => {}) : undefined);
    const { url, requests } = await startHttp(t, { version, tools: [tool(name, {}, required)] }, hang);
    assertBroken(
      await converse(t, { server: { url }, mcp: { timeout: 1500 }, script: [call(name)] }),
      'server',
      /did not answer/,
    );
    assert.deepEqual(
      requests.filter(({ json }) => json?.method === 'tasks/cancel').map(({ json }) => json.params.taskId),
      ['t1'],
    );
  }
});

test("an entry from a client's config works as it is, or names what is missing", async (t) => {
  const { url, requests } = await startHttp(t, { tools: [tool('find')] });
  const server = { type: 'http', url, headers: { Authorization: 'Bearer ${TOKEN}' }, autoApprove: [], disabled: false };
  await succeed(t, { server, mcp: { timeout: 0 }, env: { TOKEN: 'tok-4471-x' } });
  assert.equal(requests[0].headers.authorization, 'Bearer tok-4471-x');
  assertBroken(await converse(t, { server }), 'config', /`headers.Authorization` has \$\{TOKEN\}/);
});
