// A scripted model behind all four APIs. It refuses what the vendors refuse.

import { createHash } from 'node:crypto';
import { listen } from './http.js';
import { asStream } from './stream.js';
import { complaint } from './vendors.js';

export const APIS = ['chat', 'responses', 'anthropic', 'ollama'];
export const KEY = 'sk-test-0123456789';

const IDS = {
  chat: 'openai:chat',
  responses: 'openai:responses',
  anthropic: 'anthropic:messages',
  ollama: 'ollama:chat',
};
const PATHS = {
  '/chat/completions': 'chat',
  '/responses': 'responses',
  '/messages': 'anthropic',
  '/api/chat': 'ollama',
  // Bedrock and Vertex
  '/invoke': 'anthropic',
  awPredict: 'anthropic',
};

const textOf = (content) =>
  Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : (content ?? '');
const asText = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

/** One history for every API: `{said: role, text}`, `{calls}` and `{result}` entries. */
function historyOf(api, body) {
  const input = typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : body.input;
  return (body.messages ?? input).flatMap((m) => {
    if (m.role === 'system' || m.type === 'reasoning') return [];
    if (m.role === 'tool') return { result: { id: m.tool_call_id, text: m.content } };
    if (m.type === 'function_call') return { calls: [{ id: m.call_id, name: m.name, args: m.arguments }] };
    if (m.type === 'function_call_output') return { result: { id: m.call_id, text: textOf(m.output) } };
    const blocks = (type) => (Array.isArray(m.content) ? m.content.filter((block) => block.type === type) : []);
    const results = blocks('tool_result').map((b) => ({ result: { id: b.tool_use_id, text: textOf(b.content) } }));
    const args = (value) => (api === 'chat' ? value : JSON.stringify(value));
    const calls = [
      ...blocks('tool_use').map(({ id, name, input }) => ({ id, name, args: args(input) })),
      ...(m.tool_calls ?? []).map(({ id, function: f }) => ({ id, name: f.name, args: args(f.arguments) })),
    ];
    return results.length > 0 ? results : { said: m.role, text: textOf(m.content), calls };
  });
}

export function read({ path, headers, json: body }) {
  const api = Object.entries(PATHS).find(([ending]) => path.endsWith(ending))?.[1];
  const history = historyOf(api, body);
  const inMessages = [body.messages ?? body.input].flat().find((m) => m.role === 'system')?.content;
  const system = [body.system, body.instructions, inMessages].filter(Boolean).map(textOf).join('\n\n');
  const tools = (body.tools ?? []).map((tool) => tool.function ?? tool);
  const isModels = (entry) => entry?.said === 'assistant' || (entry?.calls && !entry.said);
  return {
    api,
    path,
    headers,
    body,
    system,
    history,
    tools: tools.map(({ name, description, ...tool }) => ({
      name,
      description,
      schema: tool.parameters ?? tool.input_schema,
    })),
    results: history.flatMap(({ result }) => result?.text ?? []),
    said: history.filter(({ said }) => said === 'user').map(({ text }) => text),
    step: history.filter((entry, index) => isModels(entry) && !isModels(history[index - 1])).length,
    signature: createHash('sha256')
      .update(JSON.stringify([system, tools.map(({ name }) => name)]))
      .digest('hex'),
  };
}

export const write = {
  chat: ({ text, calls, cut, extra }, usage) => ({
    choices: [
      {
        finish_reason: cut ? 'length' : 'stop',
        message: {
          role: 'assistant',
          content: text ?? null,
          tool_calls: calls.map(({ id, name, args }) => ({
            id,
            type: 'function',
            function: { name, arguments: asText(args) },
          })),
          ...extra,
        },
      },
    ],
    usage: { prompt_tokens: usage[0], completion_tokens: usage[1] },
  }),
  responses: ({ text, calls, cut, thinking }, usage) => ({
    status: cut ? 'incomplete' : 'completed',
    output: [
      ...(thinking ? [{ type: 'reasoning', encrypted_content: thinking, summary: [] }] : []),
      ...(text === undefined ? [] : [{ type: 'message', role: 'assistant', content: [{ type: 'output_text', text }] }]),
      ...calls.map(({ id, name, args }) => ({
        type: 'function_call',
        id: 'fc',
        call_id: id,
        name,
        arguments: asText(args),
      })),
    ],
    usage: { input_tokens: usage[0], output_tokens: usage[1] },
  }),
  anthropic: ({ text, calls, cut, thinking }, usage, { signature }) => ({
    type: 'message',
    role: 'assistant',
    stop_reason: cut ? 'max_tokens' : calls.length > 0 ? 'tool_use' : 'end_turn',
    content: [
      ...(thinking ? [{ type: 'thinking', thinking, signature }] : []),
      ...(text === undefined ? [] : [{ type: 'text', text }]),
      ...calls.map(({ id, name, args }) => ({ type: 'tool_use', id, name, input: args })),
    ],
    usage: { input_tokens: usage[0], output_tokens: usage[1] },
  }),
  ollama: ({ text, calls, cut }, usage) => ({
    message: {
      role: 'assistant',
      content: text ?? '',
      tool_calls: calls.map(({ name, args }) => ({ function: { name, arguments: args } })),
    },
    done: true,
    done_reason: cut ? 'length' : 'stop',
    prompt_eval_count: usage[0],
    eval_count: usage[1],
  }),
};

/** A reply with one call. */
export const call = (name, args = {}) => ({ calls: [{ name, args }] });

/**
 * `script` is a list with a reply for each step of a conversation, or a function of the request.
 * A reply is text, `{text, calls, cut, thinking, extra, usage, tamper}`, or `{status, headers, body}` as is.
 */
export async function startModel(t, script, { keep = true } = {}) {
  const requests = [];
  const url = await listen(t, async (incoming) => {
    const request = read(incoming);
    if (keep) requests.push(request);
    const { api, headers, step } = request;
    const key = headers['x-api-key'] ?? headers['api-key'] ?? headers.authorization?.replace('Bearer ', '');
    if (key !== KEY && api !== 'ollama')
      return { status: 401, body: { error: { message: `Incorrect API key: ${key}` } } };
    const refused = complaint(request);
    if (refused) return { status: 400, body: { error: { message: refused } } };

    const next = Array.isArray(script) ? (script[step] ?? 'Done.') : script;
    const given = await (typeof next === 'function' ? next(request) : next);
    const reply = typeof given === 'string' ? { text: given } : given;
    if (reply.status || reply.body) return reply;
    const calls = (reply.calls ?? []).map((one, index) => ({ id: `c${step}_${index}`, args: {}, ...one }));
    const body = write[api]({ ...reply, calls }, reply.usage ?? [10, 5], request);
    return request.body.stream ? asStream(api, body, reply.tamper) : { body };
  });
  const config = (api = 'chat', name = 'scripted') => ({
    model: `${IDS[api]}:${name}`,
    apiBaseUrl: `${url}/v1`,
    apiKey: KEY,
  });
  return { url, requests, config };
}
