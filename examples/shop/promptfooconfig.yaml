# Plays the solutions of the demo's tests against the live server. It needs no model, key or recording.
description: The shop's solutions

prompts:
  - '{{message}}'

providers:
  - id: package:promptfoo-mcp-eval:Provider
    config:
      model: solution
      mcp:
        server: { name: shop, command: node, args: [server.js] }
      isolation: shared
      user: {}

defaultTest:
  assert:
    - type: javascript
      value: package:promptfoo-mcp-eval:expect

tests: file://tests.yaml
