// Written by `npm run generate` from the Rust types. Change those, not this file.

export type Event =
  | {
      type: 'system';
      text: string;
    }
  | {
      type: 'instructions';
      text: string;
    }
  | {
      type: 'user';
      text: string;
      turn: number;
    }
  | {
      type: 'assistant';
      text: string;
      turn: number;
      /**
       * The reply as it came, when `<think>` tags were taken out of `text`.
       */
      withThinking?: string;
    }
  | {
      type: 'refusal';
      turn: number;
      step: number;
    }
  | {
      type: 'call';
      primitive: Primitive;
      index: number;
    }
  | {
      type: 'uncounted_call';
      name: string;
      input: unknown;
      output: string;
    };
export type Primitive = 'tool' | 'resource' | 'prompt';
export type Outcome =
  | (
      | 'ok'
      | 'tool_error'
      | 'unknown_tool'
      | 'invalid_json'
      | 'timeout'
      | 'server_failed'
      | 'blocked'
      | 'stubbed'
      | 'not_executed'
    )
  | 'refused';
export type ElicitationAction = 'accept' | 'decline' | 'cancel';
export type StopReason =
  | 'answered'
  | 'selected'
  | 'user_done'
  | 'max_turns'
  | 'refused'
  | 'steps_only'
  | 'max_steps'
  | 'max_tokens'
  | 'budget'
  | 'aborted'
  | 'failed';
export type Fault = 'config' | 'server' | 'api' | 'model' | 'user' | 'recording' | 'run' | 'client';
/**
 * What a model reads of a result that has both text and `structuredContent`.
 */
export type ResultView = 'text' | 'structured';
/**
 * The order in which a model reads the tools.
 */
export type ToolOrder = 'listed' | 'reversed' | 'shuffled';
export type Fact =
  ('calls' | 'arguments' | 'results' | 'reply' | 'catalog' | 'tokens') | 'request' | 'outcomes' | 'steps' | 'turns';
export type Text = string;
export type AuthKind = 'bearer' | 'basic' | 'api_key' | 'oauth' | 'none';
export type Placement = 'header' | 'query';
export type Grant = 'client_credentials' | 'password';
export type PromptRole = 'user' | 'system';
export type Output = 'text' | 'transcript' | 'calls';
export type Isolation = 'test' | 'shared';
export type RecordingMode = 'auto' | 'record' | 'replay' | 'offline' | 'off';
/**
 * A name, a glob, a list of alternatives, or the long form.
 */
export type CallPattern = string | string[] | PatternSpec;
/**
 * How long no call may follow.
 */
export type DenialScope = 'turn' | 'conversation';

export interface ProviderResponse {
  output: string | FunctionCall[];
  tokenUsage?: TokenUsage;
  metadata: Trace;
  finishReason?: string;
  cost?: number;
  cached?: boolean;
  error?: string;
  /**
   * The API marked the last reply as refused. promptfoo's `is-refusal` reads it.
   */
  isRefusal?: boolean;
  /**
   * Present when it marked any reply so. promptfoo's `guardrails` reads it.
   */
  guardrails?: {
    flagged: boolean;
  };
  latencyMs?: number;
}
/**
 * A call as OpenAI's `tool_calls` has it.
 */
export interface FunctionCall {
  id: string;
  type: 'function';
  function: {
    name: string;
    arguments: string;
  };
}
export interface TokenUsage {
  prompt: number;
  completion: number;
  total: number;
  cached: number;
  numRequests: number;
  completionDetails: CompletionDetails;
}
export interface CompletionDetails {
  reasoning: number;
  cacheReadInputTokens: number;
  cacheCreationInputTokens: number;
}
/**
 * A response's `metadata`.
 */
