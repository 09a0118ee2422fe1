# The demo: one model and one server, first in the server's own words and then in better ones.
# `npm run demo` replays recordings of the model. MCP_EVAL_RECORDING=off asks it live, through Ollama.
description: A shop's first words, and better ones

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
        server: { name: shop, command: node, args: [examples/shop/server.js] }
      # It plays only in a test that has `instructions`.
      user: { temperature: 0, max_tokens: 150, maxTurns: 4 }
      recording: { dir: examples/shop/recordings, mode: replay }
  - id: package:promptfoo-mcp-eval:Provider
    label: better words
    config:
      <<: *provider
      overlay: file://examples/shop/better-words.yaml

defaultTest:
  assert:
    # Checks each test's `metadata.expected`.
    - type: javascript
      value: package:promptfoo-mcp-eval:expect

tests: file://examples/shop/tests.yaml
