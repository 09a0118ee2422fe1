# The clients that `client` knows by name. presets.rs says what each key means.

- name: claude-code
  packages: '@anthropic-ai/claude-code @agentclientprotocol/claude-agent-acp'
  command: claude-agent-acp
  program: { name: claude, variable: CLAUDE_CODE_EXECUTABLE }
  mode: default
  standIns: [anthropic:claude-haiku-4-5]
  resultChars: 50000
  resultView: structured
  skillsIn: .claude/skills
  always:
    env:
      ANTHROPIC_MODEL: '{model}'
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1'
      DISABLE_AUTOUPDATER: '1'
    meta: { claudeCode: { options: { strictMcpConfig: true, settings: { disableSkillShellExecution: true } } } }
  withoutBuiltinTools:
    # Without ToolSearch it would stop deferring tools, which its users' copies do.
    meta: { claudeCode: { options: { tools: [ToolSearch, ListMcpResourcesTool, ReadMcpResourceTool] } } }
  forSkills:
    meta: { claudeCode: { options: { tools: [ToolSearch, ListMcpResourcesTool, ReadMcpResourceTool, Skill, Read] } } }
  apis:
    anthropic:
      env: { ANTHROPIC_BASE_URL: '{rootUrl}', ANTHROPIC_API_KEY: '{key}' }
    anthropic-bearer:
      env: { ANTHROPIC_BASE_URL: '{rootUrl}', ANTHROPIC_AUTH_TOKEN: '{key}' }

- name: codex
  packages: '@openai/codex @agentclientprotocol/codex-acp'
  command: codex-acp
  program: { name: codex, variable: CODEX_PATH }
  mode: read-only
  # Its newer models get no schemas to compare, only JavaScript to call the tools from.
  standIns: [openai:responses:gpt-5.5]
  # With gpt-5.5 it is nearly 48,000.
  resultChars: 12000
  resultView: structured
  skillsIn: .agents/skills
  callsOneByOne: { scriptIds: exec- }
  # It writes its model's error as a reply, and ends the turn as usual.
  errorMark: [/_meta/codex/threadStatus/type, systemError]
  configIn: { variable: CODEX_CONFIG }
  # It reads these as it starts, before there is a session to take CODEX_CONFIG.
  homeFiles:
    .codex/config.toml: |
      check_for_update_on_startup = false
      analytics.enabled = false
      feedback.enabled = false
      features = { plugins = false, apps = false }
  always:
    env: { NO_BROWSER: '1' }
    config:
      model: '{model}'
      analytics: { enabled: false }
      features: { plugins: false, apps: false, unbounded_connection_retries: false }
  withoutBuiltinTools:
    config:
      web_search: disabled
      features: { shell_tool: false, view_image: false, multi_agent: false, image_generation: false }
  apis:
    responses:
      env: { MODEL_PROVIDER: mcp-eval, MCP_EVAL_API_KEY: '{key}' }
      config:
        model_provider: mcp-eval
        model_providers:
          mcp-eval: { name: mcp-eval, base_url: '{baseUrl}', env_key: MCP_EVAL_API_KEY, wire_api: responses }

- name: gemini-cli
  packages: '@google/gemini-cli'
  command: gemini
  args: [--acp, --model, '{model}']
  standIns: [google:gemini-2.5-flash]
  # In a terminal. Over ACP it cuts nothing.
  resultChars: 40000
  skillsIn: .gemini/skills
  callsOneByOne: {}
  # It ignores a file of system settings in a temporary folder, and says nothing.
  configIn: { file: .gemini/settings.json }
  always:
    env: { GEMINI_CLI_TRUST_WORKSPACE: 'true', NO_BROWSER: '1' }
    config:
      general: { enableAutoUpdate: false, enableAutoUpdateNotification: false }
      privacy: { usageStatisticsEnabled: false }
      telemetry: { enabled: false }
      mcp: { allowed: '{servers}' }
  withoutBuiltinTools:
    # With `mcp_SERVER_*` the tools are shown to the model, and every call is denied.
    config: { tools: { core: ['mcp_*', list_mcp_resources, read_mcp_resource] } }
  forSkills:
    config: { tools: { core: ['mcp_*', list_mcp_resources, read_mcp_resource, activate_skill, read_file] } }
  apis:
    gemini:
      env: { GOOGLE_GEMINI_BASE_URL: '{rootUrl}', GEMINI_API_KEY: '{key}' }
      config: { security: { auth: { selectedType: gemini-api-key } } }

- name: opencode
  packages: opencode-ai
  command: opencode
  args: [acp]
  standIns: [anthropic:claude-haiku-4-5, google:gemini-2.5-flash]
  resultChars: 51200
  skillsIn: .opencode/skills
  countsLastReplyOnly: true
  # A file, so that a suite's OPENCODE_CONFIG_CONTENT is laid over it.
  configIn: { variable: OPENCODE_CONFIG, file: opencode.json }
  always:
    env:
      OPENCODE_DISABLE_AUTOUPDATE: '1'
      OPENCODE_DISABLE_CLAUDE_CODE: '1'
      OPENCODE_DISABLE_DEFAULT_PLUGINS: '1'
      OPENCODE_DISABLE_LSP_DOWNLOAD: '1'
      OPENCODE_DISABLE_MODELS_FETCH: '1'
      npm_config_offline: 'true'
    config:
      model: '{vendor}/{model}'
      share: disabled
      # It would ask another model, perhaps of another vendor, to name the session.
      agent: { title: { disable: true } }
  withoutBuiltinTools:
    config: { permission: { '*': deny, '{server}_*': allow } }
  forSkills:
    config: { permission: { skill: allow, read: allow } }
  apis:
    anthropic:
      env: &key { MCP_EVAL_API_KEY: '{key}' }
      config:
        model: anthropic/{model}
        provider:
          anthropic: &provider
            models: { '{model}': {} }
            options: { baseURL: '{baseUrl}', apiKey: '{env:MCP_EVAL_API_KEY}' }
    anthropic-bearer:
      env: *key
      config:
        model: anthropic/{model}
        provider:
          anthropic:
            models: { '{model}': {} }
            options: { baseURL: '{baseUrl}', authToken: '{env:MCP_EVAL_API_KEY}' }
    responses:
      env: *key
      config: { model: 'openai/{model}', provider: { openai: *provider } }
    gemini:
      env: *key
      config:
        model: google/{model}
        provider:
          google:
            models: { '{model}': {} }
            options: { baseURL: '{rootUrl}/v1beta', apiKey: '{env:MCP_EVAL_API_KEY}' }
    chat:
      env: *key
      config:
        model: mcp-eval/{model}
        provider:
          mcp-eval:
            npm: '@ai-sdk/openai-compatible'
            models: { '{model}': {} }
            options: { baseURL: '{baseUrl}', apiKey: '{env:MCP_EVAL_API_KEY}' }