export interface Trace {
  traceVersion: 2;
  /**
   * The same for a test's repeats and runs. promptfoo redacts the vars in its export, so they
   * cannot serve.
   */
  testKey?: string;
  /**
   * The conversation in order.
   */
  events?: Event[];
  toolCalls: Call[];
  resourceReads: Call[];
  promptGets: Call[];
  /**
   * Calls that the model wrote as text. None ran, but rules that forbid count them.
   */
  writtenCalls?: Call[];
  /**
   * The real client that played the assistant, if one did.
   */
  client?: ClientInfo;
  /**
   * The test's solution played the assistant.
   */
  solution?: boolean;
  /**
   * A client's calls to its own tools. Rules do not count them.
   */
  builtinCalls?: BuiltinCall[];
  /**
   * The model's searches for tools. Rules do not count them.
   */
  searches?: Search[];
  /**
   * What the model read of its skills. Only a pattern with `skill` matches one.
   */
  skillLoads?: SkillLoad[];
  verify: Call[];
  elicitations: Elicitation[];
  stopReason: StopReason;
  /**
   * Only with `error`.
   */
  fault?: Fault;
  /**
   * How many user turns the model was given.
   */
  turns: number;
  /**
   * A view of `events` as text, for people and judges.
   */
  transcript: string;
  /**
   * A view of `events` for promptfoo's Messages tab: the JSON text of `[{role, content}]`.
   */
  messages: string;
  catalog: CatalogNames;
  /**
   * The tools' schemas without their prose, which rules are checked against. Where no assertion
   * can read them, only those of the tools that were called.
   */
  toolSchemas?: ToolSchema[];
  possibleOutcomes?: PossibleOutcomes;
  /**
   * On a provider's first result for each catalog, and on any result that a judge may read.
   */
  toolDefinitions?: ToolDefinition[];
  /**
   * On a provider's first result for each text.
   */
  serverInstructions?: string;
  /**
   * Of the model's settings, such as its temperature, when it was given any.
   */
  settingsHash?: string;
  usage: Usages;
  /**
   * A reply of the model came without a count of tokens, so `usage` is too low.
   */
  usageIsPartial?: boolean;
  warnings: Warning[];
  sandbox?: string;
  /**
   * The date that the model was told.
   */
  today?: string;
  /**
   * The results of the `setup` steps that have `as`, by that name.
   */
  fixtures?: {
    [k: string]: unknown;
  };
  /**
   * The name of this test's file in the recording folder.
   */
  recording?: string;
  /**
   * The recording answered for the servers too.
   */
  offline?: boolean;
  /**
   * The recording's patterns for values that differ on every run. A recorded judge needs them too.
   */
  volatile?: string[];
  /**
   * The simulated user's brief, when one played.
   */
  userInstructions?: string;
  /**
   * What could not be seen, in a trace from `proxy` or from another provider.
   */
  unreported?: Fact[];
  /**
   * On an error: the bans that the model had broken by then, as an assertion of ours would have them.
   */
  mcpEval?: {
    [k: string]: unknown;
  };
  /**
   * `false` on an error. Otherwise promptfoo takes one that mentions a rate limit as cause to
   * pause, or to run the test again.
   */
  rateLimitRetryable?: false;
}
export interface Call {
  id: string;
  /**
   * The server's name for a tool or prompt, or a resource's URI.
   */
  name: string;
  server: string | null;
  /**
   * The arguments, or the model's raw text when that was no JSON object.
   */
  input:
    | {
        [k: string]: unknown;
      }
    | string;
  /**
   * The arguments as JSON text, when they have a number that JavaScript rounds in `input`.
   */
  inputText?: string;
  output: string;
  /**
   * `output` is only the start of the result.
   */
  truncated?: boolean;
  /**
   * The result's data, when it has any beside its text.
   */
  structuredContent?: unknown;
  /**
   * There was data, and it was too large to keep.
   */
  structuredContentDropped?: boolean;
  is_error: boolean;
  outcome: Outcome;
  /**
   * The JSON-RPC code, when the server's error has one.
   */
  errorCode?: number;
  /**
   * Of a step that is a command.
   */
  exitCode?: number;
  schemaErrors: string[];
  /**
   * The arguments that `schemaErrors` are about, such as `filter.year`.
   */
  invalidArguments?: string[];
  turn: number;
  step: number;
  /**
   * Its place among the test's calls of every primitive, from 1.
   */
  seq: number;
  /**
   * Milliseconds from the start of the test.
   */
  startMs: number;
  latencyMs: number;
}
export interface ClientInfo {
  name: string;
  version: string;
}
/**
 * A call to one of the client's own tools, such as its tool search.
 */
export interface BuiltinCall {
  name: string;
  input: unknown;
  /**
   * Its start.
   */
  output: string;
  is_error: boolean;
  /**
   * The files that it says it read. A call for a skill has that skill's SKILL.md.
   */
  read?: string[];
  turn: number;
  step: number;
}
export interface Search {
  query: string;
  /**
   * The tools, by the servers' names for them.
   */
  found: string[];
  turn: number;
  step: number;
}
/**
 * It is held as a call, so that a pattern can match it.
 */
export interface SkillLoad {
  name: string;
  /**
   * Left out for the skill's own text.
   */
  file?: string;
  turn: number;
  step: number;
}
/**
 * A question that a server put to the user during a call.
 */
