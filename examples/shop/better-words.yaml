# An overlay: the model reads these words in place of those in server.js.
version: 1
tools:
  search:
    description: Find products that the shop sells, with their prices. For the shop's rules, use lookup.
  lookup:
    description: Read the shop's help articles on returns, shipping and warranty. For products, use search.
  get_order:
    description: Get the status and the delivery day of an order.
    parameters:
      order: The order number. If the user has not given it, ask for it.
  refund:
    description: Pay money back for an order.
    parameters:
      order: The order number. If the user has not given it, ask for it.
      amount: In cents, so $20 is 2000.
