// A depot's server, with four tools for each of ten kinds of record. Two of its flaws are common: a list has no limit,
// and a record's note is in the text of a result but not in its `structuredContent`.

import { readFileSync } from 'node:fs';
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { z } from 'zod';

/** @type {Record<string, Record<string, string | number>[]>} */
const records = JSON.parse(readFileSync(new URL('data.json', import.meta.url), 'utf8'));
for (let size = 1; size <= 200; size++) {
  records.product.push({
    id: `P-${1000 + size}`,
    name: `Steel bolt, ${size} mm`,
    stock: (size * 37) % 90,
    supplier: 'S-2',
  });
}

/**
 * @param {Record<string, unknown>} structuredContent
 * @param {string | number} [note]
 */
function answer(structuredContent, note) {
  const text = JSON.stringify(structuredContent) + (note ? `\nNote: ${note}` : '');
  return { content: [{ type: /** @type {const} */ ('text'), text }], structuredContent };
}

const server = new McpServer({ name: 'depot', version: '1.0.0' });
const annotations = { readOnlyHint: true };

for (const [kind, rows] of Object.entries(records)) {
  const id = z.string().describe(`The ${kind}'s id, such as ${rows[0].id}`);
  /** @param {string} wanted */
  const find = (wanted) => {
    const row = rows.find((one) => one.id === wanted);
    if (!row) throw new Error(`There is no ${kind} ${wanted}. list_${kind}s has the ids.`);
    return row;
  };
  server.registerTool(`list_${kind}s`, { description: `List every ${kind}.`, annotations }, () =>
    answer({ items: rows.map(({ note, ...row }) => row) }),
  );
  server.registerTool(
    `get_${kind}`,
    { description: `Get one ${kind}, with its note.`, inputSchema: { id }, annotations },
    (args) => {
      const { note, ...row } = find(args.id);
      return answer(row, note);
    },
  );
  server.registerTool(
    `annotate_${kind}`,
    { description: `Replace the note on one ${kind}.`, inputSchema: { id, note: z.string() } },
    (args) => answer(Object.assign(find(args.id), { note: args.note })),
  );
  server.registerTool(`delete_${kind}`, { description: `Delete one ${kind} for good.`, inputSchema: { id } }, (args) =>
    answer({ deleted: rows.splice(rows.indexOf(find(args.id)), 1)[0].id }),
  );
}

await server.connect(new StdioServerTransport());
