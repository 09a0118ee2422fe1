#!/usr/bin/env node

import { addon } from './addon.js';

// `explore` hears Ctrl-C itself, and runs `teardown` first. With no listener, Node would raise the signal again.
if (process.argv[2] === 'explore') process.on('SIGINT', () => {});

try {
  process.exitCode = await addon().command(process.argv.slice(2));
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 2;
}
