// `node scripts/publish.js ADDONS REPOSITORY_URL`: publishes to npm, given a folder with every platform's addon.
// It skips what is published, so after a failure it is safe to run again.

import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PREBUILT } from '../npm/addon.js';
import { writePackages } from './lib/packages.js';
import { fail, run } from './lib/setup.js';

const [addons, repository] = process.argv.slice(2);
if (!addons || !repository) fail("give the folder of addons and the repository's URL.");

/** @param {string} spec */
function isPublished(spec) {
  const { status, stdout, stderr } = spawnSync('npm', ['view', spec, 'version', '--json'], { encoding: 'utf8' });
  if (status !== 0 && !stdout.includes('"E404"')) fail(`cannot tell whether ${spec} is published.\n${stderr}`);
  return status === 0;
}

const out = mkdtempSync(join(tmpdir(), 'mcp-eval-release-'));
process.on('exit', () => rmSync(out, { recursive: true }));

for (const { name, version, folder } of writePackages({ addons, platforms: PREBUILT, repository, out })) {
  if (isPublished(`${name}@${version}`)) console.error(`${name}@${version} is published already.`);
  else run('npm', ['publish', '--access', 'public'], { cwd: folder });
}
