// A stdio server that keeps notes in the JSON file that it is given.

import { readFileSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const file = process.argv[2];
const read = () => JSON.parse(readFileSync(file, 'utf8'));
const noteOf = (notes, id) => notes.find((note) => note.id === id) ?? fail(`There is no note ${id}.`);
function fail(message) {
  throw new Error(message);
}

const tools = {
  list_notes: [true, {}, () => read().map(({ id, title }) => ({ id, title }))],
  get_note: [true, { id: { type: 'integer' } }, ({ id }) => noteOf(read(), id)],
  dump_notes: [true, {}, () => 'note '.repeat(3000)],
  count_notes: [true, {}, () => fail('Oops')],
  set_text: [
    false,
    { id: { type: 'integer' }, text: { type: 'string' } },
    ({ id, text }) => {
      const notes = read();
      noteOf(notes, id).text = text;
      writeFileSync(file, JSON.stringify(notes));
      return 'Saved';
    },
  ],
};

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: 'notes', version: '1' },
  }),
  'tools/list': () => ({
    tools: Object.entries(tools).map(([name, [readOnlyHint, properties]]) => ({
      name,
      inputSchema: { type: 'object', properties },
      annotations: { readOnlyHint },
    })),
  }),
  'tools/call'({ name, arguments: args }) {
    try {
      return { content: [{ type: 'text', text: JSON.stringify(tools[name][2](args)) }] };
    } catch ({ message }) {
      return { content: [{ type: 'text', text: message }], isError: true };
    }
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const answer = methods[method]
    ? { result: methods[method](params) }
    : { error: { code: -32601, message: 'No such method' } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...answer }));
}
