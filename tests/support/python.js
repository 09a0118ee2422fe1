// The Python that `npm test` sets up, with the official SDK, and servers that listen on a port.

import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { freePort } from './http.js';
import { ROOT, until } from './run.js';

export const PYTHON = join(ROOT, '.cache/python/bin/python');
export const skip = !existsSync(PYTHON) && !process.env.CI && 'Python 3.10 or later is not installed';

/** `args` is given the port. Returns the server's origin once it listens. */
export async function serveOnPort(t, command, args, env) {
  const port = await freePort();
  const child = spawn(command, args(`${port}`), { env: { ...process.env, PORT: port, ...env }, stdio: 'ignore' });
  t.after(() => child.kill('SIGKILL'));
  const isUp = (resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(socket.end())).on('error', () => resolve(false));
  };
  await until(() => new Promise(isUp), 'the server');
  return `http://127.0.0.1:${port}`;
}
