// The client that the official conformance suite runs: our provider, with a scripted model that
// calls every tool. It does what a user would when an error or a warning says to log in.

import { logIn } from './browser.js';
import { converse, folder } from './run.js';

const url = process.argv.at(-1);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const { client_id: id, client_secret: secret } = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');
const cleanups = [];
const t = { after: (cleanup) => cleanups.push(cleanup) };
const env = { XDG_CONFIG_HOME: folder(t), CLIENT_SECRET: secret };

const example = { number: 2, integer: 2, string: 'x', boolean: true };
const argumentsOf = ({ properties }) =>
  Object.fromEntries(Object.entries(properties).map(([key, { type }]) => [key, example[type]]));
function script({ tools, step, said }) {
  if (tools.length === 0) return said.at(-1).includes('form') ? '{"action": "accept", "content": {}}' : '###STOP###';
  return step > 0 ? 'Done' : { calls: tools.map(({ name, schema }) => ({ name, args: argumentsOf(schema) })) };
}

const auth = scenario.includes('client-credentials')
  ? { type: 'oauth', clientId: id, clientSecretEnvar: 'CLIENT_SECRET' }
  : undefined;
const client =
  scenario === 'auth/basic-cimd' ? ['--client-id', 'https://conformance-test.local/client-metadata.json'] : [];
if (id && secret) client.push('--client-id', id, '--client-secret-envar', 'CLIENT_SECRET');

let failure;
for (let logins = 0; ; logins++) {
  // `resources` lets the run go on against a scenario's server that has no tools.
  const config = { server: { url, auth }, resources: scenario === 'initialize', user: { instructions: 'Accept.' } };
  const { error, metadata } = await converse(t, { script: scenario === 'initialize' ? [] : script, env, ...config });
  failure = [
    error,
    ...metadata.warnings.filter(({ code }) => code === 'insufficient_scope').map(({ message }) => message),
  ].join('');
  if (!failure.includes('promptfoo-mcp-eval login') || logins === 2) break;
  const scope = failure.match(/--scope '([^']+)'/)?.[1];
  const { status, stderr } = await logIn(url, [...client, ...(scope ? ['--scope', scope] : [])], env);
  failure = status === 0 ? '' : stderr;
  if (failure) break;
}
await Promise.all(cleanups.map((cleanup) => cleanup()));
console.error(failure);
process.exit(failure ? 1 : 0);
