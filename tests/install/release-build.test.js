// Each way to install that needs a release build, into an empty folder.

import assert from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { packageFor, platform } from '../../npm/addon.js';
import { writePackages } from '../../scripts/lib/packages.js';
import { copyOfSource, INSTALL, manifest, noRust, pack } from '../support/install.js';
import { mainJob, must } from '../support/job.js';
import { library } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { folder, ROOT } from '../support/run.js';

const { version, devDependencies, peerDependencies } = manifest;
const OLDEST = peerDependencies.promptfoo.replace('>=', '');

// The builds share their compiled dependencies.
process.env.CARGO_TARGET_DIR = join(ROOT, 'target');

const source = await copyOfSource({ after });
await must(source, ['git', 'init']);
await must(source, ['git', 'add', '.']);
await must(source, ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', 'commit', '-m', 'Copy']);

test('from a tarball, with no Rust and no install scripts', async (t) => {
  const cwd = folder(t, { 'package.json': {} });
  await must(cwd, [...INSTALL, '--ignore-scripts', await pack(t, source), `promptfoo@${OLDEST}`], noRust);
  await t.test(`the main job, on promptfoo ${OLDEST}`, (t) => mainJob(t, cwd, noRust));

  await t.test(`the tests that depend on promptfoo, on ${OLDEST}`, async () => {
    const files = ['expect/assertions', 'provider/exec', 'provider/lifecycle', 'provider/suites'].map(
      (name) => `tests/${name}.test.js`,
    );
    const env = { TEST_PROMPTFOO: join(cwd, 'node_modules/promptfoo'), NODE_TEST_CONTEXT: undefined };
    const said = await must(ROOT, [process.execPath, '--test', '--test-reporter=tap', ...files], env);
    assert.match(said, /# pass [1-9]/);
  });
});

test('as the release publishes it, with the addon in a package of its own', async (t) => {
  const release = { addons: join(source, 'npm'), platforms: [platform()], repository: 'https://example.com/a/b' };
  const tarballs = [];
  for (const own of writePackages({ ...release, out: folder(t) })) tarballs.push(await pack(t, own.folder));

  const cwd = folder(t, { 'package.json': {} });
  await must(cwd, [...INSTALL, '--ignore-scripts', ...tarballs], noRust);
  const tools = ['npx', '--no', '--', 'promptfoo-mcp-eval', 'tools', '--', library.command];
  assert.match(await must(cwd, tools, noRust), /search-books/);
  rmSync(join(cwd, 'node_modules', packageFor(platform())), { recursive: true });
  await assert.rejects(must(cwd, tools, noRust), /no addon that loads.*with optional dependencies/s);
});

test('from a git URL, building from source', async (t) => {
  const cwd = folder(t, { 'package.json': {} });
  const packages = [`git+${pathToFileURL(source)}`, `promptfoo@${devDependencies.promptfoo}`];
  await must(cwd, [...INSTALL, '--allow-git=all', ...packages]);
  await mainJob(t, cwd);
});

test('the command alone, by `cargo install` of the crate as it is published', async (t) => {
  const cwd = folder(t);
  await must(source, ['cargo', 'package', '--locked', '--no-verify', '--package', 'promptfoo-mcp-eval']);
  await must(cwd, ['tar', 'xzf', join(ROOT, `target/package/promptfoo-mcp-eval-${version}.crate`)]);
  await must(cwd, ['cargo', 'install', '--locked', '--root', cwd, '--path', `promptfoo-mcp-eval-${version}`]);

  const model = await startModel(t, [call('search-books', { author: 'Jane Austen' }), ({ results }) => results[0]]);
  const entry = JSON.stringify({ config: { ...model.config(), mcp: { server: library } } });
  const printed = await must(cwd, [join(cwd, 'bin/promptfoo-mcp-eval'), 'exec', 'Austen?', entry], { PATH: '' });
  assert.match(JSON.parse(printed).output, /Emma/);
});
