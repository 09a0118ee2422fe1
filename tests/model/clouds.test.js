// Each cloud and preset beside its vendor's own SDK: both send one conversation to one mock.

import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { test } from 'node:test';
import { AnthropicBedrock, AnthropicBedrockMantle } from '@anthropic-ai/bedrock-sdk';
import { AnthropicVertex } from '@anthropic-ai/vertex-sdk';
import { getToken } from '@aws/bedrock-token-generator';
import { ClientSecretCredential } from '@azure/identity';
import { Mistral } from '@mistralai/mistralai';
import { AzureOpenAI, BedrockOpenAI, OpenAI } from 'openai';
import { differences, startGateway } from '../support/gateway.js';
import { listen } from '../support/http.js';
import { stdio, tool } from '../support/mcp.js';
import { call, KEY, startModel } from '../support/model.js';
import { assertBroken, folder, linesOf, provider } from '../support/run.js';

const parameters = { type: 'object', properties: { title: { type: 'string' } } };
const find = { name: 'find', description: 'Finds a book', parameters };
const messages = [{ role: 'user', content: 'Where is Dune?' }];
const ours = { tools: [find], system: '', promptCaching: false, omitDefaults: true };

const claude = (model, more) => ({
  model,
  max_tokens: 16_384,
  messages: [{ role: 'user', content: [{ type: 'text', text: 'Where is Dune?' }] }],
  tools: [{ name: 'find', description: 'Finds a book', input_schema: parameters }],
  ...more,
});
const chat = (model) => ({ model, messages, tools: [{ type: 'function', function: find }] });
const responses = (model, more) => ({
  model,
  input: messages,
  store: false,
  tools: [{ type: 'function', strict: false, ...find }],
  ...more,
});
const printing = (text) => [process.execPath, '-e', `console.log(${JSON.stringify(text)})`];
const authClient = { getRequestHeaders: () => new Headers({ authorization: `Bearer ${KEY}` }) };
const onVertex = { projectId: 'p', region: 'us-east5' };
/** Anthropic's newest SDKs ask for a later version of its API than promptfoo and we do. */
const version = (name, more) => ({ headers: { 'anthropic-version': name, ...more } });
const withReasoning = { include: ['reasoning.encrypted_content'] };

/** Our config and the SDK's call, given the mock's address. */
const CASES = {
  'bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0': [
    { beta: ['one'] },
    (baseURL, model) =>
      new AnthropicBedrock({ baseURL, apiKey: KEY, awsRegion: 'us-east-1' }).messages.create(
        claude(model),
        version('bedrock-2023-05-31', { 'anthropic-beta': 'one' }),
      ),
  ],
  'bedrock:messages:anthropic.claude-haiku-4-5': [
    {},
    (baseURL, model) =>
      new AnthropicBedrockMantle({ baseURL, apiKey: KEY }).messages.create(claude(model), version('2023-06-01')),
  ],
  'bedrock:openai.gpt-5.5': [
    {},
    (baseURL, model) => new BedrockOpenAI({ baseURL, apiKey: KEY }).responses.create(responses(model)),
  ],
  'bedrock:mantle:zai.glm-4.6': [
    {},
    (baseURL, model) => new BedrockOpenAI({ baseURL, apiKey: KEY }).chat.completions.create(chat(model)),
  ],
  'vertex:claude-haiku-4-5@20251001': [
    { ...onVertex, apiKey: null, apiKeyCommand: printing(KEY) },
    (url, model) =>
      new AnthropicVertex({ baseURL: `${url}/v1`, authClient, ...onVertex }).messages.create(
        claude(model),
        version('vertex-2023-10-16'),
      ),
  ],
  'vertex:chat:claude-haiku-4-5': [
    { ...onVertex, stream: true },
    (url, model) =>
      new AnthropicVertex({ baseURL: `${url}/v1`, authClient, ...onVertex }).messages
        .stream(claude(model), version('vertex-2023-10-16'))
        .finalMessage(),
  ],
  // Google, xAI and DeepSeek have their users take OpenAI's SDK for these APIs.
  'vertex:gemini-2.5-flash': [
    onVertex,
    (url, model) =>
      new OpenAI({
        baseURL: `${url}/v1/projects/p/locations/us-east5/endpoints/openapi`,
        apiKey: KEY,
      }).chat.completions.create(chat(`google/${model}`)),
  ],
  'xai:grok-4': [{}, (baseURL, model) => new OpenAI({ baseURL, apiKey: KEY }).chat.completions.create(chat(model))],
  'xai:responses:grok-4': [
    {},
    (baseURL, model) => new OpenAI({ baseURL, apiKey: KEY }).responses.create(responses(model, withReasoning)),
  ],
  'deepseek:deepseek-chat': [
    {},
    (baseURL, model) => new OpenAI({ baseURL, apiKey: KEY }).chat.completions.create(chat(model)),
  ],
  'azure:chat:d': [
    { apiKey: null, apiKeyCommand: printing(KEY) },
    (endpoint, model) =>
      new AzureOpenAI({
        endpoint,
        apiVersion: '2024-12-01-preview',
        azureADTokenProvider: async () => KEY,
      }).chat.completions.create(chat(model)),
  ],
  'azure:responses:d': [
    { apiKey: null, apiKeyCommand: printing(KEY) },
    (url, model) =>
      new OpenAI({
        baseURL: `${url}/openai/v1`,
        apiKey: KEY,
        defaultQuery: { 'api-version': 'preview' },
      }).responses.create(responses(model, withReasoning)),
  ],
};

