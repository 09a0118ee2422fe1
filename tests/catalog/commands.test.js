// init, tools, lint, intents and plan.

import assert from 'node:assert/strict';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { library, startLibrary, stdio, tool } from '../support/mcp.js';
import { call, KEY, startModel } from '../support/model.js';
import { command, evaluate, folder, linesOf, ours, PROVIDER, project, ROOT } from '../support/run.js';

const started = ({ command: program, args = [] }) => ['--', program, ...args];
const json = async (...call) => JSON.parse((await command(...call)).stdout);
const read = (...path) => readFileSync(join(...path), 'utf8');
/** A folder with the tool lists of real servers, which are not ours to commit. */
const CATALOGS = process.env.TEST_CATALOGS;

test('every command has help with an example, and a mistake exits with 2', async () => {
  const names = [...(await command(['--help'])).stdout.matchAll(/^ {2}([a-z]+) {2}/gm)]
    .map(([, name]) => name)
    .filter((name) => name !== 'help');
  assert.ok(names.length >= 10);
  assert.match((await command(['--help'])).stdout, /verdict.*:\n {2}init .*\n\nPlumbing:\n {2}login .*\n {2}schema /s);
  for (const name of names) assert.match((await command([name, '--help'])).stdout, /Examples?:\n/, name);
  for (const args of [['lint'], ['lint', 'none.json'], ['lint', '--', 'no-such-program'], ['nonsense']]) {
    assert.equal((await command(args)).status, 2);
  }
});

test('tools lists the same catalog from a command, a URL, a suite and a file', async (t) => {
  const listed = await json(['tools', '--json', ...started(library)]);
  const cwd = folder(t, { 'tools.json': listed });
  const sources = [
    [await startLibrary(t), '--token-envar', 'T'],
    ['-c', join(ROOT, 'examples/promptfooconfig.safety.yaml')],
    ['tools.json'],
  ];
  for (const source of sources)
    assert.deepEqual(await json(['tools', '--json', ...source], { cwd, env: { T: 'demo-member-token' } }), listed);
  const { stdout } = await command(['tools', 'tools.json'], { cwd });
  assert.match(stdout, /withdraw-books +Permanently remove.*subject, dry_run +destructive +\d+/);
  assert.match(stdout, /8 tools, about \d{3} tokens on every request. Up to 15 tools is fine./);
  assert.match((await command(['tools', ...started(stdio({ generate: 16 }))])).stdout, /Warning: 16 tools/);
  assert.match((await command(['tools', ...started(stdio({ generate: 31 }))])).stdout, /search-and-invoke/);
});

test('tools writes a file for each tool inside its folder, and --check shows drift', async (t) => {
  const cwd = folder(t);
  const serving = (...tools) => started(stdio({ tools }));
  const before = serving(tool('../up', {}, { description: 'Old' }), tool('gone'), tool('Gone'));
  await command(['tools', '--out', 'tools', ...before], { cwd });
  assert.deepEqual(readdirSync(join(cwd, 'tools')).sort(), ['Gone-2.json', '___up.json', 'gone.json']);
  assert.equal((await command(['tools', '--check', 'tools', ...before], { cwd })).status, 0);
  const { status, stdout } = await command(
    ['tools', '--check', 'tools', ...serving(tool('../up', {}, { description: 'New' }), tool('new'), tool('Gone'))],
    { cwd },
  );
  assert.equal(status, 1);
  assert.match(
    stdout,
    /the tool gone was removed\n\nthe description of ..\/up changed:\n {2}-Old\n {2}\+New\n\nthe tool new was added/,
  );
});

test('the committed tools/ folder is what the example server lists', async () => {
  const { status, stdout } = await command(['tools', '--check', join(ROOT, 'tools'), ...started(library)]);
  assert.equal(status, 0, stdout);
});

