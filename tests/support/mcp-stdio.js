// The scripted server as a process. Beyond a session's spec it takes:
//   noise     lines to print before every message
//   stubborn  ignore the end of input, and SIGTERM
//   pids      a file that gets this process's id

import { appendFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { session } from './mcp-session.js';

const spec = JSON.parse(process.argv[2]);
const send = (message) =>
  console.log([...(spec.noise ?? []), JSON.stringify({ jsonrpc: '2.0', ...message })].join('\n'));
const handle = session(spec, send);

if (spec.pids) appendFileSync(spec.pids, `${process.pid}\n`);
if (spec.stubborn) {
  process.on('SIGTERM', () => {});
  setTimeout(() => {}, 120_000);
}
createInterface({ input: process.stdin }).on('line', async (line) => {
  const response = await handle(JSON.parse(line));
  if (response) send(response);
});
