// A scripted ACP agent, on no SDK. Its argument is a spec as JSON:
//   turns     for each prompt, a list of the actions below
//   stdio     takes only stdio servers
//   lists     false: it never asks for the tools
//   forms     it can put a server's question to the user
//   log       a file that gets a line for all that it is told

import { spawn } from 'node:child_process';
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const spec = JSON.parse(process.env.AGENT_SPEC ?? process.argv[2]);
const log = (entry) => spec.log && appendFileSync(spec.log, `${JSON.stringify(entry)}\n`);
const line = (message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`;

/** One side of JSON-RPC. `methods` answers the other side. */
function peer(send, methods) {
  const waiting = new Map();
  let lastId = 0;
  return {
    ask: (method, params) =>
      new Promise((resolve) => {
        waiting.set(++lastId, resolve);
        send({ id: lastId, method, params });
      }),
    async receive({ id, method, params, ...answer }) {
      if (!method) return waiting.get(id)(answer.result ?? { error: answer.error });
      log({ method, params });
      const reply = await methods[method]?.(params);
      if (id !== undefined) send(reply?.error ? { id, ...reply } : { id, result: reply ?? {} });
    },
  };
}

async function connect(entry) {
  const headers = Object.fromEntries((entry.headers ?? []).map(({ name, value }) => [name, value]));
  async function post(message) {
    const response = await fetch(entry.url, { method: 'POST', headers, body: line(message) });
    let rest = '';
    for await (const chunk of response.body ?? []) {
      const events = (rest + Buffer.from(chunk)).split('\n\n');
      rest = events.pop();
      for (const event of events) server.receive(JSON.parse(event.split('data: ')[1]));
    }
    if (rest) server.receive(JSON.parse(rest));
  }
  const env = Object.fromEntries((entry.env ?? []).map(({ name, value }) => [name, value]));
  const child = entry.command && spawn(entry.command, entry.args, { env });
  const server = peer(child ? (message) => child.stdin.write(line(message)) : post, {
    'elicitation/create': (form) => user.ask('elicitation/create', { sessionId: 's', mode: 'form', ...form }),
  });
  if (child) createInterface({ input: child.stdout }).on('line', (text) => server.receive(JSON.parse(text)));
  const capabilities = spec.forms ? { elicitation: {} } : {};
  const clientInfo = { name: 'scripted-mcp', version: '9.9' };
  server.hello = await server.ask('initialize', { protocolVersion: '2025-06-18', capabilities, clientInfo });
  if (spec.lists !== false) server.tools = (await server.ask('tools/list')).tools;
  log({ server: entry.name, hello: server.hello, tools: server.tools });
  return Object.assign(server, { entry });
}

const update = (fields) => process.stdout.write(line({ method: 'session/update', params: { update: fields } }));
let servers = [];
let calls = 0;
let last;

function report(fields) {
  const toolCallId = `t${++calls}`;
  update({ sessionUpdate: 'tool_call', toolCallId, status: 'pending', ...fields });
  const end = (status, text) => {
    const content = [{ type: 'content', content: { type: 'text', text } }];
    update({ sessionUpdate: 'tool_call_update', toolCallId, status, content });
  };
  async function isAllowed() {
    const options = ['reject_once', 'allow_always', 'allow_once'].map((kind) => ({ kind, optionId: kind }));
    const { outcome } = await user.ask('session/request_permission', { toolCall: { toolCallId }, options });
    return outcome.optionId === 'allow_once';
  }
  return { end, isAllowed };
}

const actions = {
  say({ say }) {
    for (const text of say.replace('$last', last?.content?.[0].text).match(/.{1,5}/gs)) {
      update({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text } });
    }
  },
  /** `reports` is `false` or `'late'` for an agent that does not tell of its calls, or only afterwards. */
  async call({ call: name, args = {}, on = 0, reports = true }) {
    const given = JSON.parse(JSON.stringify(args).replace('$last', last?.content?.[0].text));
    const fields = { title: `mcp__${servers[on].entry.name}__${name}`, rawInput: given };
    const early = reports === true && report(fields);
    if (early && !(await early.isAllowed())) return early.end('failed', 'Denied');
    last = await servers[on].ask('tools/call', { name, arguments: given });
    log({ result: last });
    if (reports) (early || report(fields)).end('completed', 'ok');
  },
  together: ({ together }) => Promise.all(together.map(actions.call)),
  mcp: async ({ mcp, params }) => log({ result: await servers[0].ask(mcp, params) }),
  refuse: ({ refuse, why = 'Refused' }) => report(refuse).end('failed', why),
  async own({ own }) {
    const { end, isAllowed } = report(own);
    (await isAllowed()) ? end('completed', 'Ran') : end('failed', 'Denied');
  },
  update: (action) => update(action.update),
  child: () => log({ pids: [process.pid, spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)']).pid] }),
  async trespass() {
    const {
      url,
      headers: [{ value }],
    } = servers[0].entry;
    const tries = [{}, { authorization: 'Bearer guess' }, { authorization: value, origin: 'https://example.com' }].map(
      (headers) => fetch(url, { method: 'POST', headers, body: line({ id: 1, method: 'tools/list' }) }),
    );
    log({ statuses: (await Promise.all(tries)).map(({ status }) => status) });
  },
  /** As opencode, which sends its model the tools, less those in `drops`, with `cut` characters of their words. */
  async asksModel({ asksModel: { drops = [], cut } }) {
    const config = JSON.parse(readFileSync(process.env.OPENCODE_CONFIG, 'utf8'));
    const tools = servers[0].tools
      .filter(({ name }) => !drops.includes(name))
      .map(({ name, description, inputSchema }) => ({
        name: `${servers[0].entry.name}_${name.replace('.', '_')}`,
        description: description?.slice(0, cut),
        input_schema: JSON.parse(JSON.stringify(inputSchema, (key, value) => (key === 'maximum' ? undefined : value))),
      }));
    const body = JSON.stringify({ system: servers[0].hello.instructions?.slice(0, cut), tools });
    await fetch(`${Object.values(config.provider)[0].options.baseURL}/messages`, { method: 'POST', body });
  },
  crash() {
    console.error('panic: the agent fell over');
    process.exit(3);
  },
  hang: () => new Promise(() => {}),
  end: ({ end }) => end,
};

const user = peer((message) => process.stdout.write(line(message)), {
  initialize: () => ({
    protocolVersion: 1,
    agentInfo: { name: 'scripted', version: '1.2.3' },
    agentCapabilities: { mcpCapabilities: { http: !spec.stdio } },
  }),
  async 'session/new'({ mcpServers }) {
    log({ env: process.env, files: [process.cwd(), process.env.HOME].flatMap((path) => readdirSync(path)) });
    servers = await Promise.all(mcpServers.map(connect));
    return { sessionId: 's' };
  },
  async 'session/prompt'() {
    for (const action of spec.turns.shift() ?? [{ say: 'Done.' }]) {
      const answer = await actions[Object.keys(action)[0]](action);
      if (action.end) return { stopReason: 'end_turn', ...answer };
    }
    return { stopReason: 'end_turn' };
  },
});
console.log('A banner, which is no message');
createInterface({ input: process.stdin }).on('line', (text) => user.receive(JSON.parse(text)));
