// The class that promptfoo constructs. All that it decides is decided in Rust.

import { addon, sharesEnv, stopping, terminating } from './addon.js';
import { emitSpans } from './spans.js';
import { assertionsOf, asText, mayHaveJudge, templatesIn } from './testcase.js';

/** @import { Engine } from './addon.js' */
/** @import { CallContext, ProviderConfig, ProviderOptions, ProviderResponse, Warning } from './index.js' */

/** Warnings already printed. Each is in every result that it concerns, and on the terminal once. */
const printed = new Set();

/** @type {WeakMap<object, Engine>} */
const engines = new WeakMap();

/**
 * The engine that has run this provider's tests, or a blank one for any other provider.
 * @param {object | undefined} provider
 */
export function engineOf(provider) {
  return (provider && engines.get(provider)) ?? new (addon().Engine)('{}');
}

export class Provider {
  /** A retry by promptfoo would run a test's tool calls a second time. */
  handlesOwnRetries = true;
  /** @type {string | undefined} */
  label;
  /** @type {ProviderConfig} */
  config;
  #given;
  #env;
  /** @type {Map<string, unknown>} */
  #offered = new Map();

  /** @param {ProviderOptions} [options] */
  constructor(options = {}) {
    this.#given = options.config ?? {};
    this.#env = options.env ?? {};
    this.config = { ...this.#given };
  }

  id() {
    return `mcp-eval:${this.#given.model ?? 'user'}`;
  }

  /**
   * @param {string} prompt
   * @param {CallContext} [context]
   * @param {{ abortSignal?: AbortSignal }} [options]
   * @returns {Promise<ProviderResponse>}
   */
  async callApi(prompt, context = {}, options = {}) {
    try {
      const column = context.originalProvider;
      if (!this.#given.model && column instanceof Provider && column !== this) {
        return await column.callApi(prompt, this.#asUserOf(context), options);
      }
      return await this.#run(prompt, context, options.abortSignal);
    } catch (error) {
      return broken(error instanceof Error ? error.message : String(error));
    }
  }

  async cleanup() {
    // promptfoo does not wait for a test that it has aborted, and exits once this returns.
    await Promise.allSettled(stopping);
    await engines.get(this)?.close();
  }

  /**
   * As a test's `provider` with no model, we stand where `promptfoo:simulated-user` stood.
   * @param {CallContext} context
   * @returns {CallContext}
   */
  #asUserOf(context) {
    const { basePath: _, ...own } = this.#given;
    const options = context.prompt?.config ?? {};
    const config = { promptRole: 'system', ...options, user: { ...own, ...options.user } };
    return { ...context, originalProvider: undefined, prompt: { ...context.prompt, config } };
  }

  /**
   * @param {string} prompt
   * @param {CallContext} context
   * @param {AbortSignal | undefined} signal
   * @returns {Promise<ProviderResponse>}
   */
  async #run(prompt, context, signal) {
    const { Abort, Engine } = addon();
    const engine = engines.get(this) ?? new Engine(JSON.stringify(this.#given));
    engines.set(this, engine);
    const types = assertionsOf(context.test).map(({ type }) => String(type));
    // `provider` is the grader, which may be a live object.
    const { provider: _, ...options } = context.prompt?.config ?? {};
    const inherits = sharesEnv();
    const test = JSON.stringify({
      prompt,
      template: context.prompt?.function ? undefined : context.prompt?.raw,
      vars: context.vars ?? undefined,
      writtenVars: templatesIn(context.test?.vars),
      options,
      env: inherits ? this.#env : { ...process.env, ...this.#env },
      label: this.label,
      description: context.test?.description,
      metadata: context.test?.metadata ?? undefined,
      repeatIndex: context.repeatIndex ?? context.vars?.__repeatIndex,
      traceparent: context.traceparent,
      wantsTools: types.some((type) => type.endsWith('is-valid-openai-tools-call')),
      assertions: context.test?.assert && assertionsOf(context.test).map(asText),
      hasNoJudge: !mayHaveJudge(context.test),
      grading: context.grading ?? this.#gradingOf(context),
    });

    const handle = new Abort();
    const signals = signal ? [signal, terminating] : [terminating];
    if (signals.some(({ aborted }) => aborted)) handle.abort();
    const started = Date.now();
    const running = engine.call(test, inherits, handle);
    const abort = () => {
      stopping.add(running);
      handle.abort();
    };
    for (const one of signals) one.addEventListener('abort', abort);
    const reply = await running.finally(() => {
      stopping.delete(running);
      for (const one of signals) one.removeEventListener('abort', abort);
    });

    const { spans, tools, ...response } = JSON.parse(reply);
    if (tools) this.#offer(tools);
    if (spans && !emitSpans(spans, started) && !response.error && types.some((type) => type.includes('trajectory:'))) {
      const { error, metadata } = broken(
        'tracing is on, but promptfoo has registered no tracer, so `trajectory:*` would see no calls.\nUpgrade promptfoo.',
      );
      return { ...response, error, metadata: { ...metadata, ...response.metadata, stopReason: 'failed' } };
    }
    warn(response.metadata.warnings, context.logger ?? console);
    return response;
  }

  /**
   * promptfoo's own assertions tell their grader which provider they grade, and name no test.
   * @param {CallContext} context
   */
  #gradingOf({ originalProvider: graded, test }) {
    if (test || !(graded instanceof Provider) || graded === this) return undefined;
    return { column: graded.label || graded.id(), volatile: graded.config.recording?.volatile };
  }

  /**
   * `is-valid-openai-tools-call` reads `config.tools`. It is not enumerable, or every stored row would copy it.
   * @param {{ function: { name: string } }[]} tools
   */
  #offer(tools) {
    for (const tool of tools) this.#offered.set(tool.function.name, tool);
    const value = [...this.#offered.values()];
    Object.defineProperty(this.config, 'tools', { value, enumerable: false, configurable: true });
  }
}

/**
 * @param {Warning[]} warnings
 * @param {{ warn(message: string): void }} logger
 */
function warn(warnings, logger) {
  for (const { code, message } of warnings) {
    if (printed.size >= 20 || printed.has(message)) continue;
    printed.add(message);
    logger.warn(`mcp-eval ${code}: ${message.replace(/\p{Cc}/gu, ' ')}`);
  }
}

/**
 * The response when the addon itself cannot answer.
 * @param {string} error
 * @returns {ProviderResponse}
 */
function broken(error) {
  const nothing = {
    prompt: 0,
    completion: 0,
    total: 0,
    cached: 0,
    cacheWrite: 0,
    reasoning: 0,
    numRequests: 0,
    replayed: 0,
  };
  return {
    error,
    output: '',
    metadata: {
      traceVersion: 2,
      toolCalls: [],
      resourceReads: [],
      promptGets: [],
      verify: [],
      elicitations: [],
      stopReason: 'failed',
      fault: 'config',
      turns: 0,
      transcript: '',
      messages: '[]',
      catalog: { hash: '', tools: [] },
      usage: { model: nothing, user: nothing },
      warnings: [],
      rateLimitRetryable: false,
    },
  };
}
