// The Python environment for the tests' server on the Python SDK, and for its linter.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, cache, once, root, run } from './setup.js';

/** Returns the environment's Python, or nothing on a machine that cannot make one. CI must be able to. */
export function setUpPython() {
  const [home, requirements] = [join(cache, 'python'), join(root, 'tests/python/requirements.txt')];
  const probe = 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10) or sys.platform == "win32")';
  if (attempt('python3', ['-c', probe], { stdio: 'ignore' }) !== 0 && !process.env.CI) {
    console.error('There is no Python 3.10 or later with venv, so the Python server is skipped.');
    return undefined;
  }
  const python = join(home, 'bin/python');
  once(join(home, '.installed'), readFileSync(requirements), () => {
    run('python3', ['-m', 'venv', home]);
    run(python, ['-m', 'pip', 'install', '--quiet', '--disable-pip-version-check', '-r', requirements]);
  });
  return python;
}
