// The npm packages of a release: one for each platform's addon, and the main one, which names those.

import { copyFileSync, cpSync, existsSync, globSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { packageFor } from '../../npm/addon.js';
import { fail, root } from './setup.js';

/**
 * Writes the packages under `out`, and returns them in the order in which they must be published.
 * @param {{ addons: string, platforms: string[], repository: string, out: string }} release
 * @returns {{ name: string, version: string, folder: string }[]}
 */
export function writePackages({ addons, platforms, repository: url, out }) {
  const { scripts, devDependencies, napi, ...main } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const { version, license } = main;

  /**
   * @param {{ name: string } & Record<string, unknown>} manifest
   * @param {string[]} files of the clone
   */
  function write(manifest, files) {
    const folder = join(out, manifest.name);
    mkdirSync(folder, { recursive: true });
    // Trusted publishing refuses a package that does not name the repository that it comes from.
    const whole = { ...manifest, version, license, repository: { type: 'git', url: `git+${url}.git` } };
    writeFileSync(join(folder, 'package.json'), JSON.stringify(whole, null, 2));
    for (const file of ['LICENSE', ...files]) cpSync(join(root, file), join(folder, file), { recursive: true });
    return { name: manifest.name, version, folder };
  }

  const prebuilt = platforms.map((platform) => {
    const addon = `${napi.binaryName}.${platform}.node`;
    if (!existsSync(join(addons, addon))) fail(`${addons} lacks ${addon}. Run that platform's build again.`);
    const [os, cpu, abi] = platform.split('-');
    const libc = os === 'linux' ? [abi === 'gnu' ? 'glibc' : abi] : undefined;
    const description = `The addon of ${main.name} for ${platform}`;
    const own = write({ name: packageFor(platform), description, main: addon, os: [os], cpu: [cpu], libc }, []);
    copyFileSync(join(addons, addon), join(own.folder, addon));
    return own;
  });
  const optionalDependencies = Object.fromEntries(prebuilt.map(({ name }) => [name, version]));
  const files = globSync(main.files, { cwd: root }).filter((file) => !file.endsWith('.node'));
  return [...prebuilt, write({ ...main, optionalDependencies }, ['README.md', ...files])];
}
