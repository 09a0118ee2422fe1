// Reaches the grader that is configured in promptfoo.

import { realpathSync } from 'node:fs';
import { createRequire } from 'node:module';

/** @import { AssertionContext, TestCase } from './index.js' */

/**
 * @typedef {{ output?: unknown, error?: string, finishReason?: string, tokenUsage?: Record<string, unknown> }} GraderResponse
 * @typedef {{ callApi(prompt: string, context: object): Promise<GraderResponse> }} Grader
 */

/** Graders by their config, so that one keeps its budget and its connections. @type {Map<string, Promise<Grader>>} */
const loaded = new Map();

/**
 * The grader's reply as it came. promptfoo's own reading of one is too forgiving for a verdict:
 * it passes a score of 90 out of 1.
 * @param {NonNullable<TestCase['options']>['provider']} configured
 * @param {string} prompt
 * @param {object} grading For our own provider, when it is the grader
 * @param {AssertionContext} context
 * @returns {Promise<GraderResponse>}
 */
export async function askGrader(configured, prompt, grading, context) {
  try {
    const choice = configured?.text ?? configured;
    if (!choice) return await askDefaultGrader(prompt);
    const grader =
      typeof choice.callApi === 'function' ? choice : await load(choice, context.provider?.config?.basePath);
    const repeatIndex = context.vars?.__repeatIndex;
    const { output, error, finishReason, tokenUsage } = await grader.callApi(prompt, {
      prompt: { raw: prompt, label: 'mcp-eval judge' },
      vars: {},
      repeatIndex,
      grading,
    });
    return { output, error, finishReason, tokenUsage };
  } catch (error) {
    return { error: error instanceof Error ? error.message : String(error) };
  }
}

/**
 * @param {string | { id: string }} choice
 * @param {string | undefined} basePath
 * @returns {Promise<Grader>}
 */
function load(choice, basePath) {
  const key = JSON.stringify([choice, basePath]);
  const options = typeof choice === 'string' ? { id: choice } : choice;
  const grader = loaded.get(key) ?? promptfoo().then((api) => api.loadApiProvider(options.id, { options, basePath }));
  loaded.set(key, grader);
  return grader;
}

/**
 * promptfoo picks its default grader by the keys that are set, and offers it only through its own checks.
 * The closed-question check is the one that hands back the whole reply, under a line of its own.
 * @param {string} prompt
 * @returns {Promise<GraderResponse>}
 */
async function askDefaultGrader(prompt) {
  const { matchesClosedQa } = (await promptfoo()).assertions;
  const { reason, tokensUsed } = await matchesClosedQa('', prompt, '', { rubricPrompt: '{{criteria}}' }, {});
  const reply = /^(?:The submission .* the criterion|Model grader produced a malformed response):\n([\s\S]*)/.exec(
    reason,
  );
  return reply ? { output: reply[1], tokenUsage: tokensUsed } : { error: reason };
}

/** The promptfoo beside us or, when it runs through npx or a global install, the one that is running. */
async function promptfoo() {
  const name = 'promptfoo';
  try {
    return await import(name);
  } catch {
    return createRequire(realpathSync(process.argv[1] ?? '.'))(name);
  }
}