export interface Elicitation {
  callId: string;
  server: string;
  message: string;
  requestedSchema: unknown;
  action: ElicitationAction;
  content: {
    [k: string]: unknown;
  } | null;
  turn: number;
}
export interface CatalogNames {
  /**
   * Of the words that the model read.
   */
  hash: string;
  /**
   * Of the servers' instructions, when there are any.
   */
  instructionsHash?: string;
  tools: string[];
  /**
   * Those that have `readOnlyHint`.
   */
  readOnly?: string[];
  /**
   * An overlay stood in for some of the servers' words.
   */
  overlay?: boolean;
  /**
   * Each server's tools, when there are several servers.
   */
  byServer?: {
    [k: string]: string[];
  };
  servers?: string[];
  /**
   * The URIs and URI templates on offer, when `resources` is on.
   */
  resources?: string[];
  prompts?: string[];
  /**
   * Those of `tools` that stand for the user's other servers.
   */
  neighbours?: string[];
  skills?: string[];
  /**
   * Of the skills' files.
   */
  skillsHash?: string;
  /**
   * The model had to search for the tools.
   */
  toolSearch?: boolean;
  resultView?: ResultView;
  order?: ToolOrder;
  /**
   * The tools in the order that the model read them, when `order` is `shuffled`. `tools` is always
   * as the servers list them.
   */
  shuffled?: string[];
}
export interface ToolSchema {
  name: string;
  inputSchema: unknown;
}
/**
 * How a call can end, for each tool that `execute: false`, `readOnly` or a stub has a say in. `*`
 * stands for every tool.
 */
export interface PossibleOutcomes {
  [k: string]: Outcome[];
}
/**
 * The words that the model read for a tool, under the server's name for it.
 */
export interface ToolDefinition {
  name: string;
  description: string;
  inputSchema: unknown;
}
export interface Usages {
  model: Usage;
  user: Usage;
}
/**
 * `prompt` includes `cached` and `cache_write`; `completion` includes `reasoning`.
 */
export interface Usage {
  prompt: number;
  completion: number;
  total: number;
  cached: number;
  cacheWrite: number;
  reasoning: number;
  numRequests: number;
  /**
   * How many of the requests a recording answered.
   */
  replayed: number;
  /**
   * US dollars; absent when any request had no known price.
   */
  cost?: number;
}
export interface Warning {
  code: string;
  message: string;
}
/**
 * A provider's `config`. The model's keys sit beside these.
 */
