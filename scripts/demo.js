// `npm run demo`: promptfooconfig.yaml through the real promptfoo, addon and example server.

import { existsSync, mkdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, build, cache, fail, promptfoo, setUp } from './lib/setup.js';

/** @import { Trace } from '../npm/index.js' */

const node = setUp();
build();

const isReplay = ['replay', 'offline', '', undefined].includes(process.env.MCP_EVAL_RECORDING);
const source = isReplay
  ? 'The server is live. The model replies are recordings of two real models, SmolLM3 (3B) and SmolLM2 (1.7B).'
  : 'The server and the models are live.';
console.log(`\n${source}\n`);

const results = join(cache, 'demo.json');
mkdirSync(cache, { recursive: true });
rmSync(results, { force: true });
attempt(node, [promptfoo, 'eval', '--output', results, ...(isReplay ? [] : ['-j', '1']), ...process.argv.slice(2)]);
if (!existsSync(results)) fail('promptfoo wrote no results.');

/** @type {{ error?: string, failureReason: number, response?: { metadata?: Trace } }[]} */
const rows = JSON.parse(readFileSync(results, 'utf8')).results.results;
// A model that fails a test, or loops, is what the demo is there to show. Any other error is a broken run.
const broken = rows.find(({ failureReason, response }) => failureReason === 2 && response?.metadata?.fault !== 'model');
if (broken || rows.length === 0) fail(`the run broke: ${broken?.error ?? 'no test ran'}`);

console.log(`
${source}
The failures above are those models' own: finding them is what this tool is for.

See what to fix:
  node npm/cli.js report .cache/demo.json --html .cache/demo.html

See each conversation and its calls:
  npm run promptfoo -- view

Go live with a key:
  target/debug/library-server --http 3000 &
  export MCP_TOKEN=demo-member-token ANTHROPIC_API_KEY=...
  npm run promptfoo -- eval -c examples/promptfooconfig.hosted.yaml --filter-providers claude

Go live with Ollama:
  ollama pull qwen3
  MODEL=ollama:qwen3 npm run promptfoo -- eval -c examples/promptfooconfig.safety.yaml -j 1`);
