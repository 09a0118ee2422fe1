// The files that are made from the Rust types.

import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { compile } from 'json-schema-to-typescript';
import { filled } from './reference.js';
import { root } from './setup.js';

const REFERENCE = 'docs/reference';

/** @param {string[]} args */
const printedBy = (...args) =>
  execFileSync(process.execPath, [join(root, 'npm/cli.js'), ...args], {
    encoding: 'utf8',
    env: { ...process.env, COLUMNS: '100' },
  });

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
  const schema = printedBy('schema');
  const pages = readdirSync(join(root, REFERENCE)).map((name) => {
    const page = readFileSync(join(root, REFERENCE, name), 'utf8');
    return [`${REFERENCE}/${name}`, filled(page, JSON.parse(schema).definitions, printedBy)];
  });
  return { 'schema.json': schema, 'npm/index.d.ts': await declarations(), ...Object.fromEntries(pages) };
}
