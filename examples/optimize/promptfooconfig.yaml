# Three pairs of sibling tools whose descriptions do not tell them apart. The catalog is made up, to try `optimize` on.
description: An intranet server with vague words

prompts: ['{{message}}']

providers:
  - id: package:promptfoo-mcp-eval:Provider
    label: smollm3
    config:
      model: ollama:chat:smollm3
      max_tokens: 400
      # Only the choice is under test. With the default prompt, this model often answers in prose.
      system: Reply with one tool call, and no other text.
      tools: file://tools.yaml

evaluateOptions: { maxConcurrency: 1 }

defaultTest:
  assert:
    - type: javascript
      value: package:promptfoo-mcp-eval:expect

tests: file://tests.yaml
