// Turns a whole reply into the stream that each API would send for it, a few characters an event.

const pieces = (text) => text?.match(/.{1,4}/gs) ?? [];

const events = {
  *chat({ choices: [{ message, finish_reason }], usage }) {
    const { content, tool_calls: calls, role: _, ...rest } = message;
    const chunk = (delta, more) => ({ choices: [{ index: 0, delta, finish_reason: null, ...more }] });
    yield chunk({ role: 'assistant' });
    for (const [key, text] of Object.entries({ ...rest, content })) {
      for (const piece of pieces(text)) yield chunk({ [key]: piece });
    }
    for (const [index, { function: own, ...call }] of calls.entries()) {
      yield chunk({ tool_calls: [{ index, ...call, function: { name: own.name, arguments: '' } }] });
      for (const piece of pieces(own.arguments))
        yield chunk({ tool_calls: [{ index, function: { arguments: piece } }] });
    }
    yield chunk({}, { finish_reason });
    yield { choices: [], usage };
  },
  *responses(response) {
    yield { type: 'response.created', response: { ...response, status: 'in_progress', output: [], error: null } };
    for (const [output_index, item] of response.output.entries()) {
      yield { type: 'response.output_item.done', output_index, item };
    }
    yield { type: `response.${response.status}`, response };
  },
  *anthropic({ content, stop_reason, usage, ...message }) {
    yield { type: 'message_start', message: { ...message, content: [], usage: { ...usage, output_tokens: 1 } } };
    yield { type: 'ping' };
    const blank = { text: { text: '' }, thinking: { thinking: '', signature: '' }, tool_use: { input: {} } };
    for (const [index, block] of content.entries()) {
      yield { type: 'content_block_start', index, content_block: { ...block, ...blank[block.type] } };
      const deltas = [
        ...['text', 'thinking'].flatMap((key) =>
          pieces(block[key]).map((piece) => ({ type: `${key}_delta`, [key]: piece })),
        ),
        ...(block.signature ? [{ type: 'signature_delta', signature: block.signature }] : []),
        ...pieces(JSON.stringify(block.input)).map((partial_json) => ({ type: 'input_json_delta', partial_json })),
      ];
      for (const delta of deltas) yield { type: 'content_block_delta', index, delta };
      yield { type: 'content_block_stop', index };
    }
    yield { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: usage.output_tokens } };
    yield { type: 'message_stop' };
  },
  *ollama({ message: { content, tool_calls }, ...last }) {
    const chunk = (more) => ({ message: { role: 'assistant', content: '', ...more }, done: false });
    for (const piece of pieces(content)) yield chunk({ content: piece });
    yield chunk({ tool_calls });
    yield { ...chunk({}), ...last };
  },
};

/** `tamper` may change the list of events. */
export function asStream(api, body, tamper = (all) => all) {
  const all = tamper([...events[api](body)]);
  if (api === 'ollama') {
    return {
      headers: { 'content-type': 'application/x-ndjson' },
      body: all.map((one) => `${JSON.stringify(one)}\n`).join(''),
    };
  }
  const frames = all.map((one) => `${one.type ? `event: ${one.type}\n` : ''}data: ${JSON.stringify(one)}\n\n`);
  return {
    headers: { 'content-type': 'text/event-stream' },
    body: `: hello\n\n${frames.join('')}${api === 'chat' ? 'data: [DONE]\n\n' : ''}`,
  };
}