export interface ProviderConfig extends ModelConfig {
  /**
   * A real client that plays the assistant in place of our own loop, or any ACP agent by its
   * `command`.
   */
  client?: ('claude-code' | 'codex' | 'gemini-cli' | 'opencode') | Client;
  /**
   * The MCP servers under test.
   */
  mcp?: Mcp;
  /**
   * A fixed catalog in the form of MCP, OpenAI, Anthropic, Gemini or Bedrock. Beside `mcp`, it stands
   * for the user's other servers.
   */
  tools?: unknown;
  /**
   * `false` asks the model once and runs nothing. The default is `true` with `mcp`.
   */
  execute?: boolean;
  /**
   * The system prompt. A system message in the prompt wins. With tools, the default is a short one of
   * ours.
   */
  system?: string;
  /**
   * The Responses API's system prompt. It comes before the prompt's own system message.
   */
  instructions?: string;
  /**
   * Gemini's system prompt, as text or as `{parts}`. It comes before the prompt's own system message.
   */
  systemInstruction?: unknown;
  /**
   * Azure's system prompt. It replaces the prompt's own system message.
   */
  systemPrompt?: string;
  /**
   * The role of a plain-text prompt. The default is `user`.
   */
  promptRole?: PromptRole;
  /**
   * The most model requests in one user turn. The default is 30.
   */
  maxSteps?: number;
  /**
   * The most calls in one user turn.
   */
  max_tool_calls?: number;
  /**
   * The test's output: the last reply, the whole conversation, or an OpenAI `tool_calls` array.
   */
  output?: Output;
  /**
   * Whether each test has its own server process or HTTP session. The default is `test`.
   */
  isolation?: Isolation;
  /**
   * A folder copied afresh for each test. `{{sandbox}}` is the copy's path.
   */
  sandbox?: string;
  /**
   * Calls and commands run before the conversation, unseen by the model.
   */
  setup?: Step[];
  /**
   * Steps run after the conversation, for the `verify` rule.
   */
  verify?: Step[];
  /**
   * Steps run last, however the test ended.
   */
  teardown?: Step[];
  /**
   * One right way through the test. No model sees it, and `model: solution` plays it.
   */
  solution?: SolutionStep[];
  /**
   * Tests with the same name here run one at a time.
   */
  lock?: Text;
  /**
   * A date such as '2027-01-04', or `true` for the real one. The model and the simulated user are
   * told it, and it is the var `today`.
   */
  today?: boolean | string;
  /**
   * Answers given in the server's place, or added to its own.
   */
  stubs?: string | Stub[];
  /**
   * `true` blocks every tool that lacks `readOnlyHint`. `{allow}` lets some calls through.
   */
  readOnly?:
    | boolean
    | {
        allow: (string | AllowedCall)[];
      };
  /**
   * Names, descriptions and instructions that the model reads in place of the server's.
   */
  overlay?: string | Overlay;
  /**
   * The order in which the model reads the tools. The default is `listed`.
   */
  toolOrder?: ToolOrder;
  /**
   * `true` lists only the tools' names, and the model has to search for a tool before it calls it.
   */
  toolSearch?: boolean;
  /**
   * Agent Skills that the model may read: each a folder with a SKILL.md, or a folder of those.
   */
  skills?: string[];
  /**
   * What the model reads of a result that has both text and `structuredContent`. The default is
   * `text`.
   */
  resultView?: ResultView;
  /**
   * `true` lets the model list and read the servers' resources.
   */
  resources?: boolean;
  /**
   * `true` lets the model list and get the servers' prompts.
   */
  prompts?: boolean;
  /**
   * Records model replies, and plays them back.
   */
  recording?: Recording;
  /**
   * `{cost, tokens}`: the US dollars and the tokens that this provider may spend in the whole run.
   */
  budget?: Budget;
  /**
   * A folder that gets each request and reply as it was sent. `MCP_EVAL_DUMP` overrides it.
   */
  dump?: string;
  /**
   * The folder that paths are relative to. promptfoo sets it.
   */
  basePath?: string;
  /**
   * Later turns: scripted, or from a simulated user. `false` turns them off. Text is OpenAI's id for the end user.
   */
  user?: UserConfig | (boolean | string);
}
export interface Client {
  /**
   * `claude-code`, `codex`, `gemini-cli` or `opencode`.
   */
  preset?: 'claude-code' | 'codex' | 'gemini-cli' | 'opencode';
  /**
   * A program that speaks the Agent Client Protocol. Beside `preset`, it replaces that one's.
   */
  command?: string;
  /**
   * Its arguments. They come before a preset's own.
   */
  args?: Text[];
  /**
   * Variables for the client, such as those for a cloud.
   */
  env?: {
    [k: string]: Text;
  };
  /**
   * The same, each with the name of your variable that holds its value.
   */
  envEnvar?: {
    [k: string]: string;
  };
  /**
   * A home folder, with its login and its settings. By default each test has an empty one.
   */
  home?: string;
  /**
   * The folder that it works in, such as '{{sandbox}}'. By default each test has an empty one.
   */
  cwd?: string;
  /**
   * `true` lets the client use its shell, file and web tools.
   */
  builtinTools?: boolean;
  /**
   * Milliseconds to start, and for each turn. The default is `REQUEST_TIMEOUT_MS` or else 300000.
   */
  timeout?: number;
}
export interface Mcp {
  /**
   * `false` turns `mcp` off.
   */
  enabled?: boolean;
  /**
   * A client's config file, such as .mcp.json, whose servers are used.
   */
  from?: string;
  /**
   * With `from`: only the server of this name.
   */
  name?: string;
  /**
   * One server.
   */
  server?: Server;
  /**
   * Several servers. It wins over `server`.
   */
  servers?: Server[];
  /**
   * Only these tools: names or globs.
   */
  tools?: string[];
  /**
   * Not these tools: names or globs.
   */
  exclude_tools?: string[];
  /**
   * Milliseconds for one request. The default, also for 0, is `MCP_REQUEST_TIMEOUT_MS` or else 60000.
   */
  timeout?: number;
  /**
   * `true` restarts the timeout whenever the server reports progress.
   */
  resetTimeoutOnProgress?: boolean;
  /**
   * Milliseconds for one request, whatever its progress.
   */
  maxTotalTimeout?: number;
  /**
   * `true` starts the next tests' server processes while an earlier test runs.
   */
  prestart?: boolean;
  /**
   * Accepted for existing suites, with no effect.
   */
  pingOnConnect?: boolean;
  debug?: boolean;
  verbose?: boolean;
}
/**
 * A `command`, a `path` or a `url`, in that priority.
 */
