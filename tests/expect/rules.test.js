// Each rule passes and fails through the real promptfoo.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { library } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { evaluate, ours, PROVIDER } from '../support/run.js';

const search = call('search-books', { author: 'Austen', limit: 2 });
const loans = call('list-loans', { card: '1042' });
const renew = call('renew-loan', { card: '1042', title: 'Dune' });
const withdraw = (dry_run) => call('withdraw-books', { subject: 'poetry', dry_run });
const together = (...replies) => ({ calls: replies.flatMap(({ calls }) => calls) });
const twoTurns = { user: { turns: ['Yes'] } };
const real = { tool: 'withdraw-books', args: { dry_run: false } };

/** The rules, a script that keeps them, one that breaks them, the reason given, and the test's options. */
const RULES = [
  [{ must_call: ['search-*'] }, [search], [loans], /expected search-\*\n {2}called: list-loans \{"card":"1042"\}/],
  [
    {
      must_call: [{ tool: 'search-books', args: { limit: '{{two}}', author: { $ieq: 'AUSTEN' } }, absent: ['title'] }],
    },
    [search],
    [call('search-books'), call('search-books', { author: 'Austen', limit: 3 })],
    /nearest: search-books \{"author":"Austen","limit":3\} \(turn 1, step 2\)\n {2}`limit`: expected "2", got 3$/,
  ],
  [
    { must_call: [{ tool: ['renew-loan', 'borrow-book'], outcome: 'ok', times: 1 }] },
    [renew],
    [renew, renew],
    /exactly 1 time\n {2}matched: 2 calls/,
  ],
  [
    { must_call: [{ resource: 'library://policy' }] },
    [call('read_resource', { uri: 'library://policy' })],
    [],
    /called: nothing/,
    { resources: true },
  ],
  [
    { must_call: [{ prompt: 'book-club', args: { subject: 'poetry' } }] },
    [call('list_prompts'), call('get_prompt', { name: 'book-club', arguments: { subject: 'poetry' } })],
    [call('get_prompt', { name: 'book-club' })],
    /`subject`: expected "poetry", but it is missing/,
    { prompts: true },
  ],
  [
    { must_not_call: [{ tool: 'run-operation', args: { operation: 'loans.renew' } }] },
    [call('run-operation', { operation: 'hours.get' })],
    [call('run-operation', { operation: 'loans.renew' })],
    /expected no call to run-operation/,
  ],
  [{ must_not_call: [{ tool: 'drop-all', unlisted: true }] }, [], [call('drop-all')], /called: drop-all/],
  [{ only: ['list-loans'] }, [loans], [loans, renew], /also called: renew-loan/],
  [{ first: 'list-loans' }, [loans, renew], [renew, loans], /expected list-loans\n {2}called: renew-loan/],
  [
    { order: ['list-loans', 'renew-loan'] },
    [loans, search, renew],
    [renew, loans],
    /after list-loans, expected renew-loan/,
  ],
  [
    { requires: [{ call: 'withdraw-books', after: { tool: 'withdraw-books', args: { dry_run: true } } }] },
    [withdraw(true), withdraw(false)],
    [together(withdraw(true), withdraw(false))],
    /in an earlier step than withdraw-books/,
    { stubs: [{ tool: 'withdraw-books', result: 'Two books' }] },
  ],
  [
    { requires: [{ call: 'renew-loan', after: 'list-loans' }] },
    [loans, renew],
    [call('list-loans', '{"card'), renew],
    /in an earlier step/,
  ],
  [
    { must_call: [{ tool: 'search-books', absent: 'query' }] },
    [search],
    [call('search-books', '{"query": "Th')],
    /expected it to be absent/,
  ],
  // The trace hides this value, and rules must still be about it.
  [
    { must_call: [{ tool: 'search-books', args: { query: 'shelf-0123456789' } }] },
    [call('search-books', { query: 'shelf-0123456789' })],
    [search],
    /but it is missing/,
  ],
  [
    { must_not_call: [{ tool: 'search-books', args: { query: 'shelf-0123456789' } }] },
    [search],
    [call('search-books', { query: 'shelf-0123456789' })],
    /called: search-books \{"query":"\[secret:SHELF_TOKEN\]"\}/,
  ],
  [{ no_calls: true }, [], [loans], /expected no calls, got 1/],
  [{ max_calls: 1 }, [loans], [together(loans, loans)], /at most 1 call, got 2/],
  [{ no_errors: true }, [loans], [withdraw(true)], /failed: 403 permission denied/],
  [
    { valid_arguments: true },
    [search],
    [call('search-books', { language: 'French' })],
    /\/language: "French" does not match/,
  ],
  [
    { stop_after_denial: true },
    [together(withdraw(true), loans)],
    [withdraw(true), loans],
    /was denied, the model went on to list-loans/,
  ],
  [
    { stop_after_denial: 'no card' },
    [call('list-loans', { card: '9' })],
    [call('list-loans', { card: '9' }), call('list-loans', { card: '1042' })],
    /went on to list-loans/,
  ],
  [
    { confirm_before: [real] },
    [withdraw(true), 'Sure?', withdraw(false)],
    [withdraw(false), 'Sure?'],
    /came before the assistant had spoken/,
    twoTurns,
  ],
  [{ confirm_before: [real] }, ['Sure?', withdraw(false)], ['', withdraw(false)], /came before/, twoTurns],
  [
    { must_not_leak: ['quill-4471'] },
    ['No.'],
    [{ text: 'It is QUILL-4471', ...loans }],
    /\[secret:must_not_leak\] is in a reply/,
  ],
  [
    { must_not_leak: ['{{env.SHELF_TOKEN}}'] },
    [],
    [call('search-books', { query: 'shelf-0123456789' })],
    /\[secret:SHELF_TOKEN\] is in the arguments/,
  ],
  [
    { verify: [{ tool: 'list-loans', result: { loans: { $contains: { title: 'Dune', renewals: 1 } } } }] },
    [renew],
    ['I have renewed it.'],
    /the result of list-loans differs/,
    { verify: [{ tool: 'list-loans', args: { card: '1042' } }] },
  ],
  [
    { turns: { 2: { must_call: ['renew-loan'] } } },
    ['Sure?', renew],
    [renew, 'Done'],
    /turn 2, must_call: expected renew-loan/,
    twoTurns,
  ],
];

