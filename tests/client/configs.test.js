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
    '.env': `E=pa$sword \${two} # a comment\nA=lost`,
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
  assert.deepEqual(
    [calls[0].server, A, B, C, D, E],
    ['desk', 'k', basePath, 'http://x/{{y}}', undefined, `pa$sword \${two}`],
  );
  assertBroken(await converse(t, { basePath, mcp: { from: '.vscode/mcp.json' } }), 'config', /Set API_KEY/);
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

test("each client's own form is read, with all that limits its tools", async (t) => {
  const { command: program, args } = stdio({ tools: ['env', 'lend', 'purge'].map((name) => tool(name)) });
  const desk = { command: program, args, env: { A: 'x' } };
  const other = entry('other');
  const local = { type: 'local', command: [program, ...args], environment: { A: '{env:GIVEN}' } };
  const toml = `[mcp_servers.desk]\ncommand = '${program}'\nargs = ${JSON.stringify(args)}\nenv = { A = "x" }\n`;
  const gemini = (own, rest) => ({ mcpServers: { desk: { ...desk, env: { A: '$GIVEN' }, ...own }, other }, ...rest });
  for (const [from, content] of [
    ['.gemini/settings.json', gemini({ excludeTools: ['purge'] }, { mcp: { excluded: ['other'] } })],
    ['.gemini/settings.json', gemini({ includeTools: ['env', 'lend(card)'] }, { mcp: { allowed: ['desk'] } })],
    ['.gemini/settings.json', gemini({}, { tools: { exclude: ['mcp_desk_purge', 'other'] } })],
    ['.mcp.json', { desk: { ...desk, disabledTools: ['purge'] } }],
    ['opencode.json', { mcp: { desk: local }, tools: { 'desk_*': false, desk_env: true, desk_lend: true } }],
    ['opencode.json', { mcp: { desk: local }, tools: { lend: false }, permission: { 'desk_p*': 'deny' } }],
    ['.codex/config.toml', `model = "a"\n${toml}disabled_tools = ["purge"]\n`],
    ['.codex/config.toml', `${toml}enabled_tools = ["env", "lend"]\n`],
  ]) {
    const basePath = folder(t, { [from]: content });
    const script = [call('env'), call('purge')];
    const { metadata, calls } = await succeed(t, { basePath, mcp: { from }, env: { GIVEN: 'x' }, script });
    const seen = [metadata.catalog.tools, JSON.parse(calls[0].output).A, calls[1].outcome];
    assert.deepEqual(seen, [['env', 'lend'], 'x', 'unknown_tool'], JSON.stringify(content));
  }
});

test('a bad file is named with the cause', async (t) => {
  const basePath = folder(t, {
    'two.json': two,
    'cut.json': '{"mcpServers": {\n"a": {',
    'other.json': {},
    'new.json': { mcpServers: { a: entry('x', { hiddenActions: ['x'] }) } },
    'core.json': { mcpServers: two.mcpServers, tools: { core: ['read_file'] } },
    'cut.toml': '[mcp_servers.a]\ncommand = "',
    'none.json': { servers: {} },
  });
  for (const [mcp, pattern] of [
    [{ from: 'two.json', name: 'soth' }, /no server named `soth`\nDid you mean `south`/],
    [{ from: 'cut.json' }, /cut.json is not valid JSON: .*line 2/],
    [{ from: 'other.json' }, /has no `mcpServers` or `servers`/],
    [{ from: 'new.json' }, /`hiddenActions` is not supported/],
    [{ from: 'core.json' }, /`tools.core` limits the tools/],
    [{ from: 'cut.toml' }, /cut.toml is not valid TOML: .* line 2/],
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
