// The main job, for an installed copy of the package: from `init` to `gate` on a real server.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { library } from './mcp.js';
import { call, KEY, startModel } from './model.js';
import { start } from './run.js';

/** Runs a program that must succeed, and returns what it printed. */
export async function must(cwd, [command, ...args], env) {
  const { status, stdout, stderr } = await start(command, args, { cwd, env }).ended;
  assert.equal(status, 0, `${command} ${args.join(' ')}\n${stdout}\n${stderr}`);
  return stdout;
}

export async function mainJob(t, cwd, more) {
  const model = await startModel(t, [call('search-books', { author: 'Jane Austen' }), ({ results }) => results[0]]);
  const env = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: `${model.url}/v1`, PROMPTFOO_CONFIG_DIR: cwd, ...more };
  const npx = (...args) => must(cwd, ['npx', '--no', '--', ...args], env);

  await npx('promptfoo-mcp-eval', 'init', '--model', 'openai:scripted', '--', library.command);
  const schema = readFileSync(join(cwd, 'promptfooconfig.yaml'), 'utf8').match(/\$schema=(.*)/)[1];
  assert.ok(JSON.parse(readFileSync(join(cwd, schema), 'utf8')).definitions.Config);
  const test = {
    vars: { message: 'What do you have by Austen?' },
    metadata: { expected: { first: 'search-books', no_errors: true } },
    assert: [{ type: 'contains', value: 'Emma' }],
  };
  writeFileSync(join(cwd, 'tests.yaml'), JSON.stringify([test]));
  await npx('promptfoo', 'eval', '--no-cache', '-o', 'results.json');
  const [column] = JSON.parse(await npx('promptfoo-mcp-eval', 'report', 'results.json', '--json')).providers;
  assert.deepEqual([column.passed, column.selection.correct], [1, 1]);
  assert.match(await npx('promptfoo-mcp-eval', 'gate', 'results.json'), /This may ship/);
}
