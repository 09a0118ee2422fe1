// One small case for each way in which a hosted API was seen to depart from the one that it imitates.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { assertBroken, command, converse, folder, provider, succeed } from '../support/run.js';

const image = (data) => ({ content: [{ type: 'image', mimeType: 'image/png', data }] });
const server = stdio({
  tools: ['look', 'photo', 'scan'].map((name) => tool(name)),
  results: { photo: image('AAAA'), scan: image('BBBB') },
});
const refusal = (message, status = 400) => ({ status, body: { error: { message } } });
const streamOf = (...events) => ({
  headers: { 'content-type': 'text/event-stream' },
  body: events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(''),
});
const sent = ({ body }) => JSON.stringify(body);

test('only what an API takes goes back to it, and a key that it names is dropped', async (t) => {
  const first = { ...call('look'), extra: { channel: 'analysis', reasoning: 'Hm.', reasoning_content: 'Hm.' } };
  const second = (request) =>
    /"reasoning"/.test(sent(request)) ? refusal("property 'reasoning' is unsupported") : 'Done.';
  const { requests, warnings } = await succeed(t, { server, stream: true, script: [first, second] });
  const keys = requests.slice(1).map(({ body }) => Object.keys(body.messages.at(-2)).sort().join());
  assert.deepEqual(keys, [
    'content,reasoning,reasoning_content,role,tool_calls',
    'content,reasoning_content,role,tool_calls',
  ]);
  assert.deepEqual(warnings, ['setting_ignored']);
});

test('a request with an image is tried once without it, whatever the words of its refusal', async (t) => {
  for (const refused of [refusal('unknown variant `image_url`'), refusal('No endpoints', 404), refusal('Nein', 422)]) {
    const script = [call('photo'), (request) => (/AAAA/.test(sent(request)) ? refused : 'Done.')];
    const { warnings, requests } = await succeed(t, { server, script });
    assert.deepEqual([warnings, requests.length], [['image_dropped'], 3]);
  }
  const always = await converse(t, { server, script: [call('photo'), refusal('Nein')] });
  assertBroken(always, 'api', /Nein/);
  assert.equal(always.requests.length, 3);
});

test('one bad image costs no other test its images', async (t) => {
  const model = await startModel(t, (request) => {
    if (request.step === 0) return call(request.said[0]);
    return /AAAA/.test(sent(request)) ? refusal('It is corrupt') : 'Done.';
  });
  const ask = provider(t, { ...model.config(), mcp: { server } });
  assert.deepEqual([(await ask('photo')).output, (await ask('scan')).metadata.warnings], ['Done.', []]);
  assert.match(sent(model.requests.at(-1)), /BBBB/);
});

test("a cloud that refuses the request's cache marker keeps the tool's", async (t) => {
  const script = ({ body }) =>
    body.cache_control ? refusal('cache_control: Extra inputs are not permitted') : 'Done.';
  const { requests } = await succeed(t, { api: 'anthropic', server, script });
  assert.deepEqual(requests.at(-1).body.tools.at(-1).cache_control, { type: 'ephemeral' });
});

test('an empty function_call is no call, and a stream may end in its count of tokens', async (t) => {
  const extra = { function_call: { name: '', arguments: '' } };
  assert.deepEqual((await succeed(t, { server, script: [{ text: 'Four.', extra }] })).calls, []);
  const piece = { choices: [{ delta: { content: 'Four.', ...extra } }] };
  const counted = streamOf(piece, { choices: [], usage: { prompt_tokens: 9, completion_tokens: 2 } });
  assert.equal((await succeed(t, { stream: true, script: [counted] })).output, 'Four.');
  assertBroken(await converse(t, { stream: true, maxRetries: 0, script: [streamOf(piece)] }), 'api', /ended before/);
});

test("a 400 that names the model is the config's fault", async (t) => {
  assertBroken(
    await converse(t, { name: 'gtp-5', script: [refusal('Modèle inconnu: gtp-5')] }),
    'config',
    /model's name/,
  );
});

test('cached tokens are counted under each of their names, and none at all are unknown', async (t) => {
  const choices = [{ message: { content: 'Four.' }, finish_reason: 'stop' }];
  for (const key of ['num_cached_tokens', 'cached_tokens']) {
    const { tokenUsage } = await succeed(t, { script: [{ body: { choices, usage: { prompt_tokens: 9, [key]: 4 } } }] });
    assert.equal(tokenUsage.cached, 4);
  }
  const response = await succeed(t, { script: [{ body: { choices } }] });
  const row = {
    provider: { id: 'a' },
    success: true,
    response,
    gradingResult: { pass: true, assertion: { type: 'equals' } },
  };
  const cwd = folder(t, { 'out.json': { results: { results: [row] } } });
  const { stdout, status } = await command(['report', 'out.json'], { cwd });
  assert.deepEqual([status, /\b0 tokens/.test(stdout)], [0, false]);
});

test("a stream's reasoning goes back as its finished item had it", async (t) => {
  const item = (encrypted_content) => ({ type: 'reasoning', id: 'r', summary: [], encrypted_content });
  const output = [item('at the end'), { type: 'function_call', call_id: 'c', name: 'look', arguments: '{}' }];
  const first = streamOf(
    { type: 'response.output_item.done', item: item('when done') },
    { type: 'response.completed', response: { status: 'completed', output } },
  );
  const { requests } = await succeed(t, { api: 'responses', server, stream: true, script: [first] });
  assert.equal(requests[1].body.input[1].encrypted_content, 'when done');
});

test("a reply that comes whole in a stream's first event is read", async (t) => {
  const content = [{ type: 'tool_use', id: 'a', name: 'look', input: {} }];
  const first = streamOf(
    { type: 'message_start', message: { content, stop_reason: 'tool_use' } },
    { type: 'message_stop' },
  );
  const { calls } = await succeed(t, { api: 'anthropic', server, stream: true, script: [first] });
  assert.equal(calls[0].outcome, 'ok');
});

test('a setting from a variable makes a recording stale, and tells two columns apart', async (t) => {
  const [basePath, model] = [folder(t), await startModel(t, [])];
  const under = (mode, env) => provider(t, { ...model.config(), basePath, recording: { dir: 'tapes', mode } }, env)();
  const plain = await under('record');
  const warm = await under('replay', { OPENAI_TEMPERATURE: '1' });
  assertBroken(warm, 'recording', /temperature/);
  assert.notEqual(warm.metadata.settingsHash, plain.metadata.settingsHash);
});
