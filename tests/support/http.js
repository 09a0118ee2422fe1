// HTTP servers on loopback that close with their test.

import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';

/** `handle` returns `{status, headers, body}`, or nothing when it has written the response itself. */
export async function listen(t, handle, create = createServer) {
  const server = create(async (incoming, response) => {
    const raw = await text(incoming).catch(() => '');
    const { pathname: path, searchParams: query } = new URL(incoming.url, 'http://localhost');
    const json = incoming.headers['content-type']?.includes('json') && raw ? JSON.parse(raw) : undefined;
    const { method, headers, url } = incoming;
    const reply = await handle({ method, url, path, query, headers, raw, json }, response);
    if (!reply) return;
    response.writeHead(reply.status ?? 200, { 'content-type': 'application/json', ...reply.headers });
    response.end(typeof reply.body === 'string' ? reply.body : JSON.stringify(reply.body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => {
    server.closeAllConnections();
    server.close();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

/** A port that was ours a moment ago, and on which nobody listens now. */
export async function freePort() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}
