// A scripted model for real clients, which stream, defer tools, and make side requests.

import { listen } from './http.js';
import { write } from './model.js';
import { asStream } from './stream.js';

/** A model that each client can use. */
export const MODELS = {
  'claude-code': 'anthropic:claude-haiku-4-5',
  codex: 'openai:responses:gpt-5.5',
  'gemini-cli': 'google:gemini-2.5-flash',
  opencode: 'openai:chat:scripted',
};

const SEARCH = 'call_search';
const USAGE = [100, 10];

function declaredIn(body) {
  const lists = [body, ...(Array.isArray(body.input) ? body.input : [])].flatMap(({ tools }) => tools ?? []);
  return lists.flatMap(
    (tool) =>
      tool.functionDeclarations ??
      tool.tools?.map((one) => ({ ...one, namespace: tool.name })) ??
      tool.function ??
      tool,
  );
}

const answers = {
  messages(reply, { model }) {
    const message = write.anthropic(reply, USAGE, {});
    return asStream('anthropic', { id: `msg_${Math.random()}`, model, ...message });
  },
  completions: (reply) => asStream('chat', write.chat(reply, USAGE)),
  responses({ text, calls }) {
    const item = ({ id, name, namespace, args }) => {
      if (name === 'tool_search')
        return { type: 'tool_search_call', call_id: id, execution: 'client', arguments: args };
      if (name === 'exec') return { type: 'custom_tool_call', call_id: id, name, namespace, input: args };
      return { type: 'function_call', call_id: id, name, namespace, arguments: JSON.stringify(args) };
    };
    const said = { type: 'message', id: 'msg', role: 'assistant', content: [{ type: 'output_text', text }] };
    const usage = { input_tokens: USAGE[0], output_tokens: USAGE[1], total_tokens: USAGE[0] + USAGE[1] };
    const output = text ? [said] : calls.map(item);
    const delta = { type: 'response.output_text.delta', item_id: 'msg', delta: text };
    const added = { type: 'response.output_item.added', item: { ...said, content: [] } };
    return asStream('responses', { id: 'resp', status: 'completed', output, usage }, ([first, ...rest]) =>
      text ? [first, added, delta, ...rest] : [first, ...rest],
    );
  },
  streamGenerateContent({ text, calls }) {
    const parts = text ? [{ text }] : calls.map((functionCall) => ({ functionCall }));
    const usageMetadata = { promptTokenCount: USAGE[0], candidatesTokenCount: USAGE[1], totalTokenCount: 110 };
    const event = { candidates: [{ finishReason: 'STOP', content: { role: 'model', parts } }], usageMetadata };
    return { headers: { 'content-type': 'text/event-stream' }, body: `data: ${JSON.stringify(event)}\n\n` };
  },
};

/**
 * `script` has, for each user's message, a reply for each step: text, `{status}`, or a list of calls as
 * `[name, args]`. A name is the server's own, and is looked up among those that the client has declared.
 */
export async function startClientModel(t, script) {
  const requests = [];
  const url = await listen(t, ({ path, raw, json: body }) => {
    const answer = answers[path.split(/[/:]/).at(-1)];
    if (!answer) return { status: 404, body: {} };
    const declared = declaredIn(body);
    const [said] = Object.keys(script).sort((a, b) => raw.lastIndexOf(b) - raw.lastIndexOf(a));
    const isForATitle = declared.length === 0 || body.text?.format;
    if (isForATitle) return answer({ text: 'A title', calls: [] }, body);
    requests.push({ raw, tools: declared.map(({ name, type }) => name ?? type) });

    const idOf = (step) => `call_${Object.keys(script).indexOf(said)}_${step}_`;
    const step = script[said].findIndex((_, index) => !raw.includes(idOf(index)));
    const reply = script[said][step];
    if (reply.status) return { status: reply.status, body: { error: { message: 'The scripted model says no' } } };
    if (typeof reply === 'string') return answer({ text: reply, calls: [] }, body);

    const search = declared.find(({ name, type }) => name === 'ToolSearch' || type === 'tool_search');
    if (search && !raw.includes(SEARCH)) {
      const names = raw.match(/(?<=\\n)mcp__[\w-]+/g);
      const args = search.name ? { query: `select:${names}` } : { query: 'desk library ask', limit: 99 };
      return answer({ calls: [{ id: SEARCH, name: search.name ?? search.type, args }] }, body);
    }
    const plain = (name) => name?.replaceAll('-', '_');
    const calls = reply.map(([own, args = {}], index) => {
      const { name = own, namespace } = declared.find(({ name }) => plain(name)?.endsWith(plain(own))) ?? {};
      return { id: idOf(step) + index, name, namespace, args };
    });
    return answer({ calls }, body);
  });
  const config = (model) => ({
    model,
    apiBaseUrl: `${url}/${model.startsWith('google:') ? 'v1beta/openai' : 'v1'}`,
    apiKey: 'dummy-key-1',
  });
  return { url, requests, config };
}
