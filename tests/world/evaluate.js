// Runs a suite through the real provider and `expect`, and writes what `promptfoo eval -o` would.
// promptfoo takes seconds to start, which is too long for thousands of worlds. A test holds the two side by side.

import { expect, Provider } from 'promptfoo-mcp-eval';

function grade(test, context) {
  if (test.assert.length === 0) return { pass: true, score: 1, reason: 'No assertions' };
  const componentResults = test.assert.map((assertion) => ({
    ...expect(context.providerResponse.output, { ...context, config: assertion.config }),
    assertion,
  }));
  const score = componentResults.reduce((sum, part) => sum + part.score, 0) / componentResults.length;
  const pass = test.threshold ? score >= test.threshold : componentResults.every((part) => part.pass);
  return { pass, score, componentResults };
}

async function rowOf(provider, [template], test, repeatIndex) {
  const { vars, options, metadata } = test;
  const prompt = template.replace('{{message}}', vars.message ?? '');
  const context = { vars, test, repeatIndex, prompt: { raw: template, config: options }, logger: { warn() {} } };
  const response = await provider.callApi(prompt, context);
  const gradingResult = response.error ? undefined : grade(test, { vars, test, provider, providerResponse: response });
  const success = gradingResult?.pass ?? false;
  return {
    success,
    failureReason: response.error ? 2 : Number(!success),
    error: response.error,
    provider: { id: provider.id(), label: provider.label },
    prompt: { raw: prompt, label: template },
    testCase: test,
    vars,
    metadata,
    response,
    gradingResult,
  };
}

export async function evaluate(suite, repeat) {
  const columns = suite.providers.map(async ({ label, config }, promptIdx) => {
    const provider = Object.assign(new Provider({ config }), { label });
    const runs = suite.tests.flatMap((test) =>
      Array.from({ length: repeat }, async (_, index) => {
        const row = await rowOf(provider, suite.prompts, test, index);
        return { ...row, promptIdx };
      }),
    );
    return Promise.all(runs).finally(() => provider.cleanup());
  });
  return (await Promise.all(columns)).flat();
}

export function fileOf(suite, repeat, results) {
  const prompts = suite.providers.map(({ label }) => ({ provider: label, label: suite.prompts[0] }));
  return JSON.stringify({ results: { prompts, results }, config: suite, runtimeOptions: { repeat } });
}
