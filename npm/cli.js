#!/usr/bin/env node

import { addon } from './addon.js';

try {
  process.exitCode = await addon().command(process.argv.slice(2));
} catch (error) {
  console.error(`error: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 2;
}
