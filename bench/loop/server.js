// The official everything server on stdio. Usage: node server.js EXTRA_TOOLS

import './meter.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';

const everything = '@modelcontextprotocol/server-everything/dist';
const { createServer } = await import(`${everything}/server/index.js`);
const { EchoSchema } = await import(`${everything}/tools/echo.js`);

const { server } = createServer();
for (let index = 0; index < Number(process.argv[2]); index++) {
  const description = `Files a note in drawer ${index}. It does not read, move or delete the notes that are there.`;
  server.registerTool(`file-note-${index}`, { description, inputSchema: EchoSchema }, () => ({ content: [] }));
}
await server.connect(new StdioServerTransport());

// Clients end a server in different ways, and each must reach the meter.
process.stdin.on('end', () => process.exit());
process.on('SIGTERM', () => process.exit());
