// `npm run build`, and `prepare` before a pack or a git install: the release addon.
// With --debug, a quick build of the whole workspace.

import { build } from './lib/setup.js';

build(process.argv.includes('--debug') ? {} : { release: true, addonOnly: true });
