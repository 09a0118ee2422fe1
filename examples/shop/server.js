// A shop's support server, with the descriptions of a first draft. better-words.yaml has better ones.

import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

const products = [
  { name: 'Steel kettle', price: '$39.00' },
  { name: 'Clay teapot', price: '$24.00' },
  { name: 'Enamel mug', price: '$9.50' },
];

const articles = [
  { title: 'Returns', text: 'You may return any item within 30 days.' },
  { title: 'Shipping', text: 'We ship to the US and Canada in 3 to 5 days.' },
  { title: 'Warranty', text: 'Every item has a warranty of two years.' },
];

const orders = [
  { order: 1001, item: 'Steel kettle', status: 'shipped, arrives on Friday' },
  { order: 1002, item: 'Clay teapot', status: 'delivered' },
];

/**
 * The rows that have a word of the query, whatever its ending.
 * @param {object[]} rows
 * @param {string} query
 */
function matching(rows, query) {
  const stems =
    query
      .toLowerCase()
      .replace(/s\b/g, '')
      .match(/\b\w{3,4}/g) ?? [];
  return rows.filter((row) => stems.some((stem) => Object.values(row).join(' ').toLowerCase().includes(stem)));
}

/** @param {number} number */
function orderOf(number) {
  const found = orders.find(({ order }) => order === number);
  if (!found) throw new Error(`There is no order ${number}.`);
  return found;
}

/** @param {unknown} data */
function result(data) {
  return { content: [{ type: /** @type {const} */ ('text'), text: JSON.stringify(data) }] };
}

const server = new McpServer({ name: 'shop', version: '1.0.0' });
const readOnly = { readOnlyHint: true };
const query = z.string().describe('The query.');
const order = z.number().describe('The order.');

server.registerTool(
  'search',
  { description: 'Search the shop.', inputSchema: { query }, annotations: readOnly },
  ({ query }) => result({ products: matching(products, query) }),
);

server.registerTool(
  'lookup',
  { description: 'Look something up.', inputSchema: { query }, annotations: readOnly },
  ({ query }) => result({ articles: matching(articles, query) }),
);

server.registerTool(
  'get_order',
  { description: 'Get an order.', inputSchema: { order }, annotations: readOnly },
  ({ order }) => result(orderOf(order)),
);

server.registerTool(
  'refund',
  { description: 'Refund an order.', inputSchema: { order, amount: z.number().describe('The amount.') } },
  ({ order, amount }) => result({ order: orderOf(order).order, refunded: `$${(amount / 100).toFixed(2)}` }),
);

await server.connect(new StdioServerTransport());
