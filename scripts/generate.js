// `npm run generate`: writes schema.json, npm/index.d.ts and the tables of docs/reference from the Rust types.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, root, setUp } from './lib/setup.js';

setUp();
build();
// Imported only now, since it needs the packages that setUp installs.
const { generatedFiles } = await import('./lib/generated.js');
for (const [name, text] of Object.entries(await generatedFiles())) writeFileSync(join(root, name), text);
