// The scripted server as a process. Beyond a session's spec it takes:
//   noise     lines to print before every message
//   stubborn  ignore the end of input, and SIGTERM
//   pids      a file that gets this process's id
//   helper    start a process that does not end with this one, and add its id to `pids`
//   delay     milliseconds before it reads its input
//   lock      a file that only one running server can hold. Without it, `locked` says what this one does: exit or wait

import { spawn } from 'node:child_process';
import { appendFileSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { session } from './mcp-session.js';

const spec = JSON.parse(process.argv[2]);
const send = (message) =>
  console.log([...(spec.noise ?? []), JSON.stringify({ jsonrpc: '2.0', ...message })].join('\n'));
const handle = session(spec, send);

if (spec.pids) appendFileSync(spec.pids, `${process.pid}\n`);
if (spec.helper) {
  // On Windows, Node itself ends the children that are not detached.
  const options = { stdio: 'ignore', detached: process.platform === 'win32' };
  const helper = spawn(process.execPath, ['-e', 'setTimeout(() => {}, 120_000)'], options);
  helper.unref();
  appendFileSync(spec.pids, `${helper.pid}\n`);
}
if (spec.lock && existsSync(spec.lock)) {
  console.error('The data is locked.');
  if (spec.locked === 'exit') process.exit(1);
  if (spec.locked === 'wait') await sleep(120_000);
} else if (spec.lock) {
  writeFileSync(spec.lock, '');
  process.on('exit', () => rmSync(spec.lock));
}
if (spec.stubborn) {
  process.on('SIGTERM', () => {});
  setTimeout(() => {}, 120_000);
}
if (spec.delay) await sleep(spec.delay);
createInterface({ input: process.stdin }).on('line', async (line) => {
  const response = await handle(JSON.parse(line));
  if (response) send(response);
});
