// `npm run bench -- NAME [ARGS]`: runs bench/NAME.js on the release addon.

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { build, fail, root, run, setUp } from './lib/setup.js';

const [name, ...args] = process.argv.slice(2);
const file = join(root, `bench/${name}.js`);
if (!existsSync(file)) fail('name a benchmark in bench/, as in `npm run bench -- soak`.');
const node = setUp();
build({ release: true, addonOnly: true });
run(node, ['--expose-gc', file, ...args]);
