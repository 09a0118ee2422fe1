import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Provider } from 'promptfoo-mcp-eval';
import { freePort } from '../support/http.js';
import { library, startLibrary } from '../support/mcp.js';
import { assertBroken, converse } from '../support/run.js';

const at = (url, token) => ({ server: { url, auth: { type: 'bearer', tokenEnvar: 'TOKEN' } }, env: { TOKEN: token } });

const mistakes = {
  'a missing key': [{ apiKey: undefined }, /there is no API key\nSet OPENAI_API_KEY/],
  'a key variable that is not set': [
    { apiKey: undefined, apiKeyEnvar: 'MY_KEY' },
    /MY_KEY, which is not set\nSet MY_KEY/,
  ],
  'a wrong key': [
    { apiKey: 'sk-wrong-0123456789' },
    /HTTP 401: Incorrect API key: \[secret:apiKey\]\nCheck the API key/,
  ],
  'a misspelt key': [{ maxStep: 3 }, /^unknown key `maxStep`\nDid you mean `maxSteps`\?$/],
  'a misspelt nested key': [{ server: { ...library, arg: [] } }, /^unknown key `mcp.server.arg`\n.*args/],
  'an unset variable': [{ server: { url: '{{env.NO_SUCH_URL}}' } }, /variable NO_SUCH_URL, which is not set/],
  'no model': [{ model: undefined }, /`model` is missing/],
  'an unknown vendor': [{ model: 'antropic:x' }, /Did you mean `anthropic`\?/],
  'a program that is not there': [{ server: { command: 'node server.js' } }, /no program `node server.js`\n.*`args`/],
  'an empty prompt': [{ prompt: '' }, /nothing to answer/],
  'a call without its result': [
    { prompt: [{ role: 'assistant', tool_calls: [{ id: 'a', function: { name: 'x' } }] }] },
    /before any result/,
  ],
  'a missing tools file': [{ tools: 'file://none.json' }, /`tools`: cannot read .*none.json/],
  functionToolCallbacks: [{ functionToolCallbacks: {} }, /not supported\n.*`stubs/],
  'a tool hosted by the vendor': [{ tools: [{ type: 'mcp', server_url: 'x' }] }, /Write `mcp: \{server/],
  'filters that leave nothing': [{ server: library, mcp: { tools: ['none'] } }, /leave no tool/],
};

for (const [name, [config, pattern]] of Object.entries(mistakes)) {
  test(`${name} is one error that says what to do`, async (t) => {
    assertBroken(await converse(t, config), 'config', pattern);
  });
}

test('an unreachable server is named, and no model is called', async (t) => {
  const response = await converse(t, { server: { url: `http://127.0.0.1:${await freePort()}/mcp` } });
  assertBroken(
    response,
    'server',
    /^cannot reach the MCP server \(http:\/\/127.0.0.1:\d+\/mcp\): .*\nStart the server, or correct its `url`.$/,
  );
  assert.equal(response.requests.length, 0);
});

test('a wrong token, or none, says where the token comes from', async (t) => {
  const url = await startLibrary(t);
  assertBroken(
    await converse(t, at(url, 'not-the-token-1')),
    'config',
    /HTTP 401.*\nCheck the token or password in TOKEN/,
  );
  assertBroken(await converse(t, { server: { url } }), 'config', /HTTP 401.*\nAdd credentials/);
});

test('an unreachable model is the fault of the API', async (t) => {
  const apiBaseUrl = `http://127.0.0.1:${await freePort()}`;
  assertBroken(await converse(t, { api: 'ollama', apiBaseUrl, maxRetries: 0 }), 'api', /cannot reach.*\nStart Ollama/);
});

test('callApi never throws', async () => {
  const circular = {};
  circular.self = circular;
  assertBroken(await new Provider().callApi('Hi'), 'config', /`model` is missing/);
  assertBroken(await new Provider({ config: { model: 'x' } }).callApi('Hi', { vars: circular }), 'config', /circular/);
  assertBroken(await new Provider({ config: { model: 'x' } }).callApi(7), 'config', /prompt/);
});
