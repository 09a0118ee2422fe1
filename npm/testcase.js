// Reads promptfoo's test case.

/** @import { Assertion, TestCase } from './index.js' */

/**
 * The test's assertions, with those inside an `assert-set` and those from `defaultTest`.
 * @param {Pick<TestCase, 'assert'> | undefined} test
 * @returns {Assertion[]}
 */
export function assertionsOf(test) {
  return (test?.assert ?? []).flatMap((assertion) => {
    if (!assertion.assert) return [assertion];
    const isOptional = 'weight' in assertion && assertion.weight === 0;
    return assertionsOf(assertion).map((inner) => (isOptional ? { ...inner, weight: 0 } : inner));
  });
}

/**
 * What an assertion looks for. Its other keys may hold a live grader.
 * @param {Assertion & { transform?: unknown, weight?: number }} assertion
 */
export function asText({ type, value, transform, config, weight }) {
  /** @param {unknown} part */
  const text = (part) => (typeof part === 'function' ? String(part) : part);
  // A config in JavaScript gives the function itself.
  const isExpect = names(value, 'expect') || (typeof value === 'function' && value.name === 'expect');
  const own = isExpect ? { value: 'package:promptfoo-mcp-eval:expect', config: config ?? {} } : { value: text(value) };
  return { type, ...own, transform: text(transform), weight };
}

/**
 * Whether an assertion's `value` names this export of ours.
 * @param {unknown} value
 * @param {string} name
 */
export function names(value, name) {
  return typeof value === 'string' && /^(package|file):/.test(value) && value.endsWith(`:${name}`);
}

/**
 * A function or a file may call one of our judges, and so may a program that gives us no test.
 * @param {TestCase | undefined} test
 */
export function mayHaveJudge(test) {
  /** @param {Assertion} assertion */
  const isCode = ({ type, value }) =>
    String(type).endsWith('javascript') && (typeof value === 'function' || /^(package|file):/.test(String(value)));
  return !test || assertionsOf(test).some((assertion) => isCode(assertion) && !names(assertion.value, 'expect'));
}

/**
 * The vars that promptfoo makes out of others.
 * @param {object | undefined} vars
 */
export function templatesIn(vars) {
  return Object.fromEntries(
    Object.entries(vars ?? {}).filter(([, own]) => typeof own === 'string' && own.includes('{{')),
  );
}
