// The client scenarios of the official MCP conformance suite.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ROOT, start } from '../support/run.js';

const SUITE = join(ROOT, 'node_modules/@modelcontextprotocol/conformance/dist/index.js');
/** docs/measurements.md says why. */
const UNSUPPORTED = [
  'auth/client-credentials-jwt',
  'auth/cross-app-access-complete-flow',
  'auth/2025-03-26-oauth-metadata-backcompat',
];

const listing = execFileSync(process.execPath, [SUITE, 'list', '--client'], { encoding: 'utf8' });
const scenarios = [...listing.matchAll(/^ {2}- (\S+)/gm)].map(([, name]) => name);

test('the suite has its scenarios, and the docs name those that we skip', () => {
  assert.equal(scenarios.length, 26);
  const docs = readFileSync(join(ROOT, 'docs/measurements.md'), 'utf8');
  for (const name of UNSUPPORTED) assert.ok(docs.includes(name), name);
});

for (const scenario of scenarios) {
  test(scenario, { skip: UNSUPPORTED.includes(scenario) }, async () => {
    const args = [
      'client',
      '--scenario',
      scenario,
      '--command',
      'node tests/support/conformance-client.js',
      '--timeout',
      '60000',
    ];
    const { status, stdout, stderr } = await start(process.execPath, [SUITE, ...args], { cwd: ROOT }).ended;
    assert.equal(status, 0, stdout + stderr);
    assert.match(stdout + stderr, /Passed: ([1-9]\d*)\/\1, 0 failed, 0 warnings/);
  });
}
