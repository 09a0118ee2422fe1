# The demo suite: two small local models against the example library server.
# `npm run demo` replays recordings of them. MCP_EVAL_RECORDING=off asks them live, through Ollama.
description: Library server demo

prompts:
  - '{{message}}'

providers:
  - id: package:promptfoo-mcp-eval:Provider
    label: smollm3
    config: &provider
      model: ollama:chat:smollm3
      max_tokens: 400
      maxSteps: 5
      mcp:
        server: { name: library, command: target/debug/library-server }
        exclude_tools: [find-operations, run-operation]
      # It plays only in a test that has `instructions`.
      user:
        model: ollama:chat:smollm3
        max_tokens: 150
        maxTurns: 3
      recording: { dir: examples/recordings, mode: replay }
  - id: package:promptfoo-mcp-eval:Provider
    label: smollm2
    config:
      <<: *provider
      model: ollama:chat:smollm2

defaultTest:
  assert:
    # Checks each test's `metadata.expected`.
    - type: javascript
      value: package:promptfoo-mcp-eval:expect

tests: file://examples/library.tests.yaml
