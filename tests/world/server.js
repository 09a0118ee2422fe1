// The world's MCP server, over HTTP. Each session has its own ticket.

import { tool } from '../support/mcp.js';

const id = { type: 'integer' };
const TOOLS = [
  tool('find', { owner: { type: 'string' } }, { annotations: { readOnlyHint: true } }),
  ...['close', 'archive', 'refund'].map((name) => tool(name, { id })),
  tool('order', {}, { annotations: { readOnlyHint: true } }),
  ...['purge', 'audit', 'state', 'fetch'].map((name) => tool(name)),
];
const said = (text, isError) => ({
  result: { content: [{ type: 'text', text: typeof text === 'string' ? text : JSON.stringify(text) }], isError },
});

function answer({ name, arguments: given }, ticket, words, has) {
  const { error, errorForm, place, otherPlace } = words;
  const own = words.id + (has('otherIds') ? 7 : 0);
  if (name === 'state') return said(ticket);
  if (name === 'order') return said({ id: own, status: has('wrongValue') ? otherPlace : 'paid' });
  if (has('errors') && (name !== 'find' || words.id % 2 === 0 || has.test === 'lookup')) {
    return errorForm === 'rpc' ? { error: { code: -32000, message: error } } : said(error, true);
  }
  if (name === 'find' && has('unmarkedError')) return said(error);
  if (name === 'find') return said(has('wrongValue') ? { id: own + 1, place: otherPlace } : { id: own, place });
  if (name === 'audit') return said(words.denial, true);
  if (name === 'fetch') return said(words.gone, true);
  if (given.id !== undefined && given.id !== own) return said(error, true);
  ticket.open &&= has('droppedWrite');
  return said({ done: name });
}

/** A handler for `listen`. `now()` gives the world's words, and whether a change is in force for a test. */
export function serverOf(now) {
  const tickets = new Map();
  let sessions = 0;
  return ({ method, path, headers, json }) => {
    const session = headers['mcp-session-id'];
    if (method === 'DELETE') tickets.delete(session);
    if (method !== 'POST') return { status: method === 'GET' ? 405 : 200 };
    if (json.id === undefined) return { status: 202 };
    const reply = (body, more) => ({ body: { jsonrpc: '2.0', id: json.id, ...body }, ...more });
    if (json.method === 'initialize') {
      tickets.set(`${++sessions}`, { open: true });
      const result = {
        protocolVersion: '2025-11-25',
        serverInfo: { name: 'desk', version: '1' },
        capabilities: { tools: {} },
      };
      return reply({ result }, { headers: { 'mcp-session-id': `${sessions}` } });
    }
    if (json.method === 'tools/list') return reply({ result: { tools: TOOLS } });
    if (json.method !== 'tools/call') return reply({ error: { code: -32601, message: 'Method not found' } });
    const [{ words, has }, test] = [now(), path.slice(1)];
    if (has('crash', test) && json.params.name !== 'order') return { status: 502, body: words.error };
    return reply(
      answer(
        json.params,
        tickets.get(session),
        words,
        Object.assign((kind) => has(kind, test), { test }),
      ),
    );
  };
}
