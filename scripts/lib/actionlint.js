// The linter for the GitHub workflows.

import { delimiter, join } from 'node:path';
import { cache, fail, isInstalled, run } from './setup.js';

/** Puts actionlint on PATH, and says whether it could. CI must be able to. */
export function setUpActionlint() {
  const home = join(cache, 'actionlint');
  process.env.PATH = [process.env.PATH, join(home, 'bin')].join(delimiter);
  if (isInstalled('actionlint')) return true;
  if (isInstalled('micromamba')) {
    // With shellcheck beside it, actionlint checks the workflows' scripts too.
    run('micromamba', ['create', '-y', '-q', '-p', home, '-c', 'conda-forge', 'actionlint', 'shellcheck']);
    return true;
  }
  if (process.env.CI) fail('install actionlint, or micromamba to fetch it with.');
  console.error('There is no actionlint, and no micromamba to fetch it with, so the workflows are not checked.');
  return false;
}
