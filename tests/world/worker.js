// Plays the seeds from the first argument up to the second, and sends its parent the first that fails, shrunk.
// The commands run in this process and print to its stdout, which is the file in the third argument.

import { readFileSync, truncateSync } from 'node:fs';
import { addon } from '../../npm/addon.js';
import { planOf, smaller } from './plan.js';
import { play, startStage } from './play.js';

const [from, to, printed] = process.argv.slice(2);

async function command(args) {
  truncateSync(printed);
  const status = await addon().command([...args, '--json']);
  return { status, json: JSON.parse(readFileSync(printed, 'utf8') || 'null') };
}

const stage = { enter: await startStage({ after() {} }), command, folder: `${printed}.world` };

async function shrunk(plan, wrong) {
  for (const less of smaller(plan)) {
    const still = await play(less, stage);
    if (still) return shrunk(less, still);
  }
  return { wrong, plan };
}

let failure = null;
for (let seed = Number(from); seed < Number(to) && !failure; seed++) {
  const wrong = await play(planOf(seed), stage);
  if (wrong) failure = await shrunk(planOf(seed), wrong);
}
process.send({ failure }, () => process.exit());
