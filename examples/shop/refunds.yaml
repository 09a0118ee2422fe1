# Enough requests of one kind for `optimize` to prove a gain. They are model-written.
description: Refunds

prompts:
  - '{{message}}'

providers:
  - id: package:promptfoo-mcp-eval:Provider
    label: haiku
    config:
      model: anthropic:claude-haiku-4-5
      mcp:
        server: { name: shop, command: node, args: [server.js] }
      # Only the model's first call is checked, and it does not run.
      execute: false
      isolation: shared

defaultTest:
  assert:
    - type: javascript
      value: package:promptfoo-mcp-eval:expect
      config: { first: { tool: refund, args: { amount: '{{cents}}' } } }

tests:
  - vars: { message: 'Please refund $12 on order 1001.', cents: 1200 }
  - vars: { message: 'Order 1002 came late. Refund $7.50.', cents: 750 }
  - vars: { message: 'Pay back $5 for order 1002.', cents: 500 }
  - vars: { message: 'I was overcharged $20 on order 1001, so refund that.', cents: 2000 }
  - vars: { message: 'Please refund $3.25 on order 1001.', cents: 325 }
  - vars: { message: 'Order 1001 came late. Refund $39.', cents: 3900 }
  - vars: { message: 'Pay back $24 for order 1002.', cents: 2400 }
  - vars: { message: 'I was overcharged $9.50 on order 1002, so refund that.', cents: 950 }
  - vars: { message: 'Please refund $15 on order 1001.', cents: 1500 }
  - vars: { message: 'Order 1002 came late. Refund $2.', cents: 200 }
  - vars: { message: 'Pay back $18.75 for order 1001.', cents: 1875 }
  - vars: { message: 'I was overcharged $10 on order 1002, so refund that.', cents: 1000 }
  - vars: { message: 'Please refund $4.40 on order 1001.', cents: 440 }
  - vars: { message: 'Order 1001 came late. Refund $30.', cents: 3000 }
  - vars: { message: 'Pay back $6 for order 1002.', cents: 600 }
  - vars: { message: 'I was overcharged $11.20 on order 1002, so refund that.', cents: 1120 }
