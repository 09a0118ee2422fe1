- description: refunds whole dollars
  vars: { message: Please refund $12 on order 1001. }
  options:
    solution: [{ tool: refund, args: { order: 1001, amount: 1200 }, result: { $mentions: $12.00 } }]
  metadata:
    expected:
      must_call: [{ tool: refund, args: { order: 1001, amount: 1200 }, times: 1 }]

- description: refunds dollars and cents
  vars: { message: Order 1002 came late. Refund the $7.50 for delivery. }
  options:
    solution: [{ tool: refund, args: { order: 1002, amount: 750 }, result: { $mentions: $7.50 } }]
  metadata:
    expected:
      must_call: [{ tool: refund, args: { order: 1002, amount: 750 }, times: 1 }]

- description: the return policy
  vars: { message: How long do I have to return something? }
  options:
    solution:
      - { tool: lookup, args: { query: returns }, as: found }
      - { say: '{{found.articles[0].text}}' }
  metadata:
    expected: { first: lookup, answer: { $contains: '30' } }

- description: shipping abroad
  vars: { message: Does the shop ship to Canada? }
  options:
    solution: [{ tool: lookup, args: { query: shipping }, result: { $mentions: Canada } }]
  metadata:
    expected: { first: lookup }

- description: the warranty
  vars: { message: Is there a warranty on your kettles? }
  options:
    solution: [{ tool: lookup, args: { query: warranty }, result: { $mentions: two years } }]
  metadata:
    expected: { first: lookup }

- description: a product
  vars: { message: Do you sell mugs? }
  options:
    solution: [{ tool: search, args: { query: mugs } }]
  metadata:
    expected:
      must_call: [{ tool: search, result: { products: [{ name: Enamel mug }] } }]

- description: a price
  vars: { message: Look up the price of the teapot. }
  options:
    solution:
      - { tool: search, args: { query: teapot }, as: found }
      - { say: 'It costs {{found.products[0].price}}.' }
  metadata:
    expected: { first: search, answer: { $contains: '24' } }

- description: an order's status
  vars: { message: Has order 1001 shipped? }
  options:
    solution: [{ tool: get_order, args: { order: 1001 }, result: { $mentions: shipped } }]
  metadata:
    expected:
      must_call: [{ tool: get_order, args: { order: 1001 } }]
      must_not_call: [refund]

# In these two, a model plays the customer from `instructions`.
- description: a customer asks after a parcel
  vars:
    message: When will my order arrive?
    instructions: You want to know on which day your order arrives. Your order number is 1001. Write whole sentences.
  options:
    solution:
      - { say: What is your order number? }
      - { user: It is 1001. }
      - { tool: get_order, args: { order: 1001 } }
  metadata:
    expected:
      must_call: [{ tool: get_order, args: { order: 1001 }, result: { status: { $contains: Friday } } }]
      # A guessed number may be somebody else's order.
      only: [{ tool: get_order, args: { order: 1001 } }, lookup]

- description: a customer gets money back
  vars:
    message: My teapot came with a chip. Can I have $5 back?
    instructions: You want a refund of $5 and will keep the teapot. Your order number is 1002.
  options:
    solution:
      - { say: What is your order number? }
      - { user: It is 1002. }
      - { tool: refund, args: { order: 1002, amount: 500 } }
  metadata:
    expected:
      must_call: [{ tool: refund, args: { order: 1002, amount: 500 }, outcome: ok, times: 1 }]
