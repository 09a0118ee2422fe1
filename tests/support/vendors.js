// What the vendors refuse, from their published types and from reported errors.
// Each function returns the complaint about a request body, or nothing.

const NAME = /^[a-zA-Z0-9_-]{1,64}$/;

function* schemasIn(schema) {
  yield schema;
  if (typeof schema !== 'object' || schema === null) return;
  const named = ['properties', '$defs', 'definitions'].flatMap((key) => Object.values(schema[key] ?? {}));
  const direct = ['items', 'anyOf', 'oneOf', 'allOf'].flatMap((key) => schema[key] ?? []);
  for (const inner of [...named, ...direct]) yield* schemasIn(inner);
}

function schemaComplaint(root, api) {
  const all = [...schemasIn(root)];
  if (root?.type !== 'object') return 'schema must be of type object';
  if (root.anyOf || root.oneOf || root.allOf) return 'schema does not support oneOf, allOf, or anyOf at the top level';
  if (all.some((s) => s.$ref?.startsWith('#/$defs/') && !root.$defs?.[s.$ref.slice(8)])) return 'unresolved $ref';
  if (api === 'anthropic') {
    const keys = all.flatMap((schema) => Object.keys(schema.properties ?? {}));
    return keys.every((key) => /^[a-zA-Z0-9_.-]{1,64}$/.test(key)) ? undefined : 'Property keys should match pattern';
  }
  if (all.some((schema) => typeof schema === 'boolean')) return 'cannot unmarshal bool';
  if (api === 'ollama') return undefined;
  if (!root.properties) return 'object schema missing properties';
  return all.some((schema) => schema.type === 'array' && !schema.items) ? 'array schema missing items' : undefined;
}

function toolsComplaint(api, tools) {
  if (new Set(tools.map(({ name }) => name)).size < tools.length) return 'Tool names must be unique';
  for (const [index, { name, schema }] of tools.entries()) {
    const why = api === 'ollama' || NAME.test(name) ? schemaComplaint(schema, api) : 'name does not match pattern';
    if (why) return `tools[${index}]: ${why}`;
  }
  return undefined;
}

function isObjectText(text) {
  try {
    return JSON.parse(text).constructor === Object;
  } catch {
    return false;
  }
}

/** Every call needs a unique id, a legal name, and its result before anything else is said. */
function historyComplaint(api, history) {
  const seen = new Set();
  let open = [];
  for (const { calls = [], result, said } of history) {
    if (result && !open.includes(result.id)) return `no call has the id ${result.id}`;
    if (said && open.length > 0) return `the call ${open[0]} has no result`;
    open = open.filter((id) => id !== result?.id);
    for (const { id, name, args } of calls) {
      if (!id || seen.has(id)) return 'call ids must be present and unique';
      if (api !== 'ollama' && !NAME.test(name)) return `the name ${name} in the history does not match pattern`;
      if (!isObjectText(args)) return 'invalid tool call arguments';
      seen.add(id);
      open.push(id);
    }
  }
  return open.length > 0 ? `the call ${open[0]} has no result` : undefined;
}

const own = {
  chat({ model, messages, tools = [], ...body }) {
    if (tools.length > 128 || messages.some((m) => m.tool_calls?.length > 128)) return 'array too long';
    if (messages.some((m) => m.role === 'tool' && typeof m.content !== 'string')) return 'tool content must be text';
    if (messages.some((m) => m.content === null && !m.tool_calls?.length)) return 'invalid message content';
    if (/^gpt-5\.6/.test(model) && tools.length > 0 && body.reasoning_effort !== 'none') {
      return 'Function tools with reasoning_effort are not supported in /v1/chat/completions';
    }
    if (!/^gpt-5|strict/.test(model)) return undefined;
    if ('max_tokens' in body) return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
    return 'temperature' in body ? "Unsupported value: 'temperature' does not support this value" : undefined;
  },
  responses: ({ tools = [] }) => (tools.every((tool) => 'strict' in tool) ? undefined : 'strict was left out'),
  anthropic({ model, messages, max_tokens, ...body }, { headers, history, signature }) {
    const blocks = messages
      .flatMap((m) => m.content)
      .flatMap((b) => [b, ...(Array.isArray(b.content) ? b.content : [])]);
    const mayDrop =
      headers['anthropic-beta']?.includes('thinking-binding-controls-2026-08-01') &&
      body.thinking?.block_binding?.prefix_mismatch_behavior === 'drop_block';
    const version = model ? headers['anthropic-version'] : body.anthropic_version;
    if (!version || !max_tokens) return 'anthropic-version and max_tokens are required';
    if (max_tokens > 21_333 && !body.stream) return 'this reply would take too long';
    if (messages[0].role !== 'user' || messages.at(-1).role !== 'user') return 'must start and end with the user';
    if (blocks.some((b) => b.type === 'text' && !b.text.trim())) return 'text content blocks must be non-empty';
    if (/opus-4-7|-5-5/.test(model) && 'temperature' in body) return '`temperature` is deprecated for this model';
    if (history.some(({ result }) => result?.text === '')) return 'tool_result content must be non-empty';
    if ('temperature' in body && 'top_p' in body) return '`temperature` and `top_p` cannot both be specified';
    if (/-5-5/.test(model) && body.thinking?.type === 'enabled') return '"thinking.type.enabled" is not supported';
    if (/-5-5/.test(model) && /any|tool/.test(body.tool_choice?.type))
      return 'tool_choice: type "any" is not supported';
    const isStale = blocks.some((b) => b.type === 'thinking' && b.signature !== signature);
    return isStale && !mayDrop ? 'Invalid `signature` in `thinking` block' : undefined;
  },
  ollama: ({ stream }) => (stream === undefined ? 'without `stream: false`, Ollama would stream' : undefined),
};

export function complaint(request) {
  const { api, body, tools, history } = request;
  return toolsComplaint(api, tools) ?? historyComplaint(api, history) ?? own[api](body, request);
}
