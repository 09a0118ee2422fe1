// A model behind Anthropic's API, in a process of its own so that its work counts against nobody.
// Usage: node model.js CALLS DELAY_MS. It prints its URL, and ends with its input.

import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const [calls = 3, delay = 0] = process.argv.slice(2).map(Number);
let requests = 0;

/**
 * Says "Done" only when each call's real result has come back, so that no loop can skip the work.
 * @param {{ role: string, content: unknown }[]} messages
 */
function reply(messages) {
  const step = messages.filter(({ role }) => role === 'assistant').length;
  const last = JSON.stringify(messages.at(-1)?.content);
  if (step > 0 && !/Echo: |The sum of/.test(last)) return { type: 'text', text: `No result in ${last}` };
  if (step === calls) return { type: 'text', text: 'Done' };
  const call = step % 2 ? { name: 'get-sum', input: { a: requests, b: step } } : undefined;
  return { type: 'tool_use', id: `toolu_${requests}`, name: 'echo', input: { message: `n${requests}` }, ...call };
}

const server = createServer(async (request, response) => {
  const waited = delay > 0 && sleep(delay);
  const { model, messages } = /** @type {any} */ (await json(request));
  requests++;
  const block = reply(messages);
  const stop_reason = block.type === 'text' ? 'end_turn' : 'tool_use';
  const usage = { input_tokens: 100, output_tokens: 10 };
  await waited;
  response.setHeader('content-type', 'application/json');
  response.end(
    JSON.stringify({ id: 'msg', type: 'message', role: 'assistant', model, content: [block], stop_reason, usage }),
  );
});
server.listen(0, '127.0.0.1', () => {
  console.log(`http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`);
});
process.stdin.resume().on('end', () => process.exit());
