// Results that end close together reach promptfoo together, and none is held for long.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { batched } from '../npm/batch.js';

test('a result waits only while other work runs, and for 10 ms at most', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout'] });
  const delivered = [];
  const deliver = (value) => delivered.push(value);
  const begin = () => {
    const work = Promise.withResolvers();
    batched(work.promise).then(deliver, deliver);
    return work;
  };
  const after = async (action) => {
    action();
    await nextTurn();
    return delivered.splice(0).sort();
  };

  assert.deepEqual(await after(() => begin().resolve('alone')), ['alone']);
  const [a, b, c, d] = [begin(), begin(), begin(), begin()];
  assert.deepEqual(await after(() => a.resolve('a')), []);
  assert.deepEqual(await after(() => t.mock.timers.tick(9)), []);
  assert.deepEqual(await after(() => b.reject('b')), []);
  assert.deepEqual(await after(() => t.mock.timers.tick(1)), ['a', 'b']);
  assert.deepEqual(await after(() => c.resolve('c')), []);
  assert.deepEqual(await after(() => d.resolve('d')), ['c', 'd']);
});
