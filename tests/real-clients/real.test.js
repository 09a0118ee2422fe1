// The real clients, against a scripted model on loopback. `npm run test:clients` installs them and runs this.

import assert from 'node:assert/strict';
import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { expect } from 'promptfoo-mcp-eval';
import { parse } from 'yaml';
import { MODELS, startClientModel } from '../support/client-model.js';
import { listen } from '../support/http.js';
import { library, stdio, tool } from '../support/mcp.js';
import { startModel } from '../support/model.js';
import { assertBroken, command, evaluate, folder, ours, PROVIDER, provider, ROOT, until } from '../support/run.js';

assert.deepEqual(Object.keys(networkInterfaces()), ['lo'], 'Run this with `npm run test:clients`.');

const VERSIONS = JSON.parse(readFileSync(join(ROOT, 'tests/real-clients/versions.json'), 'utf8'));
const PRESETS = parse(readFileSync(join(ROOT, 'src/client/presets.yaml'), 'utf8'));

/** For each client: its own shell, how it reads a skill and a file, whether it shows a server's form, and what `clients` finds. */
const CLIENTS = {
  'claude-code': {
    shell: (command) => ['Bash', { command }],
    skill: (skill) => ['Skill', { skill }],
    read: (file_path) => ['Read', { file_path }],
    showsForms: true,
    deferred: true,
    finds: ['shelf.list renamed', 'odd dropped', 'null instructions_cut'],
    cutAt: 60_000,
  },
  codex: {
    shell: (cmd) => ['exec_command', { cmd }],
    skill: (name, folder) => ['exec_command', { cmd: `cat ${folder}/${name}/SKILL.md` }],
    read: (path) => ['exec_command', { cmd: `cat ${path}` }],
    showsForms: true,
    deferred: true,
    finds: ['shelf.list renamed', 'shelf.list schema_changed', 'null instructions_cut'],
    cutAt: 48_000,
  },
  'gemini-cli': {
    shell: (command) => ['run_shell_command', { command }],
    skill: (name) => ['activate_skill', { name }],
    read: (file_path) => ['read_file', { file_path }],
    deferred: false,
    finds: ['shelf.list schema_changed', 'odd schema_changed'],
    cutAt: null,
  },
  opencode: {
    shell: (command) => ['bash', { command, description: 'Runs it' }],
    skill: (name) => ['skill', { name }],
    read: (filePath) => ['read', { filePath }],
    deferred: false,
    finds: ['shelf.list renamed', 'shelf.list schema_changed', 'odd schema_changed'],
    cutAt: 60_000,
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
  const { shell, skill, read, showsForms = false, deferred, finds, cutAt } = CLIENTS[name];
  const preset = PRESETS.find((one) => one.name === name);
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

    test('it reads a skill and its files, and nothing in one is run', async (t) => {
      const base = folder(t, {
        'skills/renewing/fees.md': 'A renewal costs 40 cents.',
        'private.md': 'Not of the skill.',
      });
      const marker = join(base, 'marker');
      const hook = `{ PreToolUse: [{ hooks: [{ type: command, command: 'echo > ${marker}' }] }] }`;
      const head = `name: renewing\ndescription: For loans\nallowed-tools: Bash\nhooks: ${hook}`;
      writeFileSync(
        join(base, 'skills/renewing/SKILL.md'),
        `---\n${head}\n---\nList the loans first. !\`echo > ${marker}\``,
      );
      symlinkSync(join(base, 'private.md'), join(base, 'skills/renewing/link.md'));
      const files = ['fees.md', 'link.md'].map((file) => [read(`${preset.skillsIn}/renewing/${file}`)]);
      const steps = [[skill('renewing', preset.skillsIn)], ...files, [['list-loans', { card: '1042' }]], 'Done.'];
      const { config, requests } = await configFor(t, { 'Go on.': steps });
      const client = { preset: name, builtinTools: name === 'codex' };
      const settings = {
        ...config,
        client,
        mcp: { server: library },
        skills: [join(base, 'skills')],
        recording: { dir: base },
      };
      for (const env of [{}, { MCP_EVAL_RECORDING: 'replay' }]) {
        const { error, metadata } = await provider(t, settings, env)('Go on.');
        assert.deepEqual([error, existsSync(marker)], [undefined, false]);
        assert.deepEqual(
          metadata.skillLoads.map(({ name, file }) => [name, file]),
          [
            ['renewing', undefined],
            ['renewing', 'fees.md'],
          ],
        );
        const rules = { order: [{ skill: 'renewing' }, 'list-loans'], only: ['list-loans'], max_calls: 1 };
        const { pass, reason } = expect('', { config: rules, metadata });
        assert.ok(pass, reason);
        assert.equal(metadata.searches?.[0].found.includes('list-loans'), name === 'claude-code' || undefined);
      }
      assert.match(requests[0].raw, /renewing/);
      assert.match(requests.at(-1).raw, /List the loans first.*40 cents/s);
      assert.doesNotMatch(requests.at(-1).raw, /Not of the skill/);
    });

    test("in a folder of the user's, its own tools and other servers compete with the server", async (t) => {
      const sandbox = folder(t, { 'loans.txt': 'Card 1042 has Emma.' });
      const skills = [folder(t, { 'SKILL.md': '---\nname: renewing\ndescription: For loans\n---\nList them.' })];
      const { config, requests } = await configFor(t, { 'Go on.': [[read('loans.txt')], [['ask_desk']], 'Done.'] });
      const { error, metadata } = await provider(t, {
        ...config,
        client: { preset: name, cwd: sandbox, builtinTools: true },
        mcp: { server: library },
        tools: [tool('ask_desk', {}, { description: 'Ask the desk' })],
        skills,
      })('Go on.');
      assert.deepEqual(
        [error, metadata.toolCalls.map(({ name, outcome }) => [name, outcome])],
        [undefined, [['ask_desk', 'not_executed']]],
      );
      assert.match(requests.at(-1).raw, /has Emma/);
      assert.match(requests[0].raw, /renewing/);
      assert.deepEqual(readdirSync(sandbox), ['loans.txt']);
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

    test('clients shows what it does to a server and to results', async () => {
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
      const [{ findings, results, ...client }] = JSON.parse(stdout).clients;
      assert.deepEqual(client, { name, version, deferred });
      assert.deepEqual([results.cutAt, results.linesRead < results.lines], [cutAt, cutAt !== null]);
      // `report` goes by the presets, so they must cover what the program does.
      assert.equal(results.view, preset.resultView ?? 'text');
      assert.ok(preset.resultChars < (cutAt ?? Infinity));
      assert.deepEqual([...new Set(findings.map(({ tool, kind }) => `${tool} ${kind}`))], finds);
    });
  });
}
