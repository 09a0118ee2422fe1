// The release's publishing step, with the real npm and a registry on loopback.

import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { PREBUILT } from '../../npm/addon.js';
import { listen } from '../support/http.js';
import { folder, ROOT, start } from '../support/run.js';

const REPOSITORY = 'https://example.com/owner/name';
const addonOf = (platform) => `promptfoo-mcp-eval.${platform}.node`;

test('a release that stops half-way goes on, and the main package comes last', async (t) => {
  const published = new Map();
  let room = 3;
  const url = await listen(t, ({ method, path, json }) => {
    const name = decodeURIComponent(path.slice(1));
    if (method === 'GET') return published.has(name) ? { body: published.get(name) } : { status: 404, body: {} };
    if (published.has(name) || published.size >= room) return { status: 403, body: {} };
    published.set(name, json);
    return { body: {} };
  });
  const home = folder(t, { npmrc: `registry=${url}/\n${url.slice('http:'.length)}/:_authToken=dummy\n` });
  const addons = folder(t, Object.fromEntries(PREBUILT.map((platform) => [addonOf(platform), platform])));
  const env = {
    npm_config_registry: url,
    npm_config_userconfig: join(home, 'npmrc'),
    npm_config_cache: join(home, 'cache'),
    npm_config_update_notifier: 'false',
  };
  const unset = Object.keys(process.env).flatMap((name) => (/^npm_config_/i.test(name) ? [[name, undefined]] : []));
  const publish = () =>
    start(process.execPath, [join(ROOT, 'scripts/publish.js'), addons, REPOSITORY], {
      env: { ...Object.fromEntries(unset), ...env },
    }).ended;

  const last = join(addons, addonOf(PREBUILT.at(-1)));
  rmSync(last);
  assert.match((await publish()).stderr, /lacks promptfoo-mcp-eval.win32-arm64-msvc.node/);
  assert.equal(published.size, 0);
  writeFileSync(last, 'addon');

  assert.deepEqual([(await publish()).status, published.size], [1, 3]);
  room = Infinity;
  const { status, stderr } = await publish();
  assert.equal(status, 0, stderr);

  const manifests = [...published.values()].map(({ versions }) => Object.values(versions)[0]);
  const main = manifests.pop();
  assert.deepEqual([main.name, main.scripts], ['promptfoo-mcp-eval', undefined]);
  assert.deepEqual(main.optionalDependencies, Object.fromEntries(manifests.map(({ name }) => [name, main.version])));
  assert.deepEqual(
    manifests.slice(0, 4).map(({ name, os, cpu, libc }) => [name, os, cpu, libc].join(' ')),
    [
      '@promptfoo-mcp-eval/linux-x64-gnu linux x64 glibc',
      '@promptfoo-mcp-eval/linux-x64-musl linux x64 musl',
      '@promptfoo-mcp-eval/darwin-x64 darwin x64 ',
      '@promptfoo-mcp-eval/win32-x64-msvc win32 x64 ',
    ],
  );
  assert.equal(manifests.length, PREBUILT.length);
  for (const { repository } of [main, ...manifests]) assert.equal(repository.url, `git+${REPOSITORY}.git`);
});
