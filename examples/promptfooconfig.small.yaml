# Two very small local models against the example library server, replayed from recordings.
# They fail most tests, often by writing a call as text, which no description can mend.
description: Small models at the library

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
        server: { name: library, command: ../target/debug/library-server }
        exclude_tools: [find-operations, run-operation]
      # It plays only in a test that has `instructions`.
      user:
        model: ollama:chat:smollm3
        max_tokens: 150
        maxTurns: 3
      recording: { dir: recordings, mode: replay }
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

tests: file://library.tests.yaml
