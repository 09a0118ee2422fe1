// What each version stored for one suite still opens, and still replays.

import assert from 'node:assert/strict';
import { cpSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { library } from '../support/mcp.js';
import { command, evaluate, project, ROOT } from '../support/run.js';

const SAMPLES = join(ROOT, 'tests/fixtures/conversations');

for (const version of ['9ee1f46', 'v2']) {
  test(`the recordings and results of ${version} give what they gave then`, async (t) => {
    const cwd = project(t, { 'suite.yaml': readFileSync(join(SAMPLES, 'suite.yaml')) });
    cpSync(join(SAMPLES, version), cwd, { recursive: true });
    symlinkSync(library.command, join(cwd, 'library-server'));
    const { rows } = await evaluate(t, null, {
      cwd,
      args: ['-c', 'suite.yaml'],
      env: { MCP_EVAL_RECORDING: 'replay' },
    });
    const stored = JSON.parse(readFileSync(join(cwd, 'results.json'), 'utf8')).results.results;
    const facts = (all) => all.map((row) => [row.testIdx, row.success, row.response.metadata.transcript]).sort();
    assert.deepEqual(facts(rows), facts(stored));

    const report = async (file) => {
      const { providers, fixes } = JSON.parse((await command(['report', file, '--json'], { cwd })).stdout);
      return [providers[0].passed, providers[0].failed, fixes.map(({ cause }) => cause)];
    };
    for (const file of ['results.json', 'out.json'])
      assert.deepEqual(await report(file), [3, 1, ['list-loans was chosen over search-books']]);
    const { status, stdout } = await command(['compare', 'results.json', 'out.json', '--max-drop', '0'], { cwd });
    assert.equal(status, 0, stdout);
  });
}
