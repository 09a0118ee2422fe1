// Imported into a process, it adds a line with that process's CPU time to the file in BENCH_METER.
// The addon's threads are counted, and child processes are not.

import { appendFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';

const file = process.env.BENCH_METER;
if (file && isMainThread) {
  process.on('exit', () => {
    const { userCPUTime, systemCPUTime, maxRSS } = process.resourceUsage();
    const isServer = process.argv[1]?.endsWith('server.js');
    const reading = { isServer, cpuMs: (userCPUTime + systemCPUTime) / 1000, peakMiB: maxRSS / 1024 };
    appendFileSync(file, `${JSON.stringify(reading)}\n`);
  });
}
