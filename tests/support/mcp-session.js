// One session of a scripted MCP server, on no SDK, so that it can misbehave in any way.
//
// The spec is plain JSON:
//   tools, pages      the catalog; `pages` maps a cursor to a whole tools/list result
//   results, errors   by tool name. Any other tool answers with its arguments, or as in `behaviours`.
//   version           the protocol version; probe: 'silent' or 'exit' for server/discover
//   log               a file that gets a line for each call

import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

export const tool = (name, properties = {}, more = {}) => ({
  name,
  inputSchema: { type: 'object', properties },
  ...more,
});

const said = (text) => ({ content: [{ type: 'text', text: typeof text === 'string' ? text : JSON.stringify(text) }] });
const never = () => new Promise(() => {});
const FORM = {
  message: 'Which card?',
  requestedSchema: { type: 'object', properties: { card: { type: 'string' } }, required: ['card'] },
};

export function session(spec, send) {
  const isModern = spec.version === '2026-07-28';
  const tools = [...(spec.tools ?? [])];
  const asked = new Map();
  let count = 0;
  let polls = 0;
  let listings = 0;

  const behaviours = {
    count: () => said(String(++count)),
    env: () => said(process.env),
    pid: () => said(String(process.pid)),
    listings: () => said(String(listings)),
    manage({ arguments: { add, notify } }) {
      if (add) tools.push(tool(add));
      if (notify) send({ method: 'notifications/tools/list_changed' });
      return said('ok');
    },
    write: (params) => behaviours.manage(params),
    hang: never,
    big: ({ arguments: { size } }) => said('x'.repeat(size)),
    meta: ({ _meta }) => said(_meta),
    crash() {
      console.error(`first line\npanic: shelf collapsed ${process.env.SHELF_TOKEN ?? ''}`);
      process.exit(3);
    },
    dieLater() {
      setTimeout(() => process.exit(4), 10);
      return said('ok');
    },
    unlock() {
      tools.push(tool('unlocked'));
      if (!isModern) send({ method: 'notifications/tools/list_changed' });
      return said('ok');
    },
    async slow({ _meta: { progressToken } }) {
      for (let progress = 0; progress < 20; progress++) {
        send({ method: 'notifications/progress', params: { progressToken, progress } });
        await sleep(75);
      }
      return said('finished');
    },
    async ask({ inputResponses, requestState }) {
      if (isModern && requestState === 'state-1') return said(inputResponses.card);
      const question = { method: 'elicitation/create', params: FORM };
      if (isModern) return { resultType: 'input_required', requestState: 'state-1', inputRequests: { card: question } };
      const id = `ask-${asked.size}`;
      return said(
        await new Promise((resolve) => {
          asked.set(id, resolve);
          send({ id, ...question });
        }),
      );
    },
    askForEver: () => ({
      resultType: 'input_required',
      inputRequests: { card: { method: 'elicitation/create', params: FORM } },
    }),
    unread() {
      send({ id: null, error: { code: -32700, message: 'Cannot parse the shelf number' } });
      return never();
    },
    async grumble() {
      send({ id: null, error: { code: -32600, message: 'Unknown notification' } });
      await sleep(2500);
      return said('ok');
    },
    oldTask: () => ({ task: { taskId: 't1', status: 'working' } }),
    task: () => ({ resultType: 'task', taskId: 't1', status: 'working', pollIntervalMs: 10 }),
  };

  const about = { capabilities: { tools: { listChanged: spec.listChanged } }, instructions: spec.instructions };
  const unknown = () => Promise.reject({ code: -32601, message: 'Method not found' });
  const methods = {
    'server/discover'() {
      if (spec.probe === 'exit') process.exit(1);
      if (spec.probe === 'silent') return never();
      return isModern
        ? { resultType: 'complete', supportedVersions: [spec.version], ttlMs: 0, cacheScope: 'private', ...about }
        : unknown();
    },
    initialize: () =>
      isModern
        ? unknown()
        : { protocolVersion: spec.version ?? '2025-11-25', serverInfo: { name: 'scripted', version: '1' }, ...about },
    'tools/list'(params) {
      listings++;
      if (spec.generate) return { tools: Array.from({ length: spec.generate }, (_, index) => tool(`t${index}`)) };
      return spec.pages?.[params?.cursor ?? 'first'] ?? { tools };
    },
    'tools/call'(params) {
      if (spec.log) appendFileSync(spec.log, `${params.name} ${JSON.stringify(params.arguments)}\n`);
      if (spec.errors?.[params.name]) throw spec.errors[params.name];
      return (
        spec.results?.[params.name] ??
        behaviours[params.name]?.(params) ??
        said({ tool: params.name, by: spec.id, got: params.arguments })
      );
    },
    'tasks/result': never,
    'tasks/get': () => ({
      taskId: 't1',
      pollIntervalMs: 10,
      ...(++polls < 3 ? { status: 'working' } : { status: 'completed', result: said('task done') }),
    }),
  };

  /** Resolves to the response, or to nothing for a message that has none. */
  return async ({ id, method, params, result }) => {
    if (!method) asked.get(id)?.(result);
    if (!method || id === undefined) return undefined;
    try {
      return { jsonrpc: '2.0', id, result: await (methods[method] ?? unknown)(params) };
    } catch (error) {
      return { jsonrpc: '2.0', id, error };
    }
  };
}