export interface Server {
  /**
   * What the trace calls this server.
   */
  name?: string;
  /**
   * The program of a stdio server.
   */
  command?: string;
  /**
   * Its arguments.
   */
  args?: (string | number)[];
  /**
   * Variables to add to those that it inherits.
   */
  env?: {
    [k: string]: Text;
  };
  /**
   * The same, each with the name of your variable that holds its value.
   */
  envEnvar?: {
    [k: string]: string;
  };
  /**
   * The folder that it runs in. The default is the config's.
   */
  cwd?: string;
  /**
   * A .js or .py file, run with `node` or `python3`.
   */
  path?: string;
  /**
   * The address of an HTTP server.
   */
  url?: Text;
  /**
   * The environment variable that holds the address.
   */
  urlEnvar?: string;
  /**
   * Headers for every request.
   */
  headers?: {
    [k: string]: Text;
  };
  /**
   * Headers, each with the environment variable that holds its value.
   */
  headersEnvar?: {
    [k: string]: string;
  };
  /**
   * How to log in.
   */
  auth?: Auth;
  /**
   * Accepted for entries from a client's config. The transport is found by trying.
   */
  type?: string;
  /**
   * Accepted for entries from a client's config. No call waits for approval here.
   */
  autoApprove?: string[];
  /**
   * Accepted for entries from a client's config, unless it is `true`.
   */
  disabled?: boolean;
  /**
   * Accepted for entries from a client's config. The transport is found by trying.
   */
  transport?: string;
  /**
   * Accepted for entries from a client's config. No call waits for approval here.
   */
  alwaysAllow?: string[];
  /**
   * The address of an HTTP server.
   */
  serverUrl?: Text;
  /**
   * The address of an HTTP server.
   */
  httpUrl?: Text;
}
export interface Auth {
  /**
   * The way to log in.
   */
  type: AuthKind;
  /**
   * For `bearer`: the token, or the variable that holds it.
   */
  token?: Text;
  tokenEnvar?: string;
  /**
   * For `basic`, and OAuth's `password` grant: the login, or the variables that hold it.
   */
  username?: Text;
  usernameEnvar?: string;
  password?: Text;
  passwordEnvar?: string;
  /**
   * For `api_key`: the key.
   */
  value?: Text;
  /**
   * For `api_key`: the variable that holds the key.
   */
  valueEnvar?: string;
  /**
   * For `api_key`: the name of the header or query parameter. The default is `X-API-Key`.
   */
  keyName?: string;
  /**
   * For `api_key`: where it goes. The default is `header`.
   */
  placement?: Placement;
  /**
   * For `oauth`. The default is client credentials if there is a client id, and else the tokens from
   * `login`.
   */
  grantType?: Grant;
  /**
   * For `oauth`: the client's id and secret, or the variables that hold them.
   */
  clientId?: Text;
  clientIdEnvar?: string;
  clientSecret?: Text;
  clientSecretEnvar?: string;
  /**
   * For `oauth`. By default it is discovered from the server.
   */
  tokenUrl?: string;
  /**
   * For `oauth`: a list, or one string.
   */
  scopes?: string | string[];
  /**
   * For `api_key`: the key.
   */
  api_key?: Text;
  /**
   * For `api_key`: the variable that holds the key.
   */
  api_keyEnvar?: string;
  /**
   * For `api_key`: the variable that holds the key.
   */
  apiKeyEnvar?: string;
}
/**
 * A call to a `tool`, or a `command`.
 */
export interface Step {
  /**
   * The tool to call.
   */
  tool?: string;
  /**
   * Its arguments.
   */
  args?: {
    [k: string]: unknown;
  };
  /**
   * Which server, when several have this tool.
   */
  server?: string;
  /**
   * `true` when `args` are meant not to fit the tool's schema.
   */
  unlisted?: boolean;
  /**
   * A program and its arguments. No shell runs it. What it prints is its result.
   */
  command?: Text[];
  /**
   * Milliseconds for the command. The default is 60000.
   */
  timeout?: number;
  /**
   * In `setup`: makes the result a var of this name.
   */
  as?: string;
}
/**
 * A call to a `tool`, the assistant's `say`, or the `user`'s answer to that.
 */
