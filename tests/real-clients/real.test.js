// The real clients, against a scripted model on loopback. `npm run test:clients` installs them and runs this.

import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { expect } from 'promptfoo-mcp-eval';
import { MODELS, startClientModel } from '../support/client-model.js';
import { listen } from '../support/http.js';
import { library, stdio, tool } from '../support/mcp.js';
import { startModel } from '../support/model.js';
import { assertBroken, command, evaluate, folder, ours, PROVIDER, provider, ROOT, until } from '../support/run.js';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'Run this with `npm run test:clients`.');

const VERSIONS = JSON.parse(readFileSync(join(ROOT, 'tests/real-clients/versions.json'), 'utf8'));

/** For each client: its own shell, whether it shows a server's form, and what `clients` finds. */
const CLIENTS = {
  'claude-code': {
    shell: (command) => ['Bash', { command }],
    showsForms: true,
    deferred: true,
    finds: ['shelf.list renamed', 'odd dropped', 'null instructions_cut'],
  },
  codex: {
    shell: (cmd) => ['exec_command', { cmd }],
    showsForms: true,
    deferred: true,
    finds: ['shelf.list renamed', 'shelf.list schema_changed', 'null instructions_cut'],
  },
  'gemini-cli': {
    shell: (command) => ['run_shell_command', { command }],
    deferred: false,
    finds: ['shelf.list schema_changed', 'odd schema_changed'],
  },
  opencode: {
    shell: (command) => ['bash', { command, description: 'Runs it' }],
    deferred: false,
    finds: ['shelf.list renamed', 'shelf.list schema_changed', 'odd schema_changed'],
  },
};

/** A client's processes are known by the home that we made for it. */
function clientProcesses() {
  const hasOurHome = (pid) => {
    try {
      return /\bHOME=[^\0]*mcp-eval-sandboxes-/.test(readFileSync(`/proc/${pid}/environ`, 'utf8'));
    } catch {
      return false;
    }
  };
  return readdirSync('/proc').filter((name) => /^\d+$/.test(name) && hasOurHome(name));
}

