description: Is my server found at all?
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
    label: searched, beside others
    config:
      <<: *config
      toolSearch: true
      tools:
        - { name: search_mail, description: 'Search the mailbox, such as for orders and tracking numbers.', inputSchema: &query { type: object, properties: { query: { type: string } } } }
        - { name: search_drive, description: 'Search documents, such as stock lists and contact lists.', inputSchema: *query }

defaultTest:
  assert: [{ type: javascript, value: 'package:promptfoo-mcp-eval:expect' }]

tests: file://tests.yaml
