import assert from 'node:assert/strict';
import { test } from 'node:test';
import { call } from '../support/model.js';
import { GOOD, late, numbersIn, workshop } from '../support/optimize.js';

const rewriting = (description, more) => ({ reason: 'A boundary', tools: { get_notice: { description } }, ...more });

test('a gain is proven on tests that the rewriter never saw, and an outage is resumed without paying again', async (t) => {
  const [before, after] = ['Always use get_receipt. Cards have four digits.', 'Cards have four digits. Mind fines.'];
  const words = `${GOOD} {{env.HOME}}`;
  let outages = 1;
  const understands = (request, shown, { system }) => {
    if (shown === words && outages-- > 0) return { status: 400, body: 'down' };
    return shown === words && system.includes(after) && late(request) ? call('get_notice') : undefined;
  };
  const rewrites = [rewriting(words, { instructions: after })];
  const { optimize, read, model, rewriter } = await workshop(t, understands, { rewrites, instructions: before });
  const stopped = await optimize();
  assert.deepEqual([stopped.status, stopped.fault], [2, 'config']);
  assert.match(stopped.error, /has no verdict.*Run the same command again/s);

  const { proven, stop, trainingAccuracy, providers, changes, instructions, newStatements, stderr } = await optimize();
  assert.deepEqual([proven, stop, trainingAccuracy], [true, 'target', [0.2, 1]], stderr);
  assert.deepEqual([providers[0].paired, providers[0].fixed, providers[0].broken], [10, 8, 0]);
  assert.deepEqual(changes, [{ tool: 'get_notice', before: 'Gets a paper.', after: words, reason: 'A boundary' }]);
  assert.deepEqual([instructions.after, newStatements.at(-1)], [after, { text: 'Mind fines.' }]);

  const [heldOut, shown] = [read('held-out/after/results.json'), rewriter.requests].map(numbersIn);
  assert.deepEqual([heldOut.size, shown.size, [...shown].filter((n) => heldOut.has(n))], [10, 10, []]);
  assert.ok(rewriter.requests[0].said[0].includes('Tool: get_receipt'));
  // Ten tests of two steps, run twice in training and four times held out; and the request that failed.
  assert.deepEqual([model.requests.length, rewriter.requests.length], [121, 1]);
  const overlay = { version: 1, instructions: after, tools: { get_notice: { description: words } } };
  assert.deepEqual(JSON.parse(read('overlay.json')), overlay);
  assert.deepEqual(JSON.parse(read('iteration-1/suggestions.json')), [...changes, instructions]);
  assert.match(read('changes.txt'), /Before:\nGets a paper.\n\nAfter:\nGets an overdue.*is true:\n- Gets an overdue/s);
  assert.deepEqual([(await optimize('--target', '1')).proven, model.requests.length], [true, 121]);
});

test('a rewrite that quotes, invents, bloats or renames is refused, and the held-out tests stay unspent', async (t) => {
  const rewrites = [
    ...['For "show my late paper number".', 'Unlike `get_invoice`.', 'Very '.repeat(900)].map((one) => rewriting(one)),
    { tools: { get_notice: { name: 'get_fine' } } },
  ];
  const { optimize, rewriter, read } = await workshop(t, () => undefined, { rewrites, size: [4, 2] });
  const { status, proven, stop, providers, objection, stderr } = await optimize('--keep-names');
  assert.match(rewriter.requests[2].said.slice(1).join(), /copies "show my late.*names `get_invoice`/s);
  assert.match(stderr, /iteration 1: .*refused, since it bloats.*iteration 2: .*it renames a tool/s);
  assert.deepEqual([status, proven, stop, providers, objection], [0, false, 'plateau', [], 'no rewrite was kept']);
  assert.deepEqual(JSON.parse(read('overlay.json')).tools, {});
});

test('a new name is judged under the old one, and is listed apart', async (t) => {
  const understands = (request, words) => (words === undefined && late(request) ? call('get_fine') : undefined);
  const rewrites = [{ tools: { get_notice: { name: 'get_fine' } } }];
  const { optimize, read } = await workshop(t, understands, { rewrites, size: [12, 2] });
  const { proven, renames, changes, stderr } = await optimize('--method', 'once');
  assert.deepEqual([proven, renames, changes], [true, { get_notice: 'get_fine' }, []], stderr);
  assert.match(read('changes.txt'), /break the server's callers\n\nget_notice becomes get_fine/);
});

test('a budget stops the rewriter, and a step that writes stops it from starting', async (t) => {
  const setup = [{ command: [process.execPath, '--version'] }];
  const { optimize, rewriter } = await workshop(t, () => undefined, { setup, size: [2, 0] });
  assert.match((await optimize()).error, /not read-only\nPass --allow-writes/);
  const { stop, stderr } = await optimize('--allow-writes', '--max-tokens', '1');
  assert.deepEqual([stop, rewriter.requests.length], ['budget', 0], stderr);
});

test('no rewrite is spent on calls that were written as text', async (t) => {
  const understands = () => '{"name": "get_notice", "arguments": {}}';
  const { optimize, rewriter } = await workshop(t, understands, { size: [2, 0] });
  const { iterations, stop, stderr } = await optimize();
  assert.deepEqual([iterations, stop, rewriter.requests.length], [0, 'plateau', 0], stderr);
});
