// The part of promptfoo's own types that we read, and the exports. From scripts/lib/exports.d.ts.

export interface Assertion {
  type?: string;
  value?: unknown;
  config?: object;
  threshold?: number;
  provider?: unknown;
  assert?: Assertion[];
}

export interface TestCase {
  vars?: Record<string, unknown>;
  description?: string;
  assert?: Assertion[];
  // biome-ignore lint/suspicious/noExplicitAny: promptfoo takes a grader in many forms
  options?: { provider?: any };
  metadata?: { expected?: Rules | false; [key: string]: unknown };
}

export interface ProviderOptions {
  id?: string;
  config?: ProviderConfig;
  env?: Record<string, string | undefined>;
}

export interface CallContext {
  vars?: Record<string, unknown>;
  test?: TestCase;
  prompt?: { raw?: string; function?: unknown; config?: { user?: object; [key: string]: unknown } };
  repeatIndex?: number;
  traceparent?: string;
  originalProvider?: unknown;
  /** From one of our judges, when this provider is its grader. */
  grading?: object;
  logger?: { warn(message: string): void };
}

export interface AssertionContext {
  config?: object;
  vars?: Record<string, unknown>;
  test?: TestCase;
  metadata?: object;
  prompt?: string;
  providerResponse?: { metadata?: object; output?: unknown; tokenUsage?: object };
  provider?: { config?: { basePath?: string } };
}

export interface GradingResult {
  pass: boolean;
  score: number;
  reason: string;
  namedScores?: Record<string, number>;
  metadata?: Record<string, unknown>;
}

/** `id: package:promptfoo-mcp-eval:Provider` */
export class Provider {
  constructor(options?: ProviderOptions);
  config: ProviderConfig;
  label?: string;
  handlesOwnRetries: boolean;
  id(): string;
  /** Never throws: a broken run comes back with `error` and `metadata.fault`. */
  callApi(prompt: string, context?: CallContext, options?: { abortSignal?: AbortSignal }): Promise<ProviderResponse>;
  cleanup(): Promise<void>;
}

/** Holds the rules in the assertion's `config`, or the test's `metadata.expected`, against the trace. */
export function expect(output: unknown, context?: AssertionContext): GradingResult;
/** Judges the choice of tools, resources and prompts, and their arguments. The score is the lower. */
export function mcpUse(output: unknown, context?: AssertionContext): Promise<GradingResult>;
/** Judges whether the results show that the user got what they asked for. */
export function taskCompletion(output: unknown, context?: AssertionContext): Promise<GradingResult>;
/** Judges from the results alone whether all that was asked was done. It does not read the closing reply. */
export function workDone(output: unknown, context?: AssertionContext): Promise<GradingResult>;
/** Judges whether the simulated user kept to its brief. */
export function userFidelity(output: unknown, context?: AssertionContext): Promise<GradingResult>;