for (const [id, [config, viaSdk]] of Object.entries(CASES)) {
  test(`${id} is sent what its SDK sends`, async (t) => {
    const gateway = await startGateway(t);
    await viaSdk(gateway.url, id.replace(/^\w+:((messages|mantle|chat|responses):)?/, ''));
    const { last, body } = gateway;
    const { error } = await provider(t, { model: id, apiBaseUrl: gateway.url, apiKey: KEY, ...ours, ...config })(
      messages,
    );
    assert.equal(error, undefined);
    assert.deepEqual(differences(last, gateway.last), {});
    assert.deepEqual(gateway.body, body);
  });
}

test('mistral is sent what its SDK sends, less the defaults that the SDK spells out', async (t) => {
  const gateway = await startGateway(t);
  await new Mistral({ serverURL: gateway.url, apiKey: KEY }).chat.complete({
    ...chat('m'),
    randomSeed: 7,
    maxTokens: 99,
    toolChoice: 'required',
  });
  const { last } = gateway;
  const config = {
    model: 'mistral:m',
    apiHost: gateway.url,
    apiKey: KEY,
    seed: 7,
    max_completion_tokens: 99,
    tool_choice: 'any',
  };
  await provider(t, { ...ours, ...config })(messages);
  assert.deepEqual(differences(last, gateway.last), { stream: ['false', undefined] });
});

test("a Bedrock key that is made from AWS credentials is the one that AWS's generator makes", async (t) => {
  const gateway = await startGateway(t);
  const credentials = { accessKeyId: 'AKIDEXAMPLE', secretAccessKey: 'made/up+secret', sessionToken: 'a/b+c==' };
  const env = {
    AWS_ACCESS_KEY_ID: credentials.accessKeyId,
    AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    AWS_SESSION_TOKEN: credentials.sessionToken,
    AWS_REGION: 'eu-west-1',
  };
  await provider(t, { model: 'bedrock:mantle:m', apiBaseUrl: gateway.url }, env)();

  const decoded = (key) => Buffer.from(key.split('bedrock-api-key-')[1], 'base64').toString();
  const sent = decoded(gateway.last['headers.authorization']);
  const signedAt = sent.replace(/.*X-Amz-Date=(\d{4})(\d\d)(\d\dT\d\d)(\d\d)(\d\dZ).*/, '$1-$2-$3:$4:$5');
  t.mock.timers.enable({ apis: ['Date'], now: new Date(signedAt) });
  assert.equal(sent, decoded(await getToken({ credentials, region: 'eu-west-1' })));
});

test("a service principal asks Entra ID for a token as Azure's SDK does", async (t) => {
  const token = { access_token: KEY, token_type: 'Bearer', expires_in: 3600 };
  let ofSdk;
  const httpClient = {
    sendRequest(request) {
      ofSdk = request;
      return { request, status: 200, headers: request.headers, bodyAsText: JSON.stringify(token) };
    },
  };
  const options = { httpClient, disableInstanceDiscovery: true };
  await new ClientSecretCredential('tenant-1', 'app-1', 'secret-4471', options).getToken(
    'https://cognitiveservices.azure.com/.default',
  );

  const asked = [];
  const authority = await listen(t, (request) => {
    asked.push(request);
    return request.raw.includes('secret-4471')
      ? { body: token }
      : { status: 401, body: { error_description: 'AADSTS7000215: Invalid client secret' } };
  });
  const model = await startModel(t, ['Yes']);
  const env = {
    AZURE_AUTHORITY_HOST: authority,
    AZURE_TENANT_ID: 'tenant-1',
    AZURE_CLIENT_ID: 'app-1',
    AZURE_CLIENT_SECRET: 'secret-4471',
  };
  const ask = provider(t, { model: 'azure:chat:d', apiBaseUrl: model.url }, env);
  assert.deepEqual([(await ask()).output, (await ask()).output, asked.length], ['Yes', 'Yes', 1]);
  assert.equal(asked[0].path, new URL(ofSdk.url).pathname);
  const fields = (form) =>
    ['grant_type', 'client_id', 'client_secret', 'scope'].map((name) => new URLSearchParams(form).get(name));
  assert.deepEqual(fields(asked[0].raw), fields(ofSdk.body));

  const wrong = provider(
    t,
    { model: 'azure:chat:d', apiBaseUrl: model.url },
    { ...env, AZURE_CLIENT_SECRET: 'secret-0000' },
  );
  assertBroken(await wrong(), 'config', /Invalid client secret/);
});

