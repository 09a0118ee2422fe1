// Reads promptfoo's test case.

/** @import { Assertion, TestCase } from './index.js' */

/**
 * The test's assertions, with those inside an `assert-set` and those from `defaultTest`.
 * @param {Pick<TestCase, 'assert'> | undefined} test
 * @returns {Assertion[]}
 */
export function assertionsOf(test) {
  return (test?.assert ?? []).flatMap((assertion) => (assertion.assert ? assertionsOf(assertion) : [assertion]));
}
