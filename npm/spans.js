// Hands spans to the tracer that promptfoo registers. It parents them to the running test.

/**
 * @typedef {{ name: string, startMs: number, endMs: number, error: boolean, attributes: object }} Span
 * @typedef {{ setStatus(status: { code: number }): void, end(time: Date): void }} LiveSpan
 * @typedef {{ getTracer(name: string): { startSpan(name: string, options: object): LiveSpan } }} TracerProvider
 */

const OPENTELEMETRY = Symbol.for('opentelemetry.js.api.1');
const KIND_CLIENT = 2;
const STATUS = { ok: 1, error: 2 };

/**
 * @param {Span[]} spans
 * @param {number} started When the test started, in milliseconds since 1970.
 * @returns {boolean} Whether there was a tracer.
 */
export function emitSpans(spans, started) {
  /** @type {TracerProvider | undefined} */
  const provider = Reflect.get(globalThis, OPENTELEMETRY)?.trace;
  if (!provider) return false;
  const tracer = provider.getTracer('promptfoo-mcp-eval');
  for (const { name, startMs, endMs, error, attributes } of spans) {
    const span = tracer.startSpan(name, { kind: KIND_CLIENT, startTime: new Date(started + startMs), attributes });
    span.setStatus({ code: error ? STATUS.error : STATUS.ok });
    span.end(new Date(started + endMs));
  }
  return true;
}