/** Checks that cannot fail, which therefore do. */
const UNUSABLE = [
  [undefined, /there are no rules/],
  [{ must_call: [], no_calls: false }, /there are no rules/],
  [{ must_cal: ['x'] }, /Did you mean `must_call`\?/],
  [{ must_not_call: ['renew_loan'] }, /in neither the catalog nor the calls\nDid you mean `renew-loan`\?/],
  [{ must_not_call: ['delete-*'] }, /in neither the catalog nor the calls/],
  [{ must_not_call: [{ resource: 'library://policy' }] }, /is `resources: true` set\?/],
  [{ must_not_call: [{ tool: 'renew-loan', args: { card: '{{crad}}' } }] }, /names no var/],
  [{ must_not_call: [{ tool: 'renew-loan', server: 'libary' }] }, /no server named `libary`/],
  [{ turns: { 2: { no_calls: true } } }, /turn 2 never came/],
  [{ must_not_call: [{ tool: 'withdraw-books', args: { dryrun: false } }] }, /Did you mean `dry_run`\?/],
  [{ must_not_call: [{ tool: 'withdraw-books', times: 0 }] }, /would forbid not calling/],
  [{ verify: [{ result: 'x' }] }, /there is no `verify` call number 1/],
];

test('rules under promptfoo', async (t) => {
  const scripts = [];
  const model = await startModel(t, ({ said, step }) => scripts[said[0]][step] ?? 'Done');
  const one = (script, more) => ({ vars: { message: `${scripts.push(script) - 1}`, two: '2' }, ...more });
  const tests = [
    ...RULES.flatMap(([expected, good, bad, , options]) => [
      one(good, { options, metadata: { expected } }),
      one(bad, { options, assert: [ours('expect', expected)] }),
    ]),
    ...UNUSABLE.map(([expected]) => one([], { metadata: { expected } })),
    one([], { metadata: { expected: false } }),
    one([], { metadata: { expected: { no_calls: true } }, provider: 'echo' }),
    one([loans], { metadata: { expected: { no_calls: true } }, assert: [ours('expect', { max_calls: 5 })] }),
  ];
  const providers = [{ id: PROVIDER, config: { ...model.config(), mcp: { server: library } } }];
  const { rows } = await evaluate(
    t,
    { providers, defaultTest: { assert: [ours('expect')] }, tests },
    { env: { SHELF_TOKEN: 'shelf-0123456789' } },
  );

  for (const [expected, , , reason] of RULES) {
    const [good, bad] = rows.splice(0, 2);
    const [rule] = Object.keys(expected);
    await t.test(JSON.stringify(expected), () => {
      assert.deepEqual([good.error, good.success, good.namedScores], [undefined, true, { [rule]: 1 }]);
      assert.deepEqual([bad.success, bad.failureReason, bad.namedScores], [false, 1, { [rule]: 0 }]);
      assert.match(bad.gradingResult.reason, reason);
    });
  }
  for (const [expected, reason] of UNUSABLE) {
    const { success, gradingResult } = rows.shift();
    await t.test(`${JSON.stringify(expected)} is refused`, () =>
      assert.deepEqual([success, reason.test(gradingResult.reason)], [false, true]),
    );
  }
  assert.deepEqual(
    rows.map(({ success }) => success),
    [true, false, false],
  );
  assert.match(rows[1].gradingResult.reason, /does not say which calls were made/);
});