for (const name of process.env.TEST_CLIENTS.split(',')) {
  const { shell, showsForms = false, deferred, finds } = CLIENTS[name];
  const [version] = Object.values(VERSIONS[name]);
  async function configFor(t, script) {
    const { config, requests } = await startClientModel(t, script);
    return { config: { client: name, ...config(MODELS[name]) }, requests };
  }

  describe(name, () => {
    test('a two-turn suite passes and fails as it should, and replays with no client', async (t) => {
      const dune = { card: '1042', title: 'Dune' };
      const { config, requests } = await configFor(t, {
        'What is on card 1042?': [
          [
            ['list-loans', { card: '1042' }],
            ['search-books', { query: 'Dune' }],
          ],
          'Dune.',
        ],
        'Renew it, please.': [[['renew-loan', dune]], [['list-loans', { card: '1042' }]], 'Renewed.'],
      });
      const rules = {
        turns: { 1: { must_call: ['list-loans'], answer: 'Dune.' }, 2: { order: ['renew-loan', 'list-loans'] } },
        no_errors: true,
        verify: [{ result: { loans: { $contains: { title: 'Dune', renewals: 1 } } } }],
      };
      const suite = {
        providers: [
          { id: PROVIDER, config: { ...config, mcp: { server: library }, recording: { dir: 'recordings' } } },
        ],
        tests: [
          {
            vars: { message: 'What is on card 1042?' },
            options: {
              user: { turns: ['Renew it, please.'] },
              verify: [{ tool: 'list-loans', args: { card: '1042' } }],
            },
            assert: [ours('expect', rules), ours('expect', { must_not_call: ['list-loans'] })],
          },
        ],
      };
      const live = await evaluate(t, suite);
      const again = await evaluate(t, suite, { cwd: live.cwd, env: { MCP_EVAL_RECORDING: 'replay', PATH: live.cwd } });
      for (const [row] of [live.rows, again.rows]) {
        const { metadata, tokenUsage, error } = row.response;
        assert.deepEqual([error, metadata.client], [undefined, { name, version }]);
        const parts = row.gradingResult.componentResults.filter(({ assertion }) => assertion?.config);
        assert.deepEqual(
          parts.map(({ pass }) => pass),
          [true, false],
          row.error,
        );
        const [a, b, c, d] = metadata.toolCalls.map(({ step }) => step);
        assert.deepEqual([a === b, c < d, tokenUsage.total > 0], [true, true, true]);
        assert.deepEqual(metadata.warnings, []);
      }
      assert.match(requests.at(-1).raw, /renewals/);
      await until(() => clientProcesses().length === 0, 'the client to end');
    });

    test("it has no shell, and a server's question goes as far as the client takes it", async (t) => {
      const marker = join(folder(t), 'marker');
      const { config, requests } = await configFor(t, { 'Go on.': [[shell(`echo > ${marker}`)], [['ask']], 'Done.'] });
      const user = await startModel(t, ({ said }) => (said.at(-1).includes('A form') ? '{"card": "7"}' : '###STOP###'));
      const { error, metadata } = await provider(t, {
        ...config,
        mcp: { server: stdio({ tools: [tool('ask')] }, { name: 'front desk.v2' }) },
        user: { ...user.config(), instructions: 'Answer.' },
      })('Go on.');
      assert.deepEqual([error, existsSync(marker)], [undefined, false]);
      const own = requests[0].tools.filter((one) => /bash|shell|exec|web|fetch|file|^(read|write|edit)$/i.test(one));
      assert.deepEqual(own, []);
      assert.deepEqual(
        metadata.elicitations.map(({ action }) => action),
        [showsForms ? 'accept' : 'decline'],
      );
    });

    test("an error from its model's API is no reply, and not the model's failure", async (t) => {
      for (const replies of [
        [{ status: 400 }],
        [[['list-loans', { card: '1042' }]], { status: 400 }],
        [{ status: 500 }],
      ]) {
        const { config } = await configFor(t, { 'Go on.': replies });
        const client = { preset: name, timeout: 20_000 };
        const response = await provider(t, { ...config, client, mcp: { server: library } })('Go on.');
        assertBroken(response, 'client', replies.at(-1).status === 400 ? /scripted model says no/ : /the client/);
        await until(() => clientProcesses().length === 0, 'the client to end');
      }
    });

    test('it tries to reach nothing but its model', async (t) => {
      const hosts = [];
      const proxy = await listen(
        t,
        ({ url }) => ({ status: 403, body: hosts.push(url) }),
        (handle) => createServer(handle).on('connect', ({ url }, socket) => socket.destroy(void hosts.push(url))),
      );
      const { config } = await configFor(t, { 'Go on.': [[['list-loans', { card: '1042' }]], 'Done.'] });
      // With a home of the user's, it is given time to send what it sends as it ends.
      // What Codex fetches as it starts is up to that home.
      const home = folder(t, { '.codex/config.toml': 'features.plugins = false' });
      for (const client of [name, { preset: name, home }]) {
        const env = { HTTPS_PROXY: proxy, HTTP_PROXY: proxy };
        const { error, output } = await provider(t, { ...config, client, mcp: { server: library } }, env)('Go on.');
        assert.deepEqual({ error, output, hosts }, { error: undefined, output: 'Done.', hosts: [] });
      }
    });

    if (name === 'codex') {
      test("a call in the model's script can use the result of the one before", async (t) => {
        const script = `const { content } = await tools.mcp__library__list_loans({ card: '1042' });
          const { loans } = JSON.parse(content[0].text);
          text(await tools.mcp__library__renew_loan({ card: '1042', title: loans[0].title }));`;
        const { config } = await configFor(t, { 'Go on.': [[['exec', script]], 'Done.'] });
        const ask = provider(t, { ...config, model: 'openai:responses:gpt-6.3-astra', mcp: { server: library } });
        const rules = { must_call: [{ tool: 'renew-loan', args: { title: { $from: 'list-loans' } } }] };
        const { pass, reason } = expect('', { config: rules, metadata: (await ask('Go on.')).metadata });
        assert.ok(pass, reason);
      });
    }

    if (name === 'claude-code') {
      test('import reads the session file that it writes', async (t) => {
        const script = {
          'What is on card 1042?': [[['list-loans', { card: '1042' }]], 'Dune.'],
          'Thanks.': ['Welcome.'],
        };
        const [{ config }, home] = [await configFor(t, script), folder(t)];
        const client = { preset: name, home };
        const ask = provider(t, {
          ...config,
          client,
          mcp: { server: library },
          system: '',
          user: { turns: ['Thanks.'] },
        });
        assert.equal((await ask('What is on card 1042?')).error, undefined);
        const file = readdirSync(home, { recursive: true }).find((path) => /projects.*\.jsonl$/.test(path));
        const { stdout, stderr } = await command(['import', join(home, file), '--json']);
        const [
          {
            vars,
            options,
            assert: [{ config: rules }],
          },
        ] = JSON.parse(stdout || assert.fail(stderr));
        const calls = [{ tool: 'list-loans', args: { card: '1042' } }];
        assert.deepEqual(
          [vars.prompt, options.user.turns, rules],
          ['What is on card 1042?', ['Thanks.'], { must_call: calls }],
        );
      });
    }

    if (['claude-code', 'opencode'].includes(name)) {
      test('ANTHROPIC_AUTH_TOKEN is sent as a bearer token', async (t) => {
        const seen = [];
        const apiBaseUrl = await listen(t, ({ method, headers }) => {
          if (method === 'POST') seen.push([headers.authorization, headers['x-api-key']]);
          return { status: 400, body: { error: { message: 'Enough' } } };
        });
        const config = { client: name, model: MODELS['claude-code'], apiBaseUrl, mcp: { server: library } };
        await provider(t, config, { ANTHROPIC_AUTH_TOKEN: 'token-0123456789' })('Hi');
        assert.deepEqual(seen[0], ['Bearer token-0123456789', undefined]);
      });
    }

    test('clients shows what it does to a server', async () => {
      const tools = [
        tool('shelf.list', { limit: { type: 'integer', maximum: 5 } }),
        tool('odd', { $top: { type: 'string' } }),
      ];
      const server = stdio({ tools, instructions: 'Use these tools for the shelves. '.repeat(200) });
      const { status, stdout, stderr } = await command([
        'clients',
        '--json',
        '--client',
        name,
        '--',
        server.command,
        ...server.args,
      ]);
      assert.equal(status, finds.includes('odd dropped') ? 1 : 0, stdout + stderr);
      const [{ findings, ...client }] = JSON.parse(stdout).clients;
      assert.deepEqual(client, { name, version, deferred });
      assert.deepEqual([...new Set(findings.map(({ tool, kind }) => `${tool} ${kind}`))], finds);
    });
  });
}
