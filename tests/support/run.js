// Runs the provider: called directly, under the real promptfoo, or as the command.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Provider } from 'promptfoo-mcp-eval';
import { startModel } from './model.js';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
/** TEST_PROMPTFOO is the folder of another release to test against. */
const release = process.env.TEST_PROMPTFOO ?? join(ROOT, 'node_modules/promptfoo');
export const PROMPTFOO = join(release, 'dist/src/entrypoint.js');
export const PROVIDER = 'package:promptfoo-mcp-eval:Provider';

// No test may find a real key or address, or a login, on the machine.
for (const name of Object.keys(process.env)) {
  if (
    /^(OPENAI|ANTHROPIC|OLLAMA|AZURE|GOOGLE|GEMINI|VERTEX|AWS|XAI|MISTRAL|DEEPSEEK|GROQ|MCP_EVAL)_|_PROXY$/i.test(name)
  )
    delete process.env[name];
}
Object.assign(process.env, {
  XDG_CONFIG_HOME: join(tmpdir(), 'mcp-eval-no-config'),
  PROMPTFOO_DISABLE_TELEMETRY: '1',
  PROMPTFOO_DISABLE_UPDATE: '1',
  PROMPTFOO_DISABLE_REMOTE_GENERATION: '1',
  NODE_OPTIONS: `--import=${new URL('quick-imports.js', import.meta.url)}`,
});

/** A temporary folder with these files in it. */
export function folder(t, files = {}) {
  const path = realpathSync(mkdtempSync(join(tmpdir(), 'mcp-eval-test-')));
  t.after(() => rmSync(path, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(path, name)), { recursive: true });
    writeFileSync(
      join(path, name),
      typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content),
    );
  }
  return path;
}

/** The same, with this package installed. */
export function project(t, files) {
  const path = folder(t, files);
  mkdirSync(join(path, 'node_modules'));
  symlinkSync(ROOT, join(path, 'node_modules/promptfoo-mcp-eval'));
  return path;
}

export const linesOf = (path) => (existsSync(path) ? readFileSync(path, 'utf8').split('\n').filter(Boolean) : []);

/** A function that runs one test on one provider. */
export function provider(t, config, env) {
  const instance = new Provider({ config, env });
  t.after(() => instance.cleanup());
  const ask = (prompt = 'Hello', { options, signal, ...context } = {}) =>
    instance.callApi(
      typeof prompt === 'string' ? prompt : JSON.stringify(prompt),
      { prompt: { config: options }, logger: { warn() {} }, ...context },
      { abortSignal: signal },
    );
  return Object.assign(ask, { cleanup: () => instance.cleanup() });
}

/** One test, with a scripted model. Returns the response, its calls, and the model's requests. */
export async function converse(t, { api, name, script = [], server, prompt, vars, env, ...config }) {
  const model = await startModel(t, script);
  const mcp = server ? { server, ...config.mcp } : config.mcp;
  const response = await provider(t, { ...model.config(api, name), ...config, mcp }, env)(prompt, { vars });
  const warnings = response.metadata.warnings.map(({ code }) => code);
  return { ...response, calls: response.metadata.toolCalls, warnings, requests: model.requests };
}

/** The same, for a test that must not break. */
export async function succeed(t, options) {
  const response = await converse(t, options);
  assert.equal(response.error, undefined);
  return response;
}

export function assertBroken({ error, metadata }, fault, pattern) {
  assert.match(error ?? 'no error', pattern);
  assert.equal(metadata.fault, fault);
  assert.equal(metadata.rateLimitRetryable, false);
}

export function start(command, args, { cwd, env, ...options } = {}) {
  const child = spawn(command, args, {
    cwd,
    env: { ...process.env, NO_COLOR: '1', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    ...options,
  });
  const ended = Promise.all([once(child, 'exit'), text(child.stdout), text(child.stderr)]);
  return { child, ended: ended.then(([[status], stdout, stderr]) => ({ status, stdout, stderr })) };
}

export const command = (args, options) => start(process.execPath, [join(ROOT, 'npm/cli.js'), ...args], options).ended;

export function startPromptfoo(cwd, args, env) {
  return start(process.execPath, [PROMPTFOO, ...args], {
    cwd,
    env: { PROMPTFOO_CONFIG_DIR: join(cwd, '.promptfoo'), ...env },
  });
}

/** `promptfoo eval` on a suite, or on the config file that `args` names. */
export async function evaluate(t, suite, { files, args = [], env, cache, cwd = project(t, files) } = {}) {
  if (suite) writeFileSync(join(cwd, 'promptfooconfig.json'), JSON.stringify({ prompts: ['{{message}}'], ...suite }));
  const ended = await startPromptfoo(cwd, ['eval', ...(cache ? [] : ['--no-cache']), '-o', 'out.json', ...args], env)
    .ended;
  assert.ok(existsSync(join(cwd, 'out.json')), ended.stdout + ended.stderr);
  const rows = JSON.parse(readFileSync(join(cwd, 'out.json'), 'utf8')).results.results;
  return { ...ended, cwd, rows: rows.sort((a, b) => a.testIdx - b.testIdx || a.promptIdx - b.promptIdx) };
}

export const ours = (name, config) => ({ type: 'javascript', value: `package:promptfoo-mcp-eval:${name}`, config });

export async function until(condition, what) {
  for (let attempt = 0; attempt < 2400; attempt++) {
    if (await condition()) return;
    await sleep(25);
  }
  assert.fail(`gave up waiting for ${what}`);
}

/** A dead child that nobody has collected yet still takes signals, so Linux is asked for its state. */
export function isRunning(pid) {
  try {
    process.kill(Number(pid), 0);
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
