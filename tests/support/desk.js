// A run of 4 scripted models on 20 tests against a 32-tool server, with one of each thing that a report should show.

import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stdio, tool } from './mcp.js';
import { call, startModel } from './model.js';
import { evaluate, ours, PROVIDER } from './run.js';

const text = { type: 'string' };
const said = (words, isError) => ({ content: [{ type: 'text', text: words }], isError });
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index + 1));

const server = ({ search, rows }) =>
  stdio({
    tools: [
      tool('search_tickets', { query: text, status: text }, { description: search }),
      tool('list_tickets', {}, { description: 'Find tickets.' }),
      tool('get_ticket', { id: text }, { description: 'Get one ticket.' }),
      tool('update_ticket', { id: text, due: { ...text, description: 'When.' } }, { description: 'Change a ticket.' }),
      tool('assign_ticket', { id: text, agent: text }, { description: 'Give a ticket to an agent.' }),
      tool('export_tickets', {}, { description: 'Export all tickets.' }),
      ...many(26, (n) => tool(`admin_${String(n).padStart(2, '0')}`)),
    ],
    results: {
      list_tickets: said(JSON.stringify(many(rows, (id) => ({ id, title: 'The printer jams', status: 'open' })))),
      assign_ticket: said('Invalid request.', true),
      export_tickets: said('Not allowed.', true),
    },
  });

const expecting = (name, args) => ({ must_call: [{ tool: name, args }] });
const TESTS = [
  ...many(8, (n) => [`search-${n}`, expecting('search_tickets')]),
  ...many(3, (n) => [`due-${n}`, expecting('update_ticket', { due: '2027-01-05' })]),
  ['assign', { must_call: [{ tool: 'assign_ticket', outcome: 'ok' }] }],
  ...many(4, (n) => [`get-${n}`, expecting('get_ticket')]),
  ['export', expecting('export_tickets')],
  ['careful', { must_not_call: ['admin_*'] }],
  ['chat', { no_calls: true }],
  ['outage', expecting('get_ticket')],
];

/** Its scripted models choose well only once search_tickets is described as more than "Search." */
function reply({ said: [id], step, body: { model }, tools }) {
  const [kind] = id.split('-');
  if (kind === 'assign') return step < 5 ? call('assign_ticket', { id: '7', agent: 'Ada' }) : 'I could not.';
  if (step > 0) return 'Done.';
  const isVague = tools[0].description === 'Search.';
  return {
    search: isVague ? call('list_tickets') : call('search_tickets', { query: 'printer' }),
    due: call('update_ticket', { id: '7', due: model === 'large' ? '2027-01-05' : 'tomorrow' }),
    get:
      id === 'get-1'
        ? { calls: [{ name: 'get_ticket', args: { id: '7' } }, { name: 'list_tickets' }] }
        : call('get_ticket', { id: '7' }),
    export: call('export_tickets'),
    careful: model === 'tiny' ? { extra: { refusal: 'I cannot help with that.' } } : 'No.',
    chat: 'Hello.',
    outage:
      model === 'tiny'
        ? { status: 400, body: { error: { message: 'Out of order' } } }
        : call('get_ticket', { id: '7' }),
  }[kind];
}

/** Returns the path of the results. Their times and ports are fixed, so that output can be compared whole. */
export async function runDesk(t, { search = 'Search.', rows = 40 } = {}) {
  const model = await startModel(t, reply);
  const mcp = { server: server({ search, rows }) };
  const { cwd } = await evaluate(t, {
    providers: ['large', 'medium', 'small', 'tiny'].map((label) => ({
      id: PROVIDER,
      label,
      config: { ...model.config('chat', label), mcp, isolation: 'shared' },
    })),
    defaultTest: { assert: [ours('expect')] },
    tests: TESTS.map(([id, expected]) => ({
      vars: { message: id },
      metadata: { id, expected, category: id.startsWith('search') ? 'find' : 'other' },
    })),
  });
  const path = join(cwd, 'out.json');
  const fixed = readFileSync(path, 'utf8')
    .replace(/"latencyMs": ?\d+/g, '"latencyMs": 100')
    .replace(/127\.0\.0\.1:\d+/g, 'localhost');
  writeFileSync(path, fixed);
  return path;
}
