// The files that are made from the Rust types.

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { compile } from 'json-schema-to-typescript';
import { root } from './setup.js';

/** @param {string[]} args */
const printedBy = (...args) =>
  execFileSync(process.execPath, [join(root, 'npm/cli.js'), ...args], { encoding: 'utf8' });

async function declarations() {
  const schema = JSON.parse(printedBy('schema', '--package-types'));
  const types = await compile(schema, 'ProviderResponse', {
    bannerComment: '// Written by `npm run generate` from the Rust types. Change those, not this file.',
    additionalProperties: false,
    unreachableDefinitions: true,
    style: { printWidth: 120, singleQuote: true, bracketSpacing: true },
  });
  // The library notes under each type which schema it came from.
  const plain = types.replace(
    /^ \*\n(?= \* This interface was referenced)|^ \* This interface was referenced.*\n.*\n/gm,
    '',
  );
  return `${plain.replaceAll('/**\n */\n', '')}\n${readFileSync(join(root, 'scripts/lib/exports.d.ts'), 'utf8')}`;
}

/** The text that each should have, by its path. */
export async function generatedFiles() {
  return { 'schema.json': printedBy('schema'), 'npm/index.d.ts': await declarations() };
}