test('a command runs once for all tests, and again when its token is refused', async (t) => {
  const basePath = folder(t, {
    'token.cjs': `const fs = require('fs'); fs.appendFileSync('runs', 'x\\n'); console.log(fs.readFileSync('runs').length > 2 ? '${KEY}' : 'expired-4471');`,
  });
  const model = await startModel(t, [call('find'), `It is ${KEY}`]);
  const config = { ...model.config(), apiKey: null, basePath, mcp: { server: stdio({ tools: [tool('find')] }) } };
  const ask = provider(t, { ...config, apiKeyCommand: [process.execPath, 'token.cjs'] });
  const responses = await Promise.all([ask(), ask(), ask()]);
  assert.deepEqual(
    responses.map(({ output }) => output),
    Array(3).fill('It is [secret:token#2]'),
  );
  assert.equal(linesOf(join(basePath, 'runs')).length, 2);

  for (const [apiKeyCommand, words] of [
    [printing('never-valid-1'), /HTTP 401.*\[secret:token\]\nCheck the login of/],
    [printing('Your token is secret-1'), /gave no token, or more than a token/],
    [[process.execPath, '-e', 'console.error("Please log in"); process.exit(1)'], /failed .*Please log in/],
    [['gcloud auth print-access-token'], /No shell runs a command/],
  ]) {
    const response = await provider(t, { ...config, apiKeyCommand })();
    assertBroken(response, 'config', words);
    assert.doesNotMatch(response.error, /never-valid-1|secret-1/);
  }
});

test("with no key, each cloud's own command logs in", { skip: process.platform === 'win32' }, async (t) => {
  const keys = JSON.stringify({ Version: 1, AccessKeyId: 'AKIDEXAMPLE', SecretAccessKey: 'made-up-secret' });
  const script = (output) => `#!/bin/sh\necho "$* $GOOGLE_APPLICATION_CREDENTIALS" >> "$LOG"\necho '${output}'\n`;
  const bin = folder(t, { az: script('of-az-1'), gcloud: script('of-gcloud-1'), aws: script(keys) });
  for (const name of ['az', 'gcloud', 'aws']) chmodSync(join(bin, name), 0o755);
  const gateway = await startGateway(t);

  for (const [config, token, words] of [
    [
      { model: 'azure:chat:d' },
      /of-az-1/,
      'account get-access-token --scope https://cognitiveservices.azure.com/.default --query accessToken --output tsv ',
    ],
    [
      { model: 'vertex:gemini-2.5-flash', projectId: 'p', credentials: 'file://key.json' },
      /of-gcloud-1/,
      'auth application-default print-access-token key.json',
    ],
    [
      { model: 'bedrock:mantle:m', profile: 'work' },
      /bedrock-api-key-/,
      'configure export-credentials --format process --profile work ',
    ],
  ]) {
    const LOG = join(folder(t), 'log');
    const ask = (PATH) => provider(t, { ...config, apiBaseUrl: gateway.url }, { PATH, LOG })();
    assert.equal((await ask([bin, dirname(process.execPath)].join(delimiter))).error, undefined);
    assert.match(gateway.last['headers.authorization'], token);
    assert.deepEqual(linesOf(LOG), [words]);
    assertBroken(await ask(folder(t)), 'config', /there is no API key\n.*`(az|gcloud|aws)`/);
  }
  const env = { PATH: bin, LOG: join(bin, 'log') };
  assertBroken(
    await provider(t, { model: 'vertex:gemini-2.5-flash', apiBaseUrl: gateway.url }, env)(),
    'config',
    /needs a project/,
  );
});
