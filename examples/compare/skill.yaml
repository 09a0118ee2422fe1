description: Does a skill help?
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
    label: with the skill
    config:
      <<: *config
      skills: [skills]

defaultTest:
  assert: [{ type: javascript, value: 'package:promptfoo-mcp-eval:expect' }]

tests: file://terms.yaml
