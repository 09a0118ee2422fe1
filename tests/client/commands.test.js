// The commands `proxy` and `clients`.

import assert from 'node:assert/strict';
import { chmodSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { expect } from 'promptfoo-mcp-eval';
import { AGENT } from '../support/clients.js';
import { stdio, tool } from '../support/mcp.js';
import { command, evaluate, folder, ours, project, ROOT, start, until } from '../support/run.js';

const afterDashes = ({ command, args }) => ['--', command, ...args];
const tools = [tool('find', { word: { type: 'string' } }), tool('close'), tool('ask'), tool('crash'), tool('hang')];

/** A client on the official SDK, as a desktop app is. */
async function desktop(t, trace) {
  const args = [join(ROOT, 'npm/cli.js'), 'proxy', '--trace', trace, ...afterDashes(stdio({ tools }))];
  const client = new Client({ name: 'desktop', version: '3.1' }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: 'accept', content: { card: '7' } }));
  await client.connect(new StdioClientTransport({ command: process.execPath, args, stderr: 'ignore' }));
  t.after(() => client.close());
  return client;
}

test("proxy saves a session's calls, which import and expect read", async (t) => {
  const cwd = project(t);
  const client = await desktop(t, join(cwd, 'session.json'));
  assert.deepEqual((await client.listTools()).tools, tools);
  const word = '{{ 1 + 1 }} {% x {# y';
  await client.callTool({ name: 'find', arguments: { word } });
  assert.match((await client.callTool({ name: 'ask' })).content[0].text, /"card":"7"/);

  // The client is still running, as it is when it kills its servers.
  const trace = JSON.parse(readFileSync(join(cwd, 'session.json'), 'utf8'));
  assert.deepEqual([trace.client, trace.toolCalls[0].input], [{ name: 'desktop', version: '3.1' }, { word }]);
  const imported = await command(['import', 'session.json', '--json'], { cwd });
  assert.deepEqual(
    JSON.parse(imported.stdout)[0].assert[0].config.must_call.map((one) => one.tool),
    ['find', 'ask'],
  );
  assert.match(imported.stderr, /does not see the user's words/);

  const cases = [
    [{ order: ['find', 'ask'], must_not_call: ['close'], no_errors: true }, /^passed/],
    [{ must_call: ['close'] }, /^must_call: expected close/],
    [{ must_call: [{ tool: 'find', args: { word: { $from: 'user' } } }] }, /unproven/],
    [{ answer: { $not: { $contains: 'x' } } }, /unproven/],
    [{ must_not_leak: ['secret'] }, /unproven/],
    [{ confirm_before: ['close'] }, /unproven/],
  ];
  const tests = cases.map(([rules]) => ({ vars: { message: 'file://session.json' }, assert: [ours('expect', rules)] }));
  const { rows } = await evaluate(t, { providers: ['echo'], tests }, { cwd });
  for (const [index, [, pattern]] of cases.entries()) assert.match(rows[index].error ?? 'passed', pattern);
});

test('a long session is whole in its file after every call', async (t) => {
  const cwd = folder(t);
  const client = await desktop(t, join(cwd, 'session.json'));
  await client.listTools();
  const read = () => JSON.parse(readFileSync(join(cwd, 'session.json'), 'utf8'));
  for (let count = 1; count <= 30; count++) {
    const word = '{{é}}'.repeat(count % 3);
    await client.callTool({ name: count === 25 ? 'ask' : 'find', arguments: { word } });
    const { toolCalls } = read();
    assert.deepEqual([toolCalls.length, toolCalls.at(-1).input, toolCalls.at(-1).outcome], [count, { word }, 'ok']);
  }
  client.callTool({ name: 'hang' }).catch(() => {});
  await until(() => read().toolCalls.at(-1).outcome === 'timeout', 'the call in flight');
  const config = { must_call: [{ tool: 'find', times: 29 }], must_not_call: ['hang'] };
  assert.match(expect('', { metadata: read(), config }).reason, /^must_not_call: expected no call to hang/);
});

test('proxy agrees only to a version that exists', async (t) => {
  for (const [asked, agreed] of [
    ['2025-03-26', '2025-03-26'],
    ['2025-01-01', '2025-11-25'],
    ['2099-01-01', '2025-11-25'],
  ]) {
    const args = [join(ROOT, 'npm/cli.js'), 'proxy', '--trace', 'a.json', ...afterDashes(stdio({ tools }))];
    const { child, ended } = start(process.execPath, args, { cwd: folder(t), stdio: 'pipe' });
    child.stdin.end(
      `${JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params: { protocolVersion: asked } })}\n`,
    );
    assert.equal(JSON.parse((await ended).stdout).result.protocolVersion, agreed);
  }
});

test('proxy overwrites no earlier session, and a broken one is no pass', async (t) => {
  const cwd = folder(t);
  const read = (name) => JSON.parse(readFileSync(join(cwd, name), 'utf8'));
  for (const names of [[], ['find'], [], ['crash']]) {
    const client = await desktop(t, join(cwd, 'session.json'));
    await client.listTools();
    for (const name of names) await client.callTool({ name }).catch((error) => assert.match(error.message, /exited/));
    await client.close();
  }
  assert.deepEqual(readdirSync(cwd).sort(), ['session-2.json', 'session.json']);
  assert.deepEqual([read('session.json').toolCalls[0].name, read('session-2.json').fault], ['find', 'server']);
});

test('proxy keeps a call that is in flight, and the calls of sessions side by side', async (t) => {
  const cwd = folder(t);
  const read = (name) => JSON.parse(readFileSync(join(cwd, name), 'utf8'));
  const clients = await Promise.all([1, 2, 3].map(() => desktop(t, join(cwd, 'session.json'))));
  assert.equal(read('session.json').fault, 'client');
  for (const client of clients) client.callTool({ name: 'hang' }).catch(() => {});
  const names = ['session.json', 'session-2.json', 'session-3.json'];
  await until(() => readdirSync(cwd).includes(names[2]), 'the third session');
  for (const { toolCalls, fault } of names.map(read)) {
    assert.deepEqual([toolCalls[0].name, toolCalls[0].outcome, fault], ['hang', 'timeout', undefined]);
  }
});

/** Runs `clients` where the only client is the scripted agent, under opencode's name. */
function clients(t, actions, args) {
  const PATH = folder(t);
  const script = `#!${process.execPath}\nprocess.env.AGENT_SPEC = ${JSON.stringify(JSON.stringify({ turns: [actions] }))};\nimport(${JSON.stringify(AGENT)});`;
  writeFileSync(join(PATH, actions ? 'opencode' : 'other'), script);
  chmodSync(join(PATH, actions ? 'opencode' : 'other'), 0o755);
  return command(['clients', ...args], { env: { PATH } });
}

test('clients compares what the model was sent with what the server listed', {
  skip: process.platform === 'win32',
}, async (t) => {
  const words = 'Finds a book by any word of its title, and never by its author.';
  const listed = [
    tool('find', { limit: { type: 'integer', maximum: 5 } }, { description: words }),
    tool('shelf.list'),
    tool('close'),
    tool('page', {}, { _meta: { ui: { visibility: ['app'] } } }),
  ];
  const source = afterDashes(stdio({ tools: listed, instructions: words }));
  const lossy = await clients(t, [{ asksModel: { drops: ['close'], cut: 30 } }], ['--json', ...source]);
  const [{ findings, ...client }] = JSON.parse(lossy.stdout).clients;
  assert.deepEqual([lossy.status, client], [1, { name: 'opencode', version: '9.9', deferred: false }]);
  assert.deepEqual(findings.map(Object.values), [
    ['find', 'description_cut', 'the model reads 30 of the 63 characters of its description'],
    ['find', 'schema_changed', 'the schema loses `maximum`'],
    ['shelf.list', 'renamed', 'the signs in its name become `_`'],
    ['close', 'dropped', 'the model never gets it'],
    [null, 'instructions_cut', 'the model reads 30 of the 63 characters of the instructions'],
  ]);
  assert.match(lossy.stderr, /codex is not installed: npm install --global @openai\/codex/);

  const meant = await clients(t, [{ asksModel: { drops: ['page'] } }], source);
  assert.deepEqual([meant.status, /page: it is kept from the model/.test(meant.stdout)], [0, true]);
  for (const [actions, pattern] of [
    [[{ crash: true }], /fell over/],
    [[{ say: 'Hi' }], /sent no request/],
    [undefined, /npm install --global opencode-ai/],
  ]) {
    const { status, stdout, stderr } = await clients(t, actions, source);
    assert.deepEqual([status, pattern.test(stdout + stderr)], [2, true], stdout + stderr);
  }
});
