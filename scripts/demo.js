// `npm run demo`: examples/shop/demo.yaml through the real promptfoo, addon and example server.

import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, build, cache, fail, promptfoo, root, run, setUp } from './lib/setup.js';

/** @import { Trace } from '../npm/index.js' */

const node = setUp();
build();

const isReplay = ['replay', 'offline', '', undefined].includes(process.env.MCP_EVAL_RECORDING);
console.log(`
One model does ten tasks on a shop's MCP server, twice:
  first words    the server's own descriptions, in examples/shop/server.js
  better words   the same server under examples/shop/better-words.yaml
${isReplay ? 'The replies are recordings of a real model, Granite 3.3 8B.' : 'The model is asked live, through Ollama.'}
`);

const results = join(cache, 'demo.json');
mkdirSync(cache, { recursive: true });
rmSync(results, { force: true });
const flags = ['--no-table', ...(isReplay ? [] : ['-j', '1']), ...process.argv.slice(2)];
attempt(node, [promptfoo, 'eval', '-c', 'examples/shop/demo.yaml', '--output', results, ...flags]);
if (!existsSync(results)) fail('promptfoo wrote no results.');

/** @type {{ error?: string, failureReason: number, response?: { metadata?: Trace } }[]} */
const rows = JSON.parse(readFileSync(results, 'utf8')).results.results;
// A model that fails a test, or loops, is what the demo is there to show. Any other error is a broken run.
const broken = rows.find(({ failureReason, response }) => failureReason === 2 && response?.metadata?.fault !== 'model');
if (broken || rows.length === 0) fail(`the run broke: ${broken?.error ?? 'no test ran'}`);

console.log(`
This is an illustration, not a measurement: the server, its tests and both sets of descriptions were written for it.
To read each conversation, run \`npm run promptfoo -- view\`. To test your own server, see docs/start.md.
`);
run(node, [join(root, 'npm/cli.js'), 'report', results, '--html', join(cache, 'demo.html')]);
