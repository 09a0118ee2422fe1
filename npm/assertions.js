// The functions behind `type: javascript, value: package:promptfoo-mcp-eval:NAME`.

import { addon } from './addon.js';
import { askGrader } from './grader.js';
import { engineOf } from './provider.js';
import { assertionsOf, namesExpect } from './testcase.js';

/** @import { Assertion, AssertionContext, GradingResult } from './index.js' */

/**
 * @param {unknown} _output
 * @param {AssertionContext} [context]
 * @returns {GradingResult}
 */
export function expect(_output, context = {}) {
  const rules = { config: context.config, expected: context.test?.metadata?.expected };
  const assertion = {
    ...rules,
    hasOwn: assertionsOf(context.test).some(isExpectWithRules),
    vars: context.vars ?? undefined,
    env: JSON.stringify(rules).includes('env.') ? process.env : undefined,
    metadata: traceOf(context),
  };
  return JSON.parse(engineOf(context.provider).expect(JSON.stringify(assertion)));
}

export const mcpUse = judge('mcpUse');
export const taskCompletion = judge('taskCompletion');
export const userFidelity = judge('userFidelity');

/**
 * @param {string} name
 * @returns {(output: unknown, context?: AssertionContext) => Promise<GradingResult>}
 */
function judge(name) {
  return async (_output, context = {}) => {
    const { config } = context;
    /** @type {{ result?: GradingResult, prompts: string[] }} */
    const asked = JSON.parse(addon().judgePrompts(JSON.stringify([name, { config, metadata: traceOf(context) }])));
    if (asked.result) return asked.result;
    const responses = await Promise.all(asked.prompts.map((prompt) => askGrader(prompt, context)));
    const used = ['prompt', 'completion', 'total', 'numRequests'].map((key) => [
      key,
      responses.reduce((sum, { tokenUsage }) => sum + Number(tokenUsage?.[key] ?? 0), 0),
    ]);
    const result = JSON.parse(addon().judgeVerdict(JSON.stringify([name, { config }, responses])));
    return { ...result, tokensUsed: Object.fromEntries(used) };
  };
}

/** @param {AssertionContext} context */
function traceOf(context) {
  return context.providerResponse?.metadata ?? context.metadata;
}

/** @param {Assertion} assertion */
function isExpectWithRules({ value, config }) {
  return (value === expect || namesExpect(value)) && Object.keys(config ?? {}).length > 0;
}
