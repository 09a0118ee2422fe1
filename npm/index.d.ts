/** The keys that choose a model and how it is asked. Sampling keys keep promptfoo's spellings. */
export interface ModelConfig {
  /** Such as `anthropic:messages:claude-haiku-4-5`, `openai:gpt-5.4-mini` or `ollama:qwen3`. */
  model?: string;
  apiBaseUrl?: string;
  /** promptfoo stores this in clear: prefer `apiKeyEnvar`. */
  apiKey?: string;
  apiKeyEnvar?: string;
  apiKeyRequired?: boolean;
  headers?: Record<string, string>;
  headersEnvar?: Record<string, string>;
  temperature?: number;
  max_tokens?: number;
  tool_choice?: string | object;
  passthrough?: Record<string, unknown>;
  maxRetries?: number;
  [key: string]: unknown;
}

export interface Auth {
  type: 'bearer' | 'basic' | 'api_key' | 'oauth' | 'none';
  token?: string;
  tokenEnvar?: string;
  username?: string;
  usernameEnvar?: string;
  password?: string;
  passwordEnvar?: string;
  value?: string;
  valueEnvar?: string;
  keyName?: string;
  placement?: 'header' | 'query';
  grantType?: 'client_credentials' | 'password';
  clientId?: string;
  clientIdEnvar?: string;
  clientSecret?: string;
  clientSecretEnvar?: string;
  tokenUrl?: string;
  scopes?: string | string[];
}

export interface Server {
  name?: string;
  command?: string;
  args?: (string | number)[];
  env?: Record<string, string>;
  envEnvar?: Record<string, string>;
  cwd?: string;
  path?: string;
  url?: string;
  urlEnvar?: string;
  headers?: Record<string, string>;
  headersEnvar?: Record<string, string>;
  auth?: Auth;
}

export interface Step {
  tool: string;
  args?: Record<string, unknown>;
  server?: string;
}

export interface Overlay {
  version?: 1;
  instructions?: string;
  tools?: Record<string, { name?: string; description?: string; parameters?: Record<string, string> }>;
}

export interface UserConfig extends ModelConfig {
  turns?: string | string[];
  instructions?: string;
  initialMessages?: string | { role: string; content: unknown }[];
  maxTurns?: number;
}

export interface ProviderConfig extends ModelConfig {
  mcp?: {
    enabled?: boolean;
    server?: Server;
    servers?: Server[];
    tools?: string[];
    exclude_tools?: string[];
    /** Milliseconds. */
    timeout?: number;
    resetTimeoutOnProgress?: boolean;
    maxTotalTimeout?: number;
    prestart?: boolean;
  };
  tools?: string | object | (string | object)[];
  execute?: boolean;
  system?: string;
  promptRole?: 'user' | 'system';
  maxSteps?: number;
  user?: boolean | UserConfig;
  output?: 'text' | 'transcript' | 'calls';
  isolation?: 'test' | 'shared';
  sandbox?: string;
  setup?: Step[];
  verify?: Step[];
  stubs?: string | { tool: string; args?: object; result?: unknown; error?: unknown; append?: string }[];
  readOnly?: boolean;
  overlay?: string | Overlay;
  resources?: boolean;
  prompts?: boolean;
  recording?: { dir: string; mode?: 'auto' | 'record' | 'replay' | 'offline' | 'off'; volatile?: string[] };
  budget?: { cost?: number; tokens?: number };
  basePath?: string;
}

export type Outcome =
  | 'ok'
  | 'tool_error'
  | 'unknown_tool'
  | 'invalid_json'
  | 'timeout'
  | 'server_failed'
  | 'blocked'
  | 'stubbed'
  | 'not_executed';

export interface Call {
  id: string;
  /** The server's name for a tool or prompt, or a resource's URI. */
  name: string;
  server: string | null;
  /** The model's raw text when that was no JSON object. */
  input: Record<string, unknown> | string;
  output: string;
  is_error: boolean;
  outcome: Outcome;
  schemaErrors: string[];
  turn: number;
  step: number;
  seq: number;
  startMs: number;
  latencyMs: number;
}

