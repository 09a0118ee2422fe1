// One address that answers every model API, and keeps each request in a form that can be compared.

import { listen } from './http.js';
import { read, write } from './model.js';
import { asStream } from './stream.js';

/** Headers that any HTTP client adds, or that only name the client. */
const PLUMBING =
  /^(host|connection|accept.*|content-(type|length)|user-agent|sec-fetch-mode|x-stainless-.*|x-promptfoo-.*|amz-sdk-.*|x-amz-user-agent|transfer-encoding|cookie)$/;

const asText = (value) => (typeof value === 'string' ? value : JSON.stringify(value));
const gemini = {
  isFor: ({ path }) => /:(stream)?generateContent$/i.test(path),
  /** Google's own API in the terms of its compatible one. */
  read({ contents, system_instruction, generationConfig, tools, ...rest }) {
    const { topP, topK, maxOutputTokens, stopSequences, ...others } = generationConfig;
    const settings = { top_p: topP, top_k: topK, max_tokens: maxOutputTokens, stop: stopSequences, ...others, ...rest };
    const declared = (tools ?? []).flatMap(({ functionDeclarations }) => functionDeclarations);
    const system = system_instruction?.parts.map(({ text }) => text).join('\n\n') ?? '';
    return {
      settings,
      system,
      said: contents.map(({ parts }) => parts[0].text),
      tools: declared.map(({ name }) => name),
    };
  },
  write({ text, calls, refusal }) {
    const parts = [...(text ? [{ text }] : []), ...calls.map(({ name, args }) => ({ functionCall: { name, args } }))];
    const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 5, totalTokenCount: 15 };
    return {
      candidates: [{ content: { role: 'model', parts }, finishReason: refusal ? 'SAFETY' : 'STOP' }],
      usageMetadata,
    };
  },
};

const refusals = {
  chat: (body) => Object.assign(body.choices[0], { finish_reason: 'content_filter' }),
  responses: (body) => Object.assign(body.output[0], { content: [{ type: 'refusal', refusal: 'Blocked' }] }),
  anthropic: (body) => Object.assign(body, { stop_reason: 'refusal', stop_details: { type: 'refusal' } }),
  ollama() {},
};

/** `{a: {b: 1}}` as `{'a.b': 1}`. A list is one value. */
function leaves(value, prefix) {
  if (value === undefined) return [];
  if (value?.constructor !== Object) return [[prefix, asText(value)]];
  return Object.entries(value).flatMap(([key, inner]) => leaves(inner, prefix ? `${prefix}.${key}` : key));
}

function describe(incoming) {
  const headers = Object.fromEntries(Object.entries(incoming.headers).filter(([name]) => !PLUMBING.test(name)));
  const url = decodeURIComponent(incoming.url);
  if (gemini.isFor(incoming)) {
    const { settings, ...conversation } = gemini.read(incoming.json);
    return Object.fromEntries(leaves({ url, headers, ...settings, ...conversation }));
  }
  const { body, system, said, tools } = read(incoming);
  const { messages: _, input: __, instructions: ___, ...settings } = body;
  const strict = body.tools?.map((tool) => (tool.function ?? tool).strict ?? null).find((flag) => flag !== null);
  return Object.fromEntries(
    leaves({ url, headers, ...settings, system, said, tools: tools.map(({ name }) => name), strict }),
  );
}

/** `gateway.reply` is what it answers next: `{text, calls, refusal}`. `gateway.last` is the last request. */
export async function startGateway(t, create = undefined) {
  const gateway = { reply: { text: '{"shelf": 4}' } };
  const handle = (incoming) => {
    if (!incoming.json) return { status: 404 };
    gateway.last = describe(incoming);
    gateway.body = incoming.json;
    const reply = { ...gateway.reply, calls: (gateway.reply.calls ?? []).map((one) => ({ id: 'call12345', ...one })) };
    if (gemini.isFor(incoming)) return { body: gemini.write(reply) };
    const request = read(incoming);
    const body = {
      id: 'r1',
      object: 'chat.completion',
      created: 1,
      model: 'm',
      ...write[request.api](reply, [10, 5], request),
    };
    if (request.api === 'chat') {
      Object.assign(body.usage, { total_tokens: 15 });
      Object.assign(body.choices[0], { index: 0, finish_reason: reply.calls.length > 0 ? 'tool_calls' : 'stop' });
      if (reply.calls.length === 0) body.choices[0].message.tool_calls = undefined;
    }
    if (reply.refusal) refusals[request.api](body);
    if (!request.body.stream) return { body };
    return asStream(request.api, request.api === 'chat' ? write.chat(reply, [10, 5]) : body);
  };
  gateway.url = await listen(t, handle, create);
  return gateway;
}

/** `{KEY: [THEIRS, OURS]}` for each key of two requests that differs. */
export function differences(theirs, ours) {
  const keys = new Set([...Object.keys(theirs), ...Object.keys(ours)]);
  return Object.fromEntries(
    [...keys].filter((key) => theirs[key] !== ours[key]).map((key) => [key, [theirs[key], ours[key]]]),
  );
}
