// Stands in for Anthropic's models in the manual's examples. It goes by the shop's descriptions, as a weak
// model would, and also plays the explorer, the simulated user and the grader.

import { call, KEY, startModel } from './model.js';

const question = (id, request, tool, args, answer, wrong) => ({
  id,
  request,
  solution: [{ tool, args, has: [answer] }],
  reply: `${answer}.`,
  answer: [answer],
  wrong: { replace: answer, with: wrong },
});
const DRAFTS = [
  question('teapot-price', 'What does the teapot cost?', 'search', { query: 'teapot' }, '24.00', '39.00'),
  question('delivery-day', 'On which day does order 1001 arrive?', 'get_order', { order: 1001 }, 'Friday', 'Monday'),
  question('return-days', 'How many days do I have to return an item?', 'lookup', { query: 'returns' }, '30', '14'),
];

function assistant({ said, results, tools }) {
  const asked = results.at(-1)?.includes('SYSTEM') ? results.at(-1) : said.at(-1);
  if (results.length > 0 && asked === said.at(-1)) {
    const found = results[0].match(/\$24\.00|Friday|30 days/)?.[0];
    return found ? `${found}.` : results[0].includes('refunded') ? 'I have refunded that.' : 'I could not find out.';
  }
  const [dollars, order] = [asked.match(/\$([\d.]*\d)/)?.[1], Number(asked.match(/100\d/)?.[0])];
  const knowsCents = JSON.stringify(tools).includes('in cents');
  if (dollars) return call('refund', { order, amount: knowsCents ? Math.round(dollars * 100) : Number(dollars) });
  if (asked.startsWith('Thanks')) return 'You are welcome.';
  if (asked.includes('Look something up')) return call('lookup', { query: 'example' });
  if (asked.includes('Use order 1.')) return call('get_order', { order: 1 });
  if (/order/i.test(asked)) return order ? call('get_order', { order }) : 'What is your order number?';
  return call('search', { query: asked.match(/teapot|return/)?.[0] ?? 'kettle' });
}

function reply(request) {
  const { system, said, tools } = request;
  if (system.includes('You are writing tests')) return JSON.stringify({ tests: DRAFTS, problems: [] });
  if (system.includes('You judge'))
    return JSON.stringify({ reason: 'The user asked for $12, and the result shows $0.12.', score: 0 });
  if (tools.length === 0) return said.at(-1).includes('order number') ? 'My order is 1001.' : '###STOP###';
  return assistant(request);
}

/** Returns the environment that leads to it. */
export async function shopModel(t) {
  const { url } = await startModel(t, reply, { keep: false });
  return { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: url };
}
