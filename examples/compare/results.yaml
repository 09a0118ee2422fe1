description: Are my results too large, or the wrong shape?
prompts: ['{{message}}']

providers:
  - id: package:promptfoo-mcp-eval:Provider
    label: as it is
    config: &config
      model: openai:chat:frontier # To run it live, name your own, and remove the two prices.
      inputCost: 0.000003
      outputCost: 0.000015
      mcp:
        server: { name: depot, command: node, args: [server.js] }
      readOnly: true
      isolation: shared
      recording: { dir: recordings }
  - id: package:promptfoo-mcp-eval:Provider
    label: data only
    config:
      <<: *config
      resultView: structured

defaultTest:
  assert: [{ type: javascript, value: 'package:promptfoo-mcp-eval:expect' }]

tests: file://tests.yaml