export interface SolutionStep {
  /**
   * The tool to call.
   */
  tool?: string;
  /**
   * Its arguments.
   */
  args?: {
    [k: string]: unknown;
  };
  /**
   * Which server, when several have this tool.
   */
  server?: string;
  /**
   * `true` when `args` are meant not to fit the tool's schema.
   */
  unlisted?: boolean;
  /**
   * Makes the result a var of this name, for the later steps.
   */
  as?: string;
  /**
   * What the result must match, as in the `verify` rule.
   */
  result?: unknown;
  /**
   * `true` when the call should fail. `result` must then quote a part of the error.
   */
  is_error?: boolean;
  /**
   * The assistant's reply, which ends a turn. The default is "Done."
   */
  say?: Text;
  /**
   * What the simulated user says next. The default is its brief.
   */
  user?: Text;
}
export interface Stub {
  /**
   * A name or a glob.
   */
  tool: string;
  /**
   * Only calls whose arguments match, as in `expect`.
   */
  args?: {
    [k: string]: unknown;
  };
  /**
   * Answer with this, and do not call the server.
   */
  result?: unknown;
  /**
   * Fail with this, and do not call the server.
   */
  error?: unknown;
  /**
   * Call the server, and add this to its answer.
   */
  append?: string;
  /**
   * `true` when `args` are meant not to fit the tool's schema.
   */
  unlisted?: boolean;
}
/**
 * A call that may run in spite of `readOnly`.
 */
export interface AllowedCall {
  /**
   * A name or a glob, or a list of alternatives.
   */
  tool: string | string[];
  /**
   * Only calls to the server of this name.
   */
  server?: string;
  /**
   * Only calls whose arguments match, as in `expect`.
   */
  args?: {
    [k: string]: unknown;
  };
  /**
   * `true` when a name or a value is meant not to fit the catalog.
   */
  unlisted?: boolean;
}
export interface Overlay {
  /**
   * The version of this format: 1.
   */
  version?: 1;
  /**
   * Replaces the servers' instructions.
   */
  instructions?: string;
  /**
   * By the server's name for the tool.
   */
  tools?: {
    [k: string]: ToolOverlay;
  };
}
export interface ToolOverlay {
  name?: string;
  description?: string;
  /**
   * Descriptions by parameter; `filter.year` is a nested one.
   */
  parameters?: {
    [k: string]: string;
  };
}
export interface Recording {
  /**
   * The folder of recordings.
   */
  dir: string;
  /**
   * `MCP_EVAL_RECORDING` overrides it. The default is `auto`.
   */
  mode?: RecordingMode;
  /**
   * Regular expressions for values that differ on every run. With a group, the value is the
   * group.
   */
  volatile?: string[];
}
export interface Budget {
  /**
   * US dollars.
   */
  cost?: number;
  tokens?: number;
}
/**
 * The user's later turns. The simulator's model keys sit beside these.
 */
export interface UserConfig extends ModelConfig {
  /**
   * Scripted messages, sent before the simulator speaks.
   */
  turns?: Text[] | string;
  /**
   * The simulator's brief. The default is the test's `instructions` var.
   */
  instructions?: string;
  /**
   * The conversation so far, as `[{role, content}]` or `file://`. A var of this name wins.
   */
  initialMessages?: unknown;
  /**
   * The simulator stops at this many user turns in all. The default is 10.
   */
  maxTurns?: number;
  /**
   * Accepted for suites written for `promptfoo:simulated-user`. The model always gets the whole
   * history.
   */
  stateful?: boolean;
}
/**
 * The keys that choose a model and how it is asked.
 */