test('lint scores each tool, exits with 1 on an error, and a rule can be switched off', async (t) => {
  const sound = tool(
    'lend',
    { title: { type: 'string', description: 'The title' } },
    { description: 'Start a loan of one book.', annotations: { readOnlyHint: false, destructiveHint: false } },
  );
  const cwd = folder(t, { 'a.json': [sound, tool('shelf.find', { q: {} })] });
  const { tools, siblings, findings } = await json(['lint', 'a.json', '--json'], { cwd });
  assert.deepEqual(tools[0], {
    name: 'lend',
    scores: { description: 3, parameters: 3, schema: 3, annotations: 3 },
    overall: 3,
    findings: [],
  });
  assert.deepEqual(
    [tools[1].overall, tools[1].findings[0].rule, tools[1].findings[0].severity, siblings, findings],
    [0, 'name-refused', 'error', [], []],
  );
  const status = async (...more) => (await command(['lint', 'a.json', ...more], { cwd })).status;
  assert.deepEqual(
    [await status(), await status('--off', 'name-refused'), await status('--off', 'no-rule')],
    [1, 0, 2],
  );
  const noisy = await json(['lint', '--json', ...started(stdio({ tools: [sound], noise: ['ready'] }))]);
  assert.equal(noisy.findings[0].rule, 'server-output');
});

test('lint finds no error in the catalogs of real servers', {
  skip: !CATALOGS && 'TEST_CATALOGS is not set',
}, async () => {
  const names = readdirSync(CATALOGS).filter((file) => file.endsWith('.json'));
  assert.ok(names.length > 0, `${CATALOGS} has no catalog`);
  for (const name of names) {
    assert.equal((await command(['lint', join(CATALOGS, name)])).status, 0, name);
  }
});

