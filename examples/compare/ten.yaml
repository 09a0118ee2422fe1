description: Do ten tools beat forty?
prompts: ['{{message}}']

providers:
  - id: package:promptfoo-mcp-eval:Provider
    label: as it is
    config: &config
      model: openai:chat:frontier # To run it live, name your own, and remove the two prices.
      inputCost: 0.000003
      outputCost: 0.000015
      mcp: &mcp
        server: { name: depot, command: node, args: [server.js] }
      readOnly: true
      isolation: shared
      recording: { dir: recordings }
  - id: package:promptfoo-mcp-eval:Provider
    label: ten tools
    config:
      <<: *config
      mcp:
        <<: *mcp
        tools: [list_orders, get_order, list_customers, get_customer, list_products, get_product, list_shipments, get_shipment, list_suppliers, get_supplier]

defaultTest:
  assert: [{ type: javascript, value: 'package:promptfoo-mcp-eval:expect' }]

tests: file://tests.yaml
