// Where we differ from promptfoo's own providers on purpose. Each pattern is for a line
// `ID SAMPLE KEY: THEIRS | OURS`, and is followed by the first cell of its row in docs/reference/promptfoo.md.

const LIMIT = 'max_(\\w+_)?tokens';

export const KNOWN = [
  [new RegExp(` (default|thinking|modelName|isReasoningModel|o1) ${LIMIT}: `), 'Token limit'],
  [new RegExp(`^(azure|bedrock:runtime)\\S+ \\w*(tokens|TOKENS) ${LIMIT}: `), "The limit's name"],
  [/^bedrock:responses:\S+gpt-oss\S+ OPENAI_MAX_COMPLETION_TOKENS /, "The limit's name"],
  [/ default (options\.)?temperature: /, 'Temperature'],
  [
    / default (top_p: 1|\w+_penalty: 0|random_seed: null|stream: false|text\.format\.type: text) \| undefined/,
    'Other defaults',
  ],
  [/^azure\S+ \w+ reasoning_effort: medium \| undefined/, 'Other defaults'],
  [/ default (store|strict): undefined \| false| include: .*reasoning\.encrypted_content/, 'Responses'],
  [/ (max_tool_calls|webhook_url): \S+ \| undefined/, '`max_tool_calls`, `background`, `webhook_url`'],
  [/ default cache_control\.type: undefined \| ephemeral/, "Anthropic's cache"],
  [/^ollama\S+ default (stream|truncate|shift): undefined \| false/, 'Ollama'],
  [/ OPENAI_ORGANIZATION headers\.openai-organization: org-1 \| undefined/, '`OPENAI_ORGANIZATION`'],
  [
    /^google\S+ (default (url|headers\.\S+|model)|(tool_choice|toolConfig|apiVersion|responseSchema|safetySettings) \S+): /,
    'Gemini',
  ],
  [/^google\S+ generationConfig temperature: undefined \| 0\.5/, 'A setting that the model refuses'],
  [/^xai:responses\S+ tool_choice tool_choice\.(function\.)?name: /, 'Responses'],
  [/^bedrock:messages\S+ default headers\.(x-api-key|authorization): /, 'Bedrock'],
];

/** The same for `ID REPLY ASSERTION: THEIRS | OURS`. */
export const KNOWN_VERDICTS = [
  [/ refusal (is-refusal: false \| true|guardrails: true \| false)$|^google\S+ refusal \S+: error/, 'Refusals'],
  [/ answer finish-reason: false \| true|^ollama\S+ call finish-reason: true \| false/, '`finish-reason`'],
];
