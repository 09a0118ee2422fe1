// A program written against the released types. The type checker must keep accepting it.

import { type Call, expect, Provider, type ProviderConfig, type Rules, type Trace } from 'promptfoo-mcp-eval';

const config: ProviderConfig = {
  model: 'ollama:qwen3',
  mcp: { server: { command: 'node', args: ['server.js', 8080], auth: { type: 'oauth', scopes: 'read' } } },
  tools: ['file://tools.json', { name: 'lend' }],
  stubs: [{ tool: 'lend', result: 'Lent.' }],
  overlay: { version: 1, tools: { lend: { description: 'Lend a book.' } } },
  user: { turns: 'Yes', initialMessages: 'file://history.yaml', temperature: 1 },
  tool_choice: 'required',
};

const rules: Rules = {
  must_call: [{ tool: ['lend', 'renew'], outcome: 'ok', times: { min: 1 } }],
  stop_after_denial: true,
  verify: [{ result: 'Dune' }],
  turns: { 2: { max_calls: 1 } },
};

const response = await new Provider({ config }).callApi('Lend Dune');
const trace: Trace = response.metadata;
const [call]: Call[] = trace.toolCalls;
export const card: unknown = typeof call.input === 'string' ? undefined : call.input.card;
export const passed: boolean = expect(response.output, { config: rules, metadata: trace }).pass;

// @ts-expect-error A misspelt key of a server is caught.
export const misspelt: ProviderConfig = { mcp: { server: { comand: 'node' } } };
