// Plays one world before and after its changes, and says what the product got wrong.

import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { listen } from '../support/http.js';
import { startModel } from '../support/model.js';
import { evaluate, fileOf } from './evaluate.js';
import { serverOf } from './server.js';
import { replyOf, suiteOf } from './suite.js';

/** The model and the server. `enter` puts them in a world, and returns its suite. */
export async function startStage(t) {
  let now;
  const model = await startModel(t, (request) => replyOf(request, now.words, now.has), { keep: false });
  const serverUrl = await listen(
    t,
    serverOf(() => now),
  );
  return (plan, changes, recording) => {
    const fits = (wanted, given) => !wanted || !given || wanted === given;
    const has = (kind, test, column) =>
      changes.some((change) => change.kind === kind && fits(change.test, test) && fits(change.column, column));
    now = { words: plan.words, has };
    return suiteOf(plan, has, { modelConfig: (label) => model.config('chat', label), serverUrl, recording });
  };
}

const testOf = (row) => row.testCase.options.mcp.server.url.split('/').at(-1);

/** `command(args)` gives `{status, json}`. Returns a sentence, or nothing if all is right. */
export async function play(plan, { enter, command, folder }) {
  rmSync(folder, { recursive: true, force: true });
  const { changes, thinner } = plan;
  const kinds = changes.map(({ kind }) => kind);
  const sides = new Set(changes.map(({ side }) => side));
  const repeat = kinds.includes('repeats') ? 2 : 1;

  const save = (name, suite, times, rows) => {
    mkdirSync(join(folder, name), { recursive: true });
    const shards = name !== 'before' && kinds.includes('shards') ? 2 : 1;
    const shardOf = (row) => plan.tests.findIndex((test) => test.name === testOf(row)) % shards;
    for (const [shard, own] of Map.groupBy(rows, shardOf)) {
      writeFileSync(join(folder, name, `${shard}.json`), fileOf(suite, times, own));
    }
    if (rows.length === 0) writeFileSync(join(folder, name, '0.json'), fileOf(suite, times, []));
    return join(folder, name);
  };
  const run = async (inForce, times, mode) => {
    const suite = enter(plan, inForce, mode && { dir: join(folder, 'recordings'), mode });
    return { suite, rows: await evaluate(suite, times) };
  };
  const isReplayed = ['replayed', 'offline'].includes(thinner.kind);
  const firstRepeat = isReplayed ? repeat : 1;
  const first = await run([], firstRepeat, isReplayed ? 'record' : undefined);
  const before = save('before', first.suite, firstRepeat, first.rows);
  // Any failure is a large drop, unless it is in one column of several.
  const strictly = changes.some(({ column }) => column) ? ['--max-drop', '0'] : [];
  const judge = async (after) => ({
    gate: (await command(['gate', after, '--min-pass-rate', '1'])).status,
    compare: (await command(['compare', before, after, ...strictly])).status,
  });

  const second = await run(changes, repeat);
  const after = save('after', second.suite, repeat, second.rows);
  const statuses = await judge(after);
  const isWorse = sides.has('server') || sides.has('model');
  for (const [name, status] of Object.entries(statuses)) {
    if ((status !== 0) !== isWorse)
      return `${name} exits with ${status} on a world that is ${isWorse ? '' : 'no '}worse`;
  }
  if (isWorse && !(sides.has('server') && sides.has('model'))) {
    const { suspects, fixes } = (await command(['report', after])).json;
    const innocent = sides.has('server') ? 'description' : 'server';
    const wrong = [...suspects, ...fixes].find(({ blame }) => blame === innocent);
    if (wrong) return `report blames the ${innocent}: ${wrong.evidence ?? wrong.cause}`;
  }
  if (!thinner) return undefined;

  const isStruck = (row) => testOf(row) === thinner.test;
  const lastOfTest = second.rows.findLast((row) => isStruck(row) && !row.success) ?? second.rows.findLast(isStruck);
  const keeps = {
    rowGone: (row) => row !== lastOfTest,
    testGone: (row) => !isStruck(row),
    columnGone: (row) => row.provider.label !== thinner.column,
  }[thinner.kind];
  const mode = { replayed: 'replay', offline: 'offline' }[thinner.kind];
  const third = keeps
    ? { suite: second.suite, rows: second.rows.filter(keeps) }
    : await run([...changes, { ...thinner, column: null }], repeat, mode);
  const thin = await judge(save('thin', third.suite, repeat, third.rows));

  // A replay cannot show a change in the model, nor `offline` one in the server.
  const isHidden = isReplayed && (mode === 'offline' || !sides.has('server'));
  const better = Object.keys(thin).find((name) => thin[name] === 0 && statuses[name] !== 0);
  if (better && !isHidden) return `${better} passes only once ${thinner.kind}`;
  const needsNoModel = thinner.test === 'gone' && ['varGone', 'replyGone'].includes(thinner.kind);
  const isStillWhole = ['renamed', 'replayed'].includes(thinner.kind) || needsNoModel;
  return thin.gate === 0 && !isStillWhole ? `gate ships though ${thinner.kind}` : undefined;
}