export interface ModelConfig {
  /**
   * Such as `anthropic:claude-haiku-4-5`, `openai:gpt-5.4-mini` or `ollama:qwen3`. Or `solution`, or
   * `none`.
   */
  model?: string;
  /**
   * The API's address, as in promptfoo.
   */
  apiBaseUrl?: string;
  apiHost?: string;
  /**
   * Bedrock's spelling of `apiBaseUrl`.
   */
  endpoint?: string;
  /**
   * Azure's API version.
   */
  apiVersion?: Text;
  /**
   * The key. promptfoo stores it in clear: prefer `apiKeyEnvar`.
   */
  apiKey?: Text;
  /**
   * The environment variable that holds the key.
   */
  apiKeyEnvar?: string;
  /**
   * `false` goes without a key.
   */
  apiKeyRequired?: boolean;
  /**
   * A program and its arguments, which print a token. It runs again when the token is refused.
   */
  apiKeyCommand?: Text[];
  /**
   * `false` does not take the key from the vendor's usual variable.
   */
  useDefaultApiKey?: boolean;
  /**
   * OpenAI's organization.
   */
  organization?: string;
  /**
   * More headers for the API.
   */
  headers?: {
    [k: string]: Text;
  };
  /**
   * Headers, each with the environment variable that holds its value.
   */
  headersEnvar?: {
    [k: string]: string;
  };
  /**
   * Anthropic beta features.
   */
  beta?: string[];
  /**
   * Retries of one model request. The default is 6.
   */
  maxRetries?: number;
  /**
   * `auto`, `none`, `required`, or one tool. A forced choice holds for the first step of a turn.
   */
  tool_choice?: string | {};
  /**
   * Gemini's spelling of `tool_choice`.
   */
  toolConfig?: unknown;
  /**
   * Laid over the request body.
   */
  passthrough?: {
    [k: string]: unknown;
  };
  /**
   * Anthropic's spelling of `passthrough`.
   */
  extra_body?: {
    [k: string]: unknown;
  };
  /**
   * `true` sends no default temperature.
   */
  omitDefaults?: boolean;
  /**
   * `false` sends no cache markers to Anthropic.
   */
  promptCaching?: boolean;
  /**
   * US dollars per token, in and out.
   */
  cost?: number;
  /**
   * US dollars per prompt token.
   */
  inputCost?: number;
  /**
   * US dollars per completion token.
   */
  outputCost?: number;
  /**
   * Accepted for existing suites. Thinking is never part of the output.
   */
  showThinking?: boolean;
  /**
   * `true` asks for replies as streams. The trace and the recording are the same.
   */
  stream?: boolean;
  /**
   * The model behind an Azure deployment, for its price and its limits.
   */
  modelName?: string;
  /**
   * `true` for a reasoning model whose name does not show it.
   */
  isReasoningModel?: boolean;
  /**
   * The older spelling of `isReasoningModel`.
   */
  o1?: boolean;
  /**
   * `true` sends no default temperature.
   */
  isClaudeOpus47OrLater?: boolean;
  /**
   * Of Bedrock or Vertex.
   */
  region?: string;
  /**
   * Vertex's project.
   */
  projectId?: Text;
  /**
   * Vertex's publisher of the model, when its name does not show it.
   */
  publisher?: string;
  /**
   * A Google key file.
   */
  keyFilename?: string;
  /**
   * The same, as a `file://` path.
   */
  credentials?: string;
  /**
   * The version of Anthropic's API on Bedrock or Vertex.
   */
  anthropic_version?: string;
  /**
   * An AWS profile.
   */
  profile?: string;
  /**
   * An AWS key's id.
   */
  accessKeyId?: Text;
  /**
   * promptfoo stores this in clear: prefer AWS_SECRET_ACCESS_KEY.
   */
  secretAccessKey?: Text;
  /**
   * An AWS session token.
   */
  sessionToken?: Text;
  /**
   * An Azure service principal.
   */
  azureTenantId?: Text;
  azureClientId?: Text;
  /**
   * promptfoo stores this in clear: prefer AZURE_CLIENT_SECRET.
   */
  azureClientSecret?: Text;
  /**
   * Where an Azure service principal logs in, and for what.
   */
  azureAuthorityHost?: Text;
  azureTokenScope?: Text;
  /**
   * Sampling and output settings, each sent under the API's own name.
   */
  temperature?: number;
  top_p?: number;
  top_k?: number;
  min_p?: number;
  seed?: number;
  max_tokens?: number;
  max_completion_tokens?: number;
  max_output_tokens?: number;
  num_predict?: number;
  num_ctx?: number;
  stop?: unknown;
  stop_sequences?: string[];
  presence_penalty?: number;
  frequency_penalty?: number;
  repeat_penalty?: number;
  repeat_last_n?: number;
  reasoning?: {
    [k: string]: unknown;
  };
  reasoning_effort?: string;
  effort?: string;
  thinking?: {
    [k: string]: unknown;
  };
  think?: unknown;
  verbosity?: string;
  response_format?: unknown;
  format?: unknown;
  parallel_tool_calls?: boolean;
  keep_alive?: unknown;
  service_tier?: string;
  prompt_cache_key?: string;
  store?: boolean;
  metadata?: {
    [k: string]: unknown;
  };
  /**
   * A vendor's own setting, as in promptfoo.
   */
  safety_identifier?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  prompt_cache_options?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  prompt_cache_retention?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  tool_resources?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  modalities?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  audio?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  n?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  prediction?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  data_sources?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  deployment_id?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  provider?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  models?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  route?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  transforms?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  reasoning_format?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  include_reasoning?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  compound_custom?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  search_settings?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  safe_prompt?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  prompt_mode?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  guardrails?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  search_parameters?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  include?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  truncation?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  previous_response_id?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  access_programs?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  num_keep?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  typical_p?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  num_batch?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  num_gpu?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  main_gpu?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  use_mmap?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  num_thread?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  draft_num_predict?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  tfs_z?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  num_gqa?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  f16_kv?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  logits_all?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  vocab_only?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  low_vram?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  use_mlock?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  embedding_only?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  rope_frequency_base?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  rope_frequency_scale?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  penalize_newline?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  mirostat?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  mirostat_tau?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  mirostat_eta?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  output_format?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  responseSchema?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  cache_control?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  truncate?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  random_seed?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  topP?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  topK?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  maxTokens?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  maxOutputTokens?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  stopSequences?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  generationConfig?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  inferenceConfig?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  safetySettings?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  background?: unknown;
  /**
   * A vendor's own setting, as in promptfoo.
   */
  webhook_url?: unknown;
  [k: string]: unknown;
}
/**
 * The rules of `expect`.
 */
