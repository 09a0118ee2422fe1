// The functions behind `type: javascript, value: package:promptfoo-mcp-eval:NAME`.

import { isDeepStrictEqual } from 'node:util';
import { addon } from './addon.js';
import { askGrader } from './grader.js';
import { engineOf } from './provider.js';
import { assertionsOf, names } from './testcase.js';

/** @import { Assertion, AssertionContext, GradingResult } from './index.js' */

/**
 * @param {unknown} output
 * @param {AssertionContext} [context]
 * @returns {GradingResult}
 */
export function expect(output, context = {}) {
  const configs = assertionsOf(context.test)
    .filter(({ value }) => value === expect || names(value, 'expect'))
    .map(({ config }) => config ?? null);
  const rules = { config: context.config, configs, expected: context.test?.metadata?.expected };
  const assertion = {
    ...rules,
    vars: context.vars ?? undefined,
    env: JSON.stringify(rules).match(/env[.[]/) ? process.env : undefined,
    ...evidenceOf(output, context),
  };
  return JSON.parse(engineOf(context.provider).expect(JSON.stringify(assertion)));
}

export const mcpUse = judge('mcpUse');
export const taskCompletion = judge('taskCompletion');
export const userFidelity = judge('userFidelity');
export const workDone = judge('workDone');

/**
 * @param {string} name
 * @returns {(output: unknown, context?: AssertionContext) => Promise<GradingResult>}
 */
function judge(name) {
  return async function self(output, context = {}) {
    const own = ownAssertion(context, (value) => value === self || names(value, name));
    const config = withThreshold(context.config, own?.threshold);
    const assertion = { config, ...evidenceOf(output, context) };
    /** @type {{ result?: GradingResult, prompts: string[], gradings: object[] }} */
    const asked = JSON.parse(addon().judgePrompts(JSON.stringify([name, assertion])));
    if (asked.result) return asked.result;
    const grader = own?.provider ?? context.test?.options?.provider;
    const responses = await Promise.all(
      asked.prompts.map(async (prompt, index) => ({
        ...(await askGrader(grader, prompt, asked.gradings[index], context)),
        prompt,
      })),
    );
    const used = ['prompt', 'completion', 'total', 'numRequests'].map((key) => [
      key,
      responses.reduce((sum, { tokenUsage }) => sum + Number(tokenUsage?.[key] ?? 0), 0),
    ]);
    const result = JSON.parse(addon().judgeVerdict(JSON.stringify([name, assertion, responses])));
    return { ...result, tokensUsed: Object.fromEntries(used) };
  };
}

/**
 * Our trace is all in the metadata. From another provider, the rest of the response is evidence too.
 * @param {unknown} output
 * @param {AssertionContext} context
 */
function evidenceOf(output, { providerResponse: response, prompt, ...context }) {
  const metadata = response?.metadata ?? context.metadata;
  if (metadata && 'traceVersion' in metadata) return { metadata };
  return { metadata, response: { prompt, output: response?.output ?? output, tokenUsage: response?.tokenUsage } };
}

/** The assertions that have been run on each response. @type {WeakMap<object, Set<Assertion>>} */
const taken = new WeakMap();

/**
 * promptfoo passes on only an assertion's `config`, so the rest of it is looked up in the test.
 * Of several that look alike, each call takes the next.
 * @param {AssertionContext} context
 * @param {(value: unknown) => boolean} isOurs
 */
function ownAssertion(context, isOurs) {
  const alike = assertionsOf(context.test).filter(
    ({ value, config }) => isOurs(value) && isDeepStrictEqual({ ...config }, { ...context.config }),
  );
  const response = context.providerResponse ?? context;
  const used = taken.get(response) ?? new Set();
  const own = alike.find((assertion) => !used.has(assertion)) ?? alike[0];
  taken.set(response, used.add(own));
  return own;
}

/**
 * With a threshold in both places, the higher holds.
 * @param {{ threshold?: number } | undefined} config
 * @param {number | undefined} threshold
 */
function withThreshold(config, threshold) {
  return threshold === undefined ? config : { ...config, threshold: Math.max(threshold, config?.threshold ?? 0) };
}
