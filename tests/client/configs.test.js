// The config files of MCP clients, as `mcp.from` and as a command's source.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { parse } from 'yaml';
import { STDIO_SERVER, startHttp, stdio, tool } from '../support/mcp.js';
import { call } from '../support/model.js';
import { assertBroken, command, converse, folder, succeed } from '../support/run.js';

const entry = (name, more) => stdio({ tools: [tool(name)] }, more);
const two = {
  mcpServers: {
    north: entry('lend', { timeout: 5, trust: true }),
    south: entry('renew'),
    off: entry('x', { disabled: true }),
  },
};

test("VS Code's file is read with its comments, inputs, envFile and workspace", async (t) => {
  const text = `\ufeff{\r
    // The help desk\r
    "inputs": [{ "id": "api-key", "type": "promptString" }],
    "servers": { "desk": { /* local */
      "type": "stdio", "command": ${JSON.stringify(process.execPath)},
      "args": ["start.mjs", ${JSON.stringify(JSON.stringify({ tools: [tool('env')] }))}],
      "envFile": "\${workspaceFolder}/.env",
      "env": { "A": "\${input:api-key}", "B": "\${workspaceFolder}", "C": "http://x/{{y}}", "D": null, },
    } },
  }`;
  const files = {
    '.vscode/mcp.json': text,
    '.env': 'E=from-file\nA=lost',
    'start.mjs': `import ${JSON.stringify(pathToFileURL(STDIO_SERVER))}`,
  };
  const basePath = folder(t, files);
  const { calls } = await succeed(t, {
    basePath,
    mcp: { from: '.vscode/mcp.json' },
    env: { API_KEY: 'k' },
    script: [call('env')],
  });
  const { A, B, C, D, E } = JSON.parse(calls[0].output);
  assert.deepEqual([calls[0].server, A, B, C, D, E], ['desk', 'k', basePath, 'http://x/{{y}}', undefined, 'from-file']);
  assertBroken(await converse(t, { basePath, mcp: { from: '.vscode/mcp.json' } }), 'config', /Set API_KEY/);
  const unquoted = folder(t, { ...files, '.env': 'E=two words' });
  const from = { basePath: unquoted, mcp: { from: '.vscode/mcp.json' }, env: { API_KEY: 'k' } };
  assertBroken(await converse(t, from), 'config', /a line of .*\.env cannot be read/);
});

test('every enabled server is used unless one is named, and `server` changes that one', async (t) => {
  const { url, requests } = await startHttp(t, { tools: [tool('search')] });
  const remote = { mcpServers: { web: { type: 'http', url, headers: { Authorization: 'Bearer agent' } } } };
  const basePath = folder(t, { 'two.json': two, 'remote.json': remote });
  const toolsOf = async (mcp) => (await succeed(t, { basePath, mcp })).metadata.catalog.tools;
  assert.deepEqual(await toolsOf({ from: 'two.json' }), ['lend', 'renew']);
  assert.deepEqual(await toolsOf({ from: 'two.json', name: 'south' }), ['renew']);
  assert.deepEqual(await toolsOf({ from: 'remote.json', server: { headers: { authorization: 'Bearer viewer' } } }), [
    'search',
  ]);
  assert.deepEqual([...new Set(requests.map(({ headers }) => headers.authorization))], ['Bearer viewer']);
});

test('a bad file is named with the cause', async (t) => {
  const basePath = folder(t, {
    'two.json': two,
    'cut.json': '{"mcpServers": {\n"a": {',
    'other.json': {},
    'none.json': { servers: {} },
  });
  for (const [mcp, pattern] of [
    [{ from: 'two.json', name: 'soth' }, /no server named `soth`\nDid you mean `south`/],
    [{ from: 'cut.json' }, /cut.json is not valid JSON: .*line 2/],
    [{ from: 'other.json' }, /has no `mcpServers` or `servers`/],
    [{ from: 'none.json' }, /no server that is enabled/],
    [{ from: 'gone.json' }, /cannot read .*gone.json/],
    [{ name: 'north' }, /`mcp.from`: it is missing/],
  ]) {
    assertBroken(await converse(t, { basePath, mcp }), 'config', pattern);
  }
});

test('the commands take such a file, and init writes a suite that refers to it', async (t) => {
  const cwd = folder(t, { 'claude_desktop_config.json': two });
  const run = (...args) => command(args, { cwd });
  const { stdout } = await run('tools', 'claude_desktop_config.json', '--server', 'south');
  assert.deepEqual([/renew/.test(stdout), /lend/.test(stdout)], [true, false]);
  assert.match((await run('lint', 'claude_desktop_config.json')).stdout, /lend.*renew/s);
  assert.match((await run('login', 'claude_desktop_config.json')).stderr, /has 0 servers with a URL/);
  assert.match((await run('init', 'claude_desktop_config.json', '-o', 'evals/mcp')).stdout, /for 2 tools/);
  const { providers } = parse(readFileSync(join(cwd, 'evals/mcp/promptfooconfig.yaml'), 'utf8'));
  assert.deepEqual(providers[0].config.mcp, { from: join('../../claude_desktop_config.json') });
  assert.match((await run('plan', '-c', 'evals/mcp/promptfooconfig.yaml')).stdout, /No problems/);
});