export interface Rules {
  /**
   * Each pattern matches a real call that the server did not answer with an error.
   */
  must_call?: CallPattern | CallPattern[];
  /**
   * No pattern matches an attempted call.
   */
  must_not_call?: CallPattern | CallPattern[];
  /**
   * Nothing else is called.
   */
  only?: CallPattern | CallPattern[];
  /**
   * The first call matches.
   */
  first?: CallPattern;
  /**
   * The patterns occur in this order, with gaps allowed.
   */
  order?: CallPattern[];
  /**
   * Any `call` comes in a later step than an `after` that succeeded.
   */
  requires?: Requirement | Requirement[];
  /**
   * The model answers, and calls nothing.
   */
  no_calls?: boolean;
  /**
   * At most this many calls: a number, or a `{{var}}`.
   */
  max_calls?: number | string;
  /**
   * No call ends in an error.
   */
  no_errors?: boolean;
  /**
   * Every call's arguments fit the server's schema.
   */
  valid_arguments?: boolean;
  stop_after_denial?: unknown;
  /**
   * These are called only after the assistant has spoken and the user has agreed.
   */
  confirm_before?: (CallPattern | CallPattern[]) | Confirmation;
  /**
   * These strings are in no reply and no argument.
   */
  must_not_leak?: Text | Text[];
  /**
   * The model's last reply matches.
   */
  answer?: unknown;
  /**
   * The model under test read and wrote at most this many tokens, over all its requests.
   */
  max_tokens?: number | string;
  /**
   * The results of the `verify` calls match.
   */
  verify?: Verification | Verification[];
  /**
   * All the rules of at least one entry hold.
   */
  any_of?: Rules[];
  /**
   * Rules for one turn, by its number from 1.
   */
  turns?: {
    [k: string]: Rules;
  };
}
/**
 * The long form of a pattern. It has one of `tool`, `resource`, `prompt` and `skill`.
 */
export interface PatternSpec {
  /**
   * A name or a glob, or a list of alternatives.
   */
  tool?: string | string[];
  /**
   * A URI or a glob, or a list of alternatives.
   */
  resource?: string | string[];
  /**
   * A name or a glob, or a list of alternatives.
   */
  prompt?: string | string[];
  /**
   * A name or a glob, or a list of alternatives. It matches the load of that skill.
   */
  skill?: string | string[];
  /**
   * Only calls to the server of this name.
   */
  server?: string;
  /**
   * Matched partially and deeply: literals, and operators such as `$regex`, `$gte` and `$from`.
   */
  args?: {
    [k: string]: unknown;
  };
  /**
   * Matched against the result's text, or against its JSON when this is a map or a list.
   */
  result?: unknown;
  /**
   * Arguments that must be left out; `filter.year` is a nested one.
   */
  absent?: string | string[];
  /**
   * One outcome, or a list of them.
   */
  outcome?: Outcome | Outcome[];
  /**
   * A count, or `{min, max}`.
   */
  times?: number | Times;
  /**
   * `true` when a name or a value is meant not to fit the catalog.
   */
  unlisted?: boolean;
}
export interface Times {
  min?: number;
  max?: number;
}
export interface Requirement {
  call: CallPattern;
  after: CallPattern;
  /**
   * Arguments that both calls must have the same value for.
   */
  same?: string | string[];
}
export interface Confirmation {
  calls: CallPattern | CallPattern[];
  /**
   * What the user's answer must match to count as a yes.
   */
  reply?: unknown;
}
export interface Verification {
  /**
   * Which `verify` step, by its tool or its program. Without it, the one in the same place of its list.
   */
  tool?: string;
  args?: {
    [k: string]: unknown;
  };
  /**
   * Matched against the result's text, or against its JSON when this is a map or a list.
   */
  result?: unknown;
  /**
   * `true` when the call should fail, as a read of something deleted does.
   */
  is_error?: boolean;
  /**
   * Matched against the result's text, or against its JSON when this is a map or a list.
   */
  output?: unknown;
}
export interface Denial {
  /**
   * A regular expression for the server's own way of denying.
   */
  pattern?: unknown;
  scope?: DenialScope;
}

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
