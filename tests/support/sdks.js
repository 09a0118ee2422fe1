// What the vendors' own SDKs read from a reply: its text, its calls and its counts of tokens.

import Anthropic from '@anthropic-ai/sdk';
import { Ollama } from 'ollama';
import OpenAI from 'openai';

export const isStream = ({ api, body, status }) =>
  status === 200 && (api === 'ollama' ? /}\n{/.test(body) : !body.trimStart().startsWith('{'));

function parsed(text) {
  try {
    return JSON.parse(text || '{}') ?? {};
  } catch {
    return text;
  }
}

const textOf = (blocks, type) =>
  blocks.map((block) => (block.type === type ? block.text : (block.refusal ?? ''))).join('');
const ASKED = { model: 'any', messages: [], max_tokens: 1 };

const readers = {
  async chat(options, stream) {
    const { completions } = new OpenAI(options).chat;
    const pieces = [];
    const streaming =
      stream && completions.stream(ASKED).on('chunk', ({ choices }) => pieces.push(choices?.[0]?.delta?.content));
    const reply = await (stream ? streaming.finalChatCompletion() : completions.create(ASKED));
    // Mistral's pieces are lists of blocks while the model thinks, and the SDK joins them as if they were text.
    if (pieces.some(Array.isArray))
      reply.choices[0].message.content = pieces
        .flat()
        .map((one) => (one?.type ? one : { type: 'text', text: one ?? '' }));
    const isCut = reply.choices[0].finish_reason === 'length';
    const { content, refusal, tool_calls: calls } = reply.choices[0].message;
    return {
      reply,
      text: Array.isArray(content) ? textOf(content, 'text') : content || refusal || '',
      calls: (calls ?? []).map(({ function: { name, arguments: input } }) => ({
        name,
        input: isCut && !input ? '' : parsed(input),
      })),
      usage: { prompt: reply.usage?.prompt_tokens, cached: reply.usage?.prompt_tokens_details?.cached_tokens },
    };
  },

  async responses(options, stream) {
    const { responses } = new OpenAI(options);
    const done = [];
    const streaming = stream && responses.stream(ASKED).on('response.output_item.done', ({ item }) => done.push(item));
    const reply = await (stream ? streaming.finalResponse() : responses.create(ASKED));
    // ChatGPT's backend does not repeat the items at the end.
    const items = (type) => (reply.output.length > 0 ? reply.output : done).filter((item) => item.type === type);
    const { input_tokens: prompt, output_tokens: completion, input_tokens_details: details } = reply.usage ?? {};
    return {
      reply,
      text: textOf(
        items('message').flatMap(({ content }) => content),
        'output_text',
      ),
      calls: items('function_call').map(({ name, arguments: input }) => ({ name, input: parsed(input) })),
      usage: { prompt, completion, cached: details?.cached_tokens },
    };
  },

  async anthropic(options, stream) {
    const { messages } = new Anthropic(options).beta;
    const reply = await (stream ? messages.stream(ASKED).finalMessage() : messages.create(ASKED));
    const { input_tokens: fresh, cache_read_input_tokens: cached, cache_creation_input_tokens: written } = reply.usage;
    return {
      reply,
      text: textOf(reply.content, 'text'),
      calls: reply.content.filter(({ type }) => type === 'tool_use').map(({ name, input }) => ({ name, input })),
      usage: { prompt: fresh + (cached ?? 0) + (written ?? 0), completion: reply.usage.output_tokens, cached },
    };
  },

  async ollama({ fetch }, stream) {
    const reply = await new Ollama({ fetch }).chat({ ...ASKED, stream });
    const parts = stream ? await Array.fromAsync(reply) : [reply];
    const calls = parts.flatMap(({ message }) => message.tool_calls ?? []);
    return {
      reply: parts,
      text: parts.map(({ message }) => message.content).join(''),
      calls: calls.map(({ function: { name, arguments: input } }) => ({ name, input })),
      usage: { prompt: parts.at(-1).prompt_eval_count, completion: parts.at(-1).eval_count },
    };
  },
};

/** No request leaves the process. */
export async function readBySdk(exchange) {
  const { api, status } = exchange;
  // Some recordings keep only each event's data, and Anthropic's SDK goes by its name.
  const lacksNames = api === 'anthropic' && !/^event:/m.test(exchange.body);
  const named = (line) => `event: ${JSON.parse(line.slice(6)).type}\n${line}`;
  const body = lacksNames ? exchange.body.replace(/^data: {.*/gm, named) : exchange.body;
  const headers = { 'content-type': isStream(exchange) ? 'text/event-stream' : 'application/json' };
  const options = {
    apiKey: 'none',
    maxRetries: 0,
    logLevel: 'off',
    fetch: async () => new Response(body, { status, headers }),
  };
  const { reply, usage, ...read } = await readers[api](options, isStream(exchange));
  const counted = Object.entries(usage).filter(([, count]) => Number.isInteger(count));
  return { ...read, usage: Object.fromEntries(counted), raw: body + JSON.stringify(reply) };
}
