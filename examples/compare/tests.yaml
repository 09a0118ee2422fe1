# These check only the answer, so any provider can pass them, whatever tools it has.
- vars: { message: "Which city does order O-53 go to?" }
  metadata: { id: city, expected: { answer: { $mentions: 'Tromso' } } }
  options:
    solution:
      - { tool: get_order, args: { id: O-53 } }
      - { tool: get_customer, args: { id: C-3 }, result: { $contains: 'Tromso' } }
      - { say: 'Tromso.' }
- vars: { message: "What is the tracking number of order O-51?" }
  metadata: { id: tracking, expected: { answer: { $mentions: 'NF88213' } } }
  options:
    solution:
      - { tool: list_shipments, result: { $contains: 'NF88213' } }
      - { say: 'NF88213.' }
- vars: { message: "How many storm lanterns do we have?" }
  metadata: { id: stock, expected: { answer: { $mentions: '263' } } }
  options:
    solution:
      - { tool: list_products, result: { $contains: '263' } }
      - { say: '263.' }
- vars: { message: "How many days does the supplier of product P-2 take?" }
  metadata: { id: lead-time, expected: { answer: { $mentions: '45' } } }
  options:
    solution:
      - { tool: get_product, args: { id: P-2 } }
      - { tool: get_supplier, args: { id: S-2 }, result: { $contains: '45' } }
      - { say: '45 days.' }
- vars: { message: "Which customer placed the order with the most items?" }
  metadata: { id: largest, expected: { answer: { $mentions: 'Selkie' } } }
  options:
    solution:
      - { tool: list_orders }
      - { tool: get_customer, args: { id: C-2 }, result: { $contains: 'Selkie' } }
      - { say: 'Selkie Sailing.' }
- vars: { message: "Which invoice is order O-52 waiting for?" }
  metadata: { id: hold, expected: { answer: { $mentions: 'F-7730' } } }
  options:
    solution:
      - { tool: get_order, args: { id: O-52 }, result: { $contains: 'F-7730' } }
      - { say: 'F-7730.' }
- vars: { message: "Which gate should order O-53 be brought to?" }
  metadata: { id: gate, expected: { answer: { $mentions: 'Juniper' } } }
  options:
    solution:
      - { tool: get_order, args: { id: O-53 }, result: { $contains: 'Juniper' } }
      - { say: 'Gate Juniper.' }
- vars: { message: "Which extension do I dial at Selkie Sailing?" }
  metadata: { id: extension, expected: { answer: { $mentions: '4471' } } }
  options:
    solution:
      - { tool: list_customers }
      - { tool: get_customer, args: { id: C-2 }, result: { $contains: '4471' } }
      - { say: 'Extension 4471.' }
