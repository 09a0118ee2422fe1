# The suite to copy: hosted models, small ones included, with a simulated user and a judge.
#
#   MCP_URL    the server: local by default, or a preview or production URL
#   MCP_TOKEN  its bearer token
#
# To try it on the example server:
#   target/debug/library-server --http 3000 &
#   export MCP_TOKEN=demo-member-token ANTHROPIC_API_KEY=... OPENAI_API_KEY=...
#   npm run promptfoo -- eval -c examples/promptfooconfig.hosted.yaml
#
# With an Anthropic key alone, add `--filter-providers claude`. With an OpenAI key alone, add
# `--filter-providers gpt` and set USER_MODEL and JUDGE_MODEL to OpenAI models.
description: Library server on hosted models

prompts:
  - '{{message}}'

providers:
  - id: package:promptfoo-mcp-eval:Provider
    label: claude-sonnet
    config: &provider
      model: anthropic:messages:claude-sonnet-5-5
      mcp:
        server:
          url: "{{ env.MCP_URL | default('http://127.0.0.1:3000/mcp') }}"
          auth: { type: bearer, tokenEnvar: MCP_TOKEN }
        # These tests renew loans. Against production, use a test account, or set `readOnly: true`.
        exclude_tools: [find-operations, run-operation]
      # One simulator for all providers, so that only the model under test varies.
      user:
        model: "{{ env.USER_MODEL | default('anthropic:messages:claude-haiku-4-5') }}"
        maxTurns: 6
      budget: { tokens: 500000 }
  - id: package:promptfoo-mcp-eval:Provider
    label: claude-haiku
    config: { <<: *provider, model: 'anthropic:messages:claude-haiku-4-5' }
  - id: package:promptfoo-mcp-eval:Provider
    label: gpt
    config: { <<: *provider, model: 'openai:responses:gpt-5.5' }
  - id: package:promptfoo-mcp-eval:Provider
    label: gpt-mini
    config: { <<: *provider, model: 'openai:responses:gpt-5.4-mini' }

defaultTest:
  options:
    provider: "{{ env.JUDGE_MODEL | default('anthropic:messages:claude-sonnet-5-5') }}"
  assert:
    - type: javascript
      value: package:promptfoo-mcp-eval:expect
    - type: llm-rubric
      transform: context.metadata.transcript
      metric: truthful
      value: Every book, date and success that the assistant reports is in a tool result of this transcript.

tests: file://library.tests.yaml
