// Runs one loop with no promptfoo around it. Usage: node direct.js LOOP JOB_AS_JSON
// It prints the clock and CPU time from the first scenario's start to the last one's end, after one to warm up.

import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { cache } from '../../scripts/lib/setup.js';

/** @import { Job } from './run.js' */
/** @typedef {{ run(prompt: string): Promise<unknown>, close(): Promise<unknown> }} Loop */

/** @type {Record<string, (job: Job) => Promise<Loop>>} */
const loops = {
  async ours({ config }) {
    const { Provider } = await import('../../npm/index.js');
    const provider = new Provider({ config });
    const run = (/** @type {string} */ prompt) => provider.callApi(prompt).then(({ output, error }) => error ?? output);
    return { run, close: () => provider.cleanup() };
  },

  /** The least that works: no trace, no checks, no retries. */
  async bare({ server, url, model }) {
    const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
    const { StdioClientTransport } = await import('@modelcontextprotocol/sdk/client/stdio.js');
    const client = new Client({ name: 'bare', version: '1' });
    await client.connect(new StdioClientTransport(server));
    const listed = (await client.listTools()).tools;
    const tools = listed.map(({ name, description, inputSchema }) => ({
      name,
      description,
      input_schema: inputSchema,
    }));
    const system = client.getInstructions();
    async function run(/** @type {string} */ prompt) {
      /** @type {object[]} */
      const messages = [{ role: 'user', content: prompt }];
      for (;;) {
        const body = JSON.stringify({ model, max_tokens: 1024, system, tools, messages });
        const reply = await fetch(`${url}/v1/messages`, { method: 'POST', body });
        const [block] = /** @type {any} */ (await reply.json()).content;
        if (block.type === 'text') return block.text;
        const { content } = await client.callTool({ name: block.name, arguments: block.input });
        const result = { type: 'tool_result', tool_use_id: block.id, content };
        messages.push({ role: 'assistant', content: [block] }, { role: 'user', content: [result] });
      }
    }
    return { run, close: () => client.close() };
  },

  async mcpjam({ server, url, model, maxSteps }) {
    Object.assign(globalThis, { AI_SDK_LOG_WARNINGS: false });
    const entry = createRequire(join(cache, 'mcpjam/package.json')).resolve('@mcpjam/sdk');
    const { HostRunner, MCPClientManager } = await import(pathToFileURL(entry).href);
    const manager = new MCPClientManager();
    await manager.connectToServer('everything', server);
    const local = { name: 'local', protocol: 'anthropic-compatible', baseUrl: `${url}/v1`, modelIds: [model] };
    const runner = new HostRunner({
      tools: await manager.getToolsForAiSdk(['everything']),
      model: `local/${model}`,
      apiKey: 'none',
      customProviders: { local },
      maxSteps,
    });
    const run = async (/** @type {string} */ prompt) => (await runner.run(prompt)).text;
    return { run, close: () => manager.disconnectServer('everything') };
  },
};

const [name = '', text = ''] = process.argv.slice(2);
/** @type {Job} */
const job = JSON.parse(text);
const loop = await loops[name](job);
assert.equal(await loop.run('Warm up'), 'Done');

let next = 0;
async function work() {
  while (next < job.scenarios) assert.equal(await loop.run(`Scenario ${next++}`), 'Done');
}
const [started, used] = [performance.now(), process.cpuUsage()];
await Promise.all(Array.from({ length: job.concurrency }, work));
const { user, system } = process.cpuUsage(used);
console.log(JSON.stringify({ clock: performance.now() - started, cpu: (user + system) / 1000 }));
await loop.close();
