// Tests through the scripted ACP agent.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { folder, linesOf, provider } from './run.js';

export const AGENT = fileURLToPath(new URL('agent.js', import.meta.url));

/** The `client` of a config. */
export const agent = (spec, more) => ({ command: process.execPath, args: [AGENT, JSON.stringify(spec)], ...more });

const logs = new WeakMap();

/** One test. `told` has the lines of the agent's log, and `results` what it got for its requests to the proxy. */
export async function throughAgent(t, { turns = [], spec, client, server, prompt, signal, env, ...config }) {
  // A recording is stale under other arguments, so the runs of one test share a log.
  if (!logs.has(t)) logs.set(t, join(folder(t), 'log'));
  const log = config.recording ? logs.get(t) : join(folder(t), 'log');
  writeFileSync(log, '');
  const settings = { client: agent({ turns, log, ...spec }, client), mcp: server && { server }, ...config };
  const response = await provider(t, settings, env)(prompt, { signal });
  const told = linesOf(log).map((line) => JSON.parse(line));
  return {
    ...response,
    told,
    results: told.flatMap(({ result }) => result ?? []),
    calls: response.metadata.toolCalls,
    warnings: response.metadata.warnings.map(({ code }) => code),
  };
}
