// Runs `login`, and does what a user's browser would.

import { join } from 'node:path';
import { ROOT, start } from './run.js';

export function logIn(url, args, env) {
  const { child, ended } = start(process.execPath, [join(ROOT, 'npm/cli.js'), 'login', url, '--no-browser', ...args], {
    env,
  });
  let shown = '';
  child.stderr.on('data', function visit(chunk) {
    shown += chunk;
    const page = shown.match(/address:\n(http\S+)\n/)?.[1];
    if (!page) return;
    child.stderr.off('data', visit);
    fetch(page).catch(() => child.kill());
  });
  return ended;
}
