// `npm run promptfoo -- ARGS`: this clone's promptfoo, with a Node that it can use and a fresh build.

import { attempt, build, promptfoo, setUp } from './lib/setup.js';

const node = setUp();
const args = process.argv.slice(2);
if (args[0] !== 'view') build();
process.exitCode = attempt(node, [promptfoo, ...args], { cwd: process.env.INIT_CWD });