test("a server's words stay text in a terminal and in Markdown", async (t) => {
  const cwd = folder(t, { 'a.json': [tool('a|b', {}, { description: '\u001b[2J<img src=x> [a](b) @me\n# x' })] });
  assert.match((await command(['tools', 'a.json'], { cwd })).stdout, /\\u\{1b\}\[2J<img/);
  const { stdout } = await command(['tools', 'a.json', '--markdown'], { cwd });
  assert.ok(stdout.includes(String.raw`| a\|b | \\u{1b}\[2J&lt;img src=x&gt; \[a\](b) @&#8203;me \# x |`), stdout);
});

test('init writes a suite that runs, runs no tool that writes, and overwrites nothing', async (t) => {
  const cwd = project(t);
  const log = join(cwd, 'log');
  const hints = {
    count: { readOnlyHint: true },
    wipe: undefined,
    delete_all: { readOnlyHint: true },
    doubtful: { readOnlyHint: true, destructiveHint: true },
  };
  const tools = Object.entries(hints).map(([name, annotations]) =>
    tool(name, {}, { description: `Do {{ 1 + 1 }} ${name}.`, annotations }),
  );
  const init = () => command(['init', '--model', 'ollama:m', ...started(stdio({ tools, log }))], { cwd });
  assert.equal((await init()).status, 0);
  const model = await startModel(t, [({ said }) => (said[0].includes('{{ 1 + 1 }}') ? { calls: tools } : 'Bye')]);
  const { rows } = await evaluate(t, null, { cwd, env: { OLLAMA_BASE_URL: model.url } });
  assert.deepEqual(
    [rows.map(({ success }) => success), new Set(linesOf(log))],
    [[true, true, true, true], new Set(['count {}'])],
  );
  assert.equal((await command(['plan'], { cwd })).status, 0);
  writeFileSync(join(cwd, 'tests.yaml'), 'mine');
  assert.deepEqual([(await init()).status, read(cwd, 'tests.yaml')], [2, 'mine']);
});

test('intents writes runnable tests, refuses a given-away name, and on a rerun adds only what is missing', async (t) => {
  const tools = [
    tool('search_books', {}, { description: 'Search the book catalog.' }),
    tool('find_books', {}, { description: 'Find books in the catalog.' }),
  ];
  const cwd = project(t, { 'tools.json': tools });
  const writer = await startModel(t, ({ said }) => {
    const keys = [...said[0].matchAll(/^- "([\w-]+)"/gm)].map(([, key]) => key);
    return `Here:\n${JSON.stringify(Object.fromEntries(keys.map((key, index) => [key, said.length === 1 && index === 0 ? 'Use find_books' : `{{ x }} request ${index}`])))}`;
  });
  const env = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${writer.url}/v1` };
  const intents = (...more) => command(['intents', 'tools.json', '--model', 'openai:writer', ...more], { cwd, env });
  assert.equal((await intents('--out', 'intents.yaml')).status, 0);

  const written = read(cwd, 'intents.yaml');
  const edited = `${written.slice(0, written.lastIndexOf('\n- ')).replace('request 1', 'my words')}\n# my note\n`;
  writeFileSync(join(cwd, 'intents.yaml'), edited);
  const asked = writer.requests.length;
  await intents('--out', 'intents.yaml');
  await intents('--out', 'intents.yaml');
  assert.ok(read(cwd, 'intents.yaml').startsWith(edited));
  assert.equal(writer.requests.length, asked + 2);

  const model = await startModel(t, [call('search_books')]);
  const providers = [
    { id: PROVIDER, config: { ...model.config(), mcp: { server: stdio({ tools, log: join(cwd, 'log') }) } } },
  ];
  const { rows } = await evaluate(t, { providers, tests: 'file://intents.yaml' }, { cwd });
  assert.deepEqual(rows.map(({ success }) => Number(success)).join(''), '111001000000');
  assert.ok(model.requests.every(({ said }) => /^\{\{ x \}\} (request \d|my words)$/.test(said[0])));
  assert.deepEqual([rows[0].metadata.notes, linesOf(join(cwd, 'log'))], ['Model-written by openai:writer', []]);

  writeFileSync(join(cwd, 'intents.json'), (await intents('--json')).stdout);
  assert.equal((await json(['import', 'intents.json', '--json'], { cwd })).length, 12);
});

test('plan counts tests, estimates cost and finds mistakes, with no model or tool called', async (t) => {
  const model = await startModel(t, []);
  const one = (description, expected, options) => ({
    description,
    vars: { message: 'Hi' },
    options,
    metadata: { category: 'a', expected },
  });
  const sound = [one('sound', { must_call: [{ tool: 'renew-loan', args: { card: '1' } }] })];
  const flawed = [
    one('tool', { must_not_call: ['renew_loan'] }),
    one('argument', { must_call: [{ tool: 'renew-loan', args: { crad: '1' } }] }),
    one('option', { no_calls: true }, { readonly: true }),
    one('setup', { no_calls: true }, { setup: [{ tool: 'none' }] }),
    one('no rules'),
  ];
  const providers = [
    { id: PROVIDER, label: 'mini', config: { ...model.config('chat', 'gpt-4o-mini'), mcp: { server: library } } },
  ];
  const suite = (tests) => ({ prompts: ['{{message}}'], providers, defaultTest: { assert: [ours('expect')] }, tests });
  const cwd = folder(t, {
    'sound.json': suite('file://tests.json'),
    'tests.json': sound,
    'promptless.json': { ...suite(flawed), prompts: [] },
    'flawed.json': suite([...sound, ...flawed, 'file://more.py']),
  });

  const { status, stdout } = await command(['plan', '-c', 'sound.json', '--json'], { cwd });
  const [{ tokens, cost, ...counts }] = JSON.parse(stdout).providers;
  assert.deepEqual(
    [status, counts],
    [0, { label: 'mini', tests: 1, categories: { a: 1 }, requests: 2, passedByDoingNothing: [] }],
  );
  assert.ok(tokens > 1000 && tokens < 3000 && cost > 0.0002 && cost < 0.0006, `${tokens} ${cost}`);

  assert.notEqual((await command(['plan', '-c', 'promptless.json'], { cwd })).status, 0);
  const failed = await command(['plan', '-c', 'flawed.json', '--json'], { cwd });
  const { problems, notes } = JSON.parse(failed.stdout);
  assert.deepEqual(
    [failed.status, problems.flatMap(({ tests }) => tests).sort()],
    [1, ['argument', 'no rules', 'option', 'setup', 'tool']],
  );
  assert.deepEqual([notes, model.requests.length], [['file://more.py was not checked: only promptfoo can read it'], 0]);
});

test('plan notes a missing key, with the next step on its own line', async (t) => {
  const providers = [{ id: PROVIDER, config: { model: 'openai:gpt-5.4-mini' } }];
  const cwd = folder(t, { 'suite.json': { prompts: ['Hi'], providers, tests: [{}] } });
  const { status, stdout } = await command(['plan', '-c', 'suite.json'], { cwd });
  assert.equal(status, 0);
  assert.match(stdout, /^Note:\n {2}.*there is no API key\n {2}Set OPENAI_API_KEY/m);
});

test('plan finds no problem in the suites that we ship', async (t) => {
  const env = { MCP_URL: await startLibrary(t), MCP_TOKEN: 'demo-member-token' };
  const examples = readdirSync(join(ROOT, 'examples')).filter((name) => name.startsWith('promptfooconfig'));
  for (const path of ['examples/shop/demo.yaml', ...examples.map((name) => `examples/${name}`)]) {
    const { status, stdout, stderr } = await command(['plan', '-c', path], { cwd: ROOT, env });
    assert.equal(status, 0, path + stdout + stderr);
  }
});