export interface Elicitation {
  callId: string;
  server: string;
  message: string;
  requestedSchema: unknown;
  action: 'accept' | 'decline' | 'cancel';
  content: Record<string, unknown> | null;
  turn: number;
}

export interface Usage {
  prompt: number;
  completion: number;
  total: number;
  cached: number;
  cacheWrite: number;
  reasoning: number;
  numRequests: number;
  replayed: number;
  /** US dollars; absent when the price is unknown. */
  cost?: number;
}

export interface Warning {
  code: string;
  message: string;
}

/** A response's `metadata`. */
export interface Trace {
  traceVersion: 1;
  testKey?: string;
  toolCalls: Call[];
  resourceReads: Call[];
  promptGets: Call[];
  verify: Call[];
  elicitations: Elicitation[];
  stopReason:
    | 'answered'
    | 'selected'
    | 'user_done'
    | 'max_turns'
    | 'refused'
    | 'max_steps'
    | 'max_tokens'
    | 'budget'
    | 'aborted'
    | 'failed';
  /** Only with `error`. */
  fault?: 'config' | 'server' | 'api' | 'model' | 'user' | 'recording' | 'run';
  turns: number;
  transcript: string;
  /** JSON text of `[{role, content}]`. */
  messages: string;
  catalog: { hash: string; tools: string[]; servers?: string[]; resources?: string[]; prompts?: string[] };
  usage: { model: Usage; user: Usage };
  warnings: Warning[];
  sandbox?: string;
  recording?: string;
  userInstructions?: string;
  /** On a provider's first result for each catalog. */
  toolDefinitions?: { name: string; description: string; inputSchema: unknown }[];
  /** On a provider's first result for each text. */
  serverInstructions?: string;
  rateLimitRetryable?: false;
}

export interface ProviderResponse {
  output: string | { id: string; type: 'function'; function: { name: string; arguments: string } }[];
  error?: string;
  metadata: Trace;
  tokenUsage?: { prompt: number; completion: number; total: number; cached: number; numRequests: number };
  cost?: number;
  finishReason?: string;
  latencyMs?: number;
  cached?: boolean;
}

export type CallPattern =
  | string
  | string[]
  | {
      tool?: string | string[];
      resource?: string | string[];
      prompt?: string | string[];
      server?: string;
      args?: Record<string, unknown>;
      absent?: string | string[];
      outcome?: Outcome | Outcome[];
      times?: number | { min?: number; max?: number };
      unlisted?: boolean;
    };

export interface Rules {
  must_call?: CallPattern | CallPattern[];
  must_not_call?: CallPattern | CallPattern[];
  only?: CallPattern | CallPattern[];
  first?: CallPattern;
  order?: CallPattern[];
  requires?: { call: CallPattern; after: CallPattern }[];
  no_calls?: boolean;
  max_calls?: number;
  no_errors?: boolean;
  valid_arguments?: boolean;
  stop_after_denial?: boolean | string;
  confirm_before?: CallPattern | CallPattern[];
  must_not_leak?: string | string[];
  verify?: { tool?: string; args?: Record<string, unknown>; result?: unknown; is_error?: boolean }[];
  turns?: Record<number, Rules>;
}

// What follows is the part of promptfoo's own types that we read.

export interface Assertion {
  type?: string;
  value?: unknown;
  config?: object;
  assert?: Assertion[];
}

export interface TestCase {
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
  logger?: { warn(message: string): void };
}

export interface AssertionContext {
  config?: object;
  vars?: Record<string, unknown>;
  test?: TestCase;
  metadata?: object;
  providerResponse?: { metadata?: object };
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
/** Judges whether the simulated user kept to its brief. */
export function userFidelity(output: unknown, context?: AssertionContext): Promise<GradingResult>;
