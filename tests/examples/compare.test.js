// examples/compare, replayed through promptfoo, gives what its guide shows.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { command, evaluate, ROOT } from '../support/run.js';

const guide = readFileSync(join(ROOT, 'docs/comparing.md'), 'utf8');

for (const [name, verdict] of Object.entries({
  results: 'undecided',
  search: 'too_little_data',
  skill: 'better',
  ten: 'too_little_data',
  none: 'worse',
})) {
  test(`${name}.yaml replays, and the guide has its output`, async (t) => {
    const args = ['-c', join(ROOT, `examples/compare/${name}.yaml`)];
    const { cwd } = await evaluate(t, undefined, { args, env: { MCP_EVAL_RECORDING: 'replay' } });
    const run = async (...words) => (await command([...words, 'out.json'], { cwd })).stdout;
    assert.equal(JSON.parse(await run('compare', '--baseline', 'as it is', '--json')).verdict, verdict);
    const printed = await run('compare', '--baseline', 'as it is');
    const shown = guide.slice(guide.indexOf(`[${name}.yaml]`)).match(/```text\n(.*?)```/s)[1];
    for (const line of shown.split('\n')) assert.ok(printed.includes(line), `${line} is not in:\n${printed}`);
    const { suspects } = JSON.parse(await run('report', '--json'));
    assert.deepEqual(
      suspects.filter(({ blame }) => blame !== 'unknown'),
      [],
    );
  });
}
