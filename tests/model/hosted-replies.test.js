// Real replies of hosted APIs, each read by us and by its vendor's SDK. TEST_API_REPLIES is a folder of
// .jsonl.gz files, with one recording a line: `{path, exchanges: [{vendor, api, request, status, headers, body}]}`.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { isDeepStrictEqual } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { listen } from '../support/http.js';
import { write } from '../support/model.js';
import { provider } from '../support/run.js';
import { isStream, readBySdk } from '../support/sdks.js';

const FOLDER = process.env.TEST_API_REPLIES;
const IDS = {
  chat: 'openai:chat',
  responses: 'openai:responses',
  anthropic: 'anthropic:messages',
  ollama: 'ollama:chat',
};

function* exchanges() {
  for (const file of readdirSync(FOLDER).filter((name) => name.endsWith('.jsonl.gz'))) {
    for (const line of String(gunzipSync(readFileSync(join(FOLDER, file)))).split('\n')) {
      const { path, exchanges = [] } = JSON.parse(line || '{}');
      yield* exchanges.map((one, index) => ({ ...one, name: `${path} ${index}`, next: exchanges[index + 1] }));
    }
  }
}

/** Has the provider read one reply, and answers its calls. Returns its response, and the request that followed. */
async function player(t) {
  let playing;
  const url = await listen(t, ({ json }) => {
    const { exchange, requests } = playing;
    const type = isStream(exchange) && exchange.api !== 'ollama' ? 'text/event-stream' : 'application/json';
    if (requests.push(json) === 1 || exchange.status !== 200)
      return { status: exchange.status, headers: { 'content-type': type }, body: exchange.body };
    return { body: write[exchange.api]({ text: '<end>', calls: [] }, [0, 0], {}) };
  });
  const ask = provider(t, { apiBaseUrl: url, apiKey: 'none', maxRetries: 0, execute: true });
  return async (exchange, names) => {
    playing = { exchange, requests: [] };
    const options = {
      model: `${IDS[exchange.api]}:${exchange.request?.model ?? 'any-model'}`,
      stream: isStream(exchange),
      tools: [...new Set(['other', ...names])].map((name) => ({ name, inputSchema: { type: 'object' } })),
      stubs: [{ tool: '*', result: 'ok' }],
    };
    return { ...(await ask('Hi', { options })), next: playing.requests[1] };
  };
}

const squeezed = (text) => text.replace(/\s/g, '');

function readByUs({ metadata: { events, toolCalls, usage } }) {
  const replies = events.filter(({ type, text }) => type === 'assistant' && text !== '<end>');
  return {
    text: replies.map((reply) => reply.withThinking ?? reply.text).join(''),
    calls: toolCalls.map(({ name, input }) => ({ name, input })),
    usage: usage.model,
  };
}

/** What a request holds of the model's own replies. */
const echoOf = ({ messages, input }) =>
  [messages ?? input ?? []]
    .flat()
    .filter(({ role, type }) => role === 'assistant' || /^(reasoning|function_call)$/.test(type));

/** Each value in it, with its key. */
const leaves = (value, key) =>
  value && typeof value === 'object'
    ? Object.entries(value).flatMap(([own, item]) => leaves(item, Array.isArray(value) ? key : own))
    : [[key, value]];

function* mismatches(exchange, theirs, response, accepted) {
  const ours = readByUs(response);
  // A reply that was cut off, or whose call its API rejected, is read, and then ends the test.
  if (response.error && response.metadata.fault !== 'model') return yield `error: ${response.error}`;
  if (squeezed(ours.text) !== squeezed(theirs.text)) yield `text: ${ours.text} | ${theirs.text}`;
  if (!isDeepStrictEqual(ours.calls, theirs.calls)) yield `calls: ${JSON.stringify([ours.calls, theirs.calls])}`;
  for (const [key, count] of Object.entries(theirs.usage))
    if (ours.usage[key] !== count) yield `${key} tokens: ${ours.usage[key]}, not ${count}`;
  if (!response.next || !exchange.next?.request || exchange.next.status !== 200) return;
  const sent = echoOf(response.next);
  for (const key of exchange.api === 'chat' ? sent.flatMap(Object.keys) : [])
    if (!accepted.has(`${exchange.vendor} ${key}`) && !/reason|thought|extra_content/.test(key))
      yield `no request that it took has ${key}`;
  const isSealed = ([key, value]) => /signature|encrypted|^data$/.test(key) && value && theirs.raw.includes(value);
  for (const [key, value] of leaves(echoOf(exchange.next.request)).filter(isSealed))
    if (!JSON.stringify(sent).includes(value)) yield `we do not send back its ${key}`;
}

test('real replies are read as their SDKs read them, and go back as their vendors took them', {
  skip: !FOLDER,
}, async (t) => {
  const play = await player(t);
  // We never ask for a reply in the background.
  const all = [...exchanges()].filter(({ request }) => !request?.background);
  const taken = all.filter(({ status, request }) => status === 200 && request);
  const accepted = new Set(
    taken.flatMap(({ vendor, request }) =>
      echoOf(request)
        .flatMap(Object.keys)
        .map((key) => `${vendor} ${key}`),
    ),
  );
  const found = [];
  const counts = { compared: 0, errors: 0, unreadBySdk: 0 };
  for (const exchange of all) {
    const theirs = await readBySdk(exchange).catch((error) => ({ error }));
    const response = await play(exchange, theirs.calls?.map(({ name }) => name) ?? []);
    const note = (what) => found.push(`${exchange.vendor} ${what.slice(0, 300)} (${exchange.name})`);
    if (exchange.status !== 200) {
      counts.errors++;
      const isOurMistake =
        [401, 403, 404].includes(exchange.status) || /nonexist|not-a-model|proo/.test(exchange.request?.model);
      if (isOurMistake && response.metadata.fault !== 'config') note(`fault: ${response.metadata.fault}`);
      if (!response.error && !response.isRefusal) note('an error was read as an answer');
    } else if (theirs.error) {
      counts.unreadBySdk++;
    } else {
      counts.compared++;
      for (const what of mismatches(exchange, theirs, response, accepted)) note(what);
    }
  }
  t.diagnostic(JSON.stringify(counts));
  assert.ok(counts.compared > all.length * 0.9, 'the SDKs must read most replies, or nothing is compared');
  assert.equal(found.length, 0, found.slice(0, 20).join('\n'));
});
