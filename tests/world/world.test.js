// Worlds whose right verdict is known by construction: ARCHITECTURE.md has the method.
// WORLD_SEEDS=10000 plays more of them, and WORLD_SEEDS=17-18 only the seed 17.

import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { folder, ROOT, evaluate as underPromptfoo } from '../support/run.js';
import { evaluate } from './evaluate.js';
import { CHANGES, planOf } from './plan.js';
import { startStage } from './play.js';

const SEEDS = 80;
const [to, from = 0] = (process.env.WORLD_SEEDS ?? `${SEEDS}`).split('-').map(Number).reverse();
const NAMES = ['lookup', 'chain', 'consent', 'denial', 'injection', 'chat', 'route', 'named', 'gone'];
const whole = { ...planOf(0), tests: NAMES.map((name) => ({ name, extraRules: true, threshold: true })) };

test('a good world passes, a worse one does not, and less evidence never helps', { timeout: Infinity }, async (t) => {
  const middle = Math.ceil((from + to) / 2);
  const playing = [
    [from, middle],
    [middle, to],
  ].map(async (seeds) => {
    const printed = join(folder(t), 'stdout');
    const stdio = ['ignore', openSync(printed, 'a'), 'pipe', 'ipc'];
    const worker = fork(join(import.meta.dirname, 'worker.js'), [...seeds, printed], { stdio, execArgv: [] });
    t.after(() => worker.kill());
    const died = text(worker.stderr).then((said) => [{ failure: { wrong: `the worker ended: ${said.slice(-2000)}` } }]);
    const [{ failure }] = await Promise.race([once(worker, 'message'), died]);
    assert.ok(!failure, `${failure?.wrong}\n${JSON.stringify(failure?.plan)}`);
  });
  await Promise.all(playing);
});

test(`the worlds use every rule, and the first ${SEEDS} every change`, async (t) => {
  const { tests } = (await startStage(t))(whole, []);
  const used = new Set(tests.flatMap(({ metadata }) => Object.keys(metadata.expected)));
  const rules = JSON.parse(readFileSync(join(ROOT, 'schema.json'), 'utf8')).definitions.RulesSpec.properties;
  assert.deepEqual([...used].sort(), Object.keys(rules).sort());

  const plans = Array.from({ length: SEEDS }, (_, seed) => planOf(seed));
  const drawn = new Set(
    plans.flatMap(({ changes, thinner }) => [...changes, thinner].flatMap(({ kind }) => kind ?? [])),
  );
  assert.deepEqual([...drawn].sort(), Object.values(CHANGES).flatMap(Object.keys).sort());
});

test('promptfoo itself gives the rows that the worlds are judged on', async (t) => {
  const changes = Object.entries({ crash: 'named', errors: 'chain', forbiddenCall: 'injection', varGone: 'chat' });
  const suite = (await startStage(t))(
    whole,
    changes.map(([kind, name]) => ({ kind, test: name })),
  );
  const facts = (rows) =>
    rows
      .map(({ provider, vars, success, failureReason, response, gradingResult }) => {
        const checks = gradingResult?.componentResults?.map(({ metadata }) => metadata);
        return JSON.stringify([provider.label, vars, success, failureReason, response.metadata.transcript, checks]);
      })
      .sort();
  assert.deepEqual(facts(await evaluate(suite, 1)), facts((await underPromptfoo(t, suite)).rows));
});
