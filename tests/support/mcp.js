// Scripted MCP servers over each transport, and the example library server.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { listen } from './http.js';
import { session } from './mcp-session.js';

export { tool } from './mcp-session.js';

export const STDIO_SERVER = fileURLToPath(new URL('mcp-stdio.js', import.meta.url));
export const library = {
  name: 'library',
  command: fileURLToPath(new URL('../../target/debug/library-server', import.meta.url)),
};

export const stdio = (spec, more) => ({
  command: process.execPath,
  args: [STDIO_SERVER, JSON.stringify(spec)],
  ...more,
});

const event = (message) => `data: ${JSON.stringify({ jsonrpc: '2.0', ...message })}\n\n`;
const EVENT_STREAM = { 'content-type': 'text/event-stream' };

/** Streamable HTTP. `intercept` sees each request first, and may answer it. */
export async function startHttp(t, spec, intercept = () => {}, create = undefined) {
  const sessions = new Map();
  const requests = [];
  let opened = 0;
  const open = () => {
    const own = { handle: session(spec, (message) => own.stream.write(event(message))) };
    return own;
  };
  const stateless = open();
  const handle = async (request, response) => {
    requests.push(request);
    const early = await intercept(request, response);
    if (early || response.destroyed || response.headersSent) return early;
    const { method, headers, json } = request;
    const id = json?.method === 'initialize' ? `s${++opened}` : headers['mcp-session-id'];
    if (json?.method === 'initialize') sessions.set(id, open());
    if (method === 'DELETE') sessions.delete(id);
    if (method !== 'POST') return { status: method === 'GET' ? 405 : 200 };
    const own = spec.version === '2026-07-28' ? stateless : sessions.get(id);
    if (!own)
      return id
        ? { status: 404 }
        : { status: 400, body: { jsonrpc: '2.0', id: null, error: { code: -32000, message: 'No session' } } };
    if (json.method !== 'tools/call') {
      const body = await own.handle(json);
      return { status: body ? 200 : 202, headers: id ? { 'mcp-session-id': id } : {}, body };
    }
    own.stream = response.writeHead(200, EVENT_STREAM);
    response.end(event(await own.handle(json)));
    return undefined;
  };
  return { url: `${await listen(t, handle, create)}/mcp`, requests, sessions };
}

/** HTTP+SSE, as in 2024-11-05. */
export async function startSse(t, spec, endpoint = '/messages') {
  const sessions = [];
  const url = await listen(t, ({ method, path, query, json }, response) => {
    if (method === 'GET') {
      response.writeHead(200, EVENT_STREAM).write(`event: endpoint\ndata: ${endpoint}?session=${sessions.length}\n\n`);
      const send = (message) => message && response.write(event(message));
      const handle = session({ version: '2024-11-05', ...spec }, send);
      sessions.push((message) => handle(message).then(send));
      return undefined;
    }
    if (path === '/sse') return { status: 405 };
    sessions[query.get('session')](json);
    return { status: 202 };
  });
  return { url: `${url}/sse` };
}

/** A server's config for each way that a spec can be served. */
export const transports = {
  stdio: (_, spec) => stdio(spec),
  http: async (t, spec) => ({ url: (await startHttp(t, spec)).url }),
  sse: startSse,
  'stdio, 2026-07-28': (_, spec) => stdio({ ...spec, version: '2026-07-28' }),
  'http, 2026-07-28': async (t, spec) => ({ url: (await startHttp(t, { ...spec, version: '2026-07-28' })).url }),
};

export async function startLibrary(t) {
  const child = spawn(library.command, ['--http', '0'], { stdio: ['ignore', 'pipe', 'inherit'] });
  t.after(() => child.kill());
  return String((await once(child.stdout, 'data'))[0]).trim();
}
