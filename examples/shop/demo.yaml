# One model and one server, first with the server's own descriptions and then with better ones.
# It replays recordings of the model. MCP_EVAL_RECORDING=off asks it live, through Ollama.
description: A shop's first descriptions, and better ones

prompts:
  - '{{message}}'

providers:
  - id: package:promptfoo-mcp-eval:Provider
    label: first words
    config: &provider
      model: ollama:chat:granite3.3
      temperature: 0
      max_tokens: 300
      maxSteps: 5
      mcp:
        server: { name: shop, command: node, args: [server.js] }
      # The shop keeps no state, so the tests can share one process.
      isolation: shared
      # It plays only in a test that has `instructions`.
      user: { temperature: 0, max_tokens: 150, maxTurns: 4 }
      recording: { dir: recordings, mode: replay }
  - id: package:promptfoo-mcp-eval:Provider
    label: better words
    config:
      <<: *provider
      overlay: file://better-words.yaml

defaultTest:
  assert:
    # Checks each test's `metadata.expected`.
    - type: javascript
      value: package:promptfoo-mcp-eval:expect

tests: file://tests.yaml
