- name: search_docs
  description: Search the docs.
  inputSchema: { type: object, properties: { query: { type: string } }, required: [query] }
- name: search_wiki
  description: Search the wiki.
  inputSchema: { type: object, properties: { query: { type: string } }, required: [query] }
- name: create_ticket
  description: Create a ticket.
  inputSchema: { type: object, properties: { title: { type: string } }, required: [title] }
- name: create_request
  description: Create a request.
  inputSchema: { type: object, properties: { title: { type: string } }, required: [title] }
- name: get_report
  description: Get a report.
  inputSchema: { type: object, properties: { topic: { type: string } }, required: [topic] }
- name: get_stats
  description: Get stats.
  inputSchema: { type: object, properties: { topic: { type: string } }, required: [topic] }
