// What the install tests share: a copy of the files that git knows, and an npm that knows nothing of this clone.

import { cpSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { platform } from '../../npm/addon.js';
import { must } from './job.js';
import { folder, ROOT } from './run.js';

export const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json')));
export const ADDON = `promptfoo-mcp-eval.${platform()}.node`;
export const INSTALL = ['npm', 'install', '--no-audit', '--no-fund', '--prefer-offline'];

// `npm run` puts this clone's programs on PATH, and its settings in the environment.
const paths = process.env.PATH.split(delimiter).filter((path) => !path.includes('node_modules/.bin'));
process.env.PATH = paths.join(delimiter);
for (const name of ['npm_config_local_prefix', 'npm_package_json', 'INIT_CWD', 'NODE_OPTIONS'])
  delete process.env[name];
export const noRust = { PATH: paths.filter((path) => !existsSync(join(path, 'cargo'))).join(delimiter) };

export async function copyOfSource(t) {
  const source = folder(t);
  const known = await must(ROOT, ['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  for (const name of known.split('\0').filter((name) => name && existsSync(join(ROOT, name)))) {
    cpSync(join(ROOT, name), join(source, name));
  }
  return source;
}

export async function pack(t, cwd) {
  const out = folder(t);
  await must(cwd, ['npm', 'pack', '--pack-destination', out]);
  return join(out, readdirSync(out)[0]);
}
