// The one install that CI runs on every change. It packs the addon that is already built.

import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { ADDON, copyOfSource, INSTALL, noRust, pack } from '../support/install.js';
import { mainJob, must } from '../support/job.js';
import { folder, ROOT } from '../support/run.js';

test('a packed tarball does the main job, with no Rust and no install scripts', async (t) => {
  const source = await copyOfSource(t);
  cpSync(join(ROOT, 'npm', ADDON), join(source, 'npm', ADDON));
  // `prepare` would make a release build, which takes longer than all the tests together.
  await must(source, ['npm', 'pkg', 'delete', 'scripts.prepare']);

  const cwd = folder(t, { 'package.json': {} });
  await must(cwd, [...INSTALL, '--ignore-scripts', await pack(t, source)], noRust);
  // The other installs fetch promptfoo too, which takes minutes.
  for (const name of ['node_modules/promptfoo', 'node_modules/.bin/promptfoo']) {
    symlinkSync(join(ROOT, name), join(cwd, name));
  }
  await mainJob(t, cwd, noRust);
});
