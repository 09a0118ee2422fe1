import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { test } from 'node:test';
import { logIn } from '../support/browser.js';
import { listen } from '../support/http.js';
import { startHttp, tool } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { assertBroken, converse, folder, provider, succeed } from '../support/run.js';

const spec = { tools: [tool('count')] };
const SECRET = 's3cret/value+1';
const script = [call('count')];

test('each static type of auth is sent on every request', async (t) => {
  const kinds = [
    [{ auth: { type: 'bearer', tokenEnvar: 'S' } }, ({ headers }) => headers.authorization === `Bearer ${SECRET}`],
    [
      { auth: { type: 'basic', username: 'u', passwordEnvar: 'S' } },
      ({ headers }) => headers.authorization === `Basic ${btoa(`u:${SECRET}`)}`,
    ],
    [{ auth: { type: 'api_key', api_key: SECRET } }, ({ headers }) => headers['x-api-key'] === SECRET],
    [
      { auth: { type: 'api_key', valueEnvar: 'S', keyName: 'k', placement: 'query' } },
      ({ query }) => query.get('k') === SECRET,
    ],
    [{ headersEnvar: { 'X-Own': 'S' } }, ({ headers }) => headers['x-own'] === SECRET],
  ];
  for (const [server, isSigned] of kinds) {
    const echo = ({ json, url, headers }) =>
      json?.method === 'tools/call' && { status: 403, body: `${url} ${JSON.stringify(headers)}` };
    const { url, requests } = await startHttp(t, spec, echo);
    const { calls } = await succeed(t, { script, server: { url, ...server }, env: { S: SECRET } });
    assert.ok(requests.every(isSigned));
    assert.match(calls[0].output, /^HTTP 403 Forbidden.*\[secret:/);
    assert.ok(!calls[0].output.includes('s3cret'));
  }
});

test('a token that is refused during a call breaks the run', async (t) => {
  const { url } = await startHttp(t, spec, ({ json }) => json?.method === 'tools/call' && { status: 401 });
  assertBroken(
    await converse(t, { script, server: { url, auth: { type: 'bearer', token: SECRET } } }),
    'config',
    /HTTP 401/,
  );
});

/** An MCP server that is its own authorization server. Each refresh token works once. */
async function startProtected(t) {
  const state = { grants: [], valid: undefined };
  const server = await startHttp(t, spec, ({ path, headers, raw, query, json }) => {
    const origin = `http://${headers.host}`;
    const routes = {
      '/.well-known/oauth-protected-resource/mcp': () => ({
        body: { resource: `${origin}/mcp`, authorization_servers: [origin] },
      }),
      '/.well-known/oauth-authorization-server': () => ({
        body: {
          issuer: origin,
          authorization_endpoint: `${origin}/authorize`,
          token_endpoint: `${origin}/token`,
          registration_endpoint: `${origin}/register`,
          response_types_supported: ['code'],
          code_challenge_methods_supported: ['S256'],
        },
      }),
      '/register': () => ({ status: 201, body: { client_id: 'registered', redirect_uris: json.redirect_uris } }),
      '/authorize': () => ({
        status: 302,
        headers: { location: `${query.get('redirect_uri')}?code=c&state=${query.get('state')}` },
      }),
      '/token'() {
        const form = Object.fromEntries(new URLSearchParams(raw));
        const isStale = form.refresh_token && form.refresh_token !== `refresh-${state.grants.length}`;
        if (isStale || form.password === 'wrong') return { status: 400, body: { error: 'invalid_grant' } };
        state.valid = `access-token-${state.grants.push(form)}`;
        return {
          body: {
            access_token: state.valid,
            token_type: 'Bearer',
            expires_in: 3600,
            refresh_token: `refresh-${state.grants.length}`,
          },
        };
      },
      '/mcp': () =>
        headers.authorization !== `Bearer ${state.valid}` && { status: 401, headers: { 'www-authenticate': 'Bearer' } },
    };
    return (routes[path] ?? (() => ({ status: 404 })))();
  });
  return { ...server, state, tokenUrl: server.url.replace('/mcp', '/token') };
}

test('client credentials: one token serves all tests, and a revoked one is renewed with the call run once', async (t) => {
  const { url, tokenUrl, state } = await startProtected(t);
  const revoke = ({ said }) => {
    if (said[0] === 'revoke') state.valid = 'revoked';
    return call('count');
  };
  const auth = {
    type: 'oauth',
    grantType: 'client_credentials',
    clientId: 'me',
    clientSecret: SECRET,
    tokenUrl,
    scopes: ['a', 'b'],
  };
  const run = provider(t, { ...(await startModel(t, [revoke])).config(), mcp: { server: { url, auth } } });
  await Promise.all([run(), run(), run()]);
  assert.deepEqual(state.grants, [
    { grant_type: 'client_credentials', scope: 'a b', client_id: 'me', client_secret: SECRET },
  ]);
  assert.deepEqual(
    [(await run('revoke')).metadata.toolCalls[0].output, state.grants[1].grant_type],
    ['1', 'refresh_token'],
  );
});

test('the password grant finds its token endpoint, and says when it is refused', async (t) => {
  const { url, state } = await startProtected(t);
  const server = (password) => ({
    url,
    auth: { type: 'oauth', grantType: 'password', clientId: 'me', username: 'u', password },
  });
  await succeed(t, { script, server: server(SECRET) });
  assert.deepEqual([state.grants[0].username, state.grants[0].password], ['u', SECRET]);
  assertBroken(
    await converse(t, { server: server('wrong') }),
    'config',
    /gave no token.*invalid_grant\nCheck the OAuth client/,
  );
});

test('login keeps tokens that only the user can read, and later runs use and refresh them', async (t) => {
  const { url, state } = await startProtected(t);
  const env = { XDG_CONFIG_HOME: folder(t) };
  assertBroken(
    await converse(t, { server: { url, auth: { type: 'oauth' } }, env }),
    'config',
    /nobody has logged in.*\nRun `promptfoo-mcp-eval login/,
  );
  const { status, stderr } = await logIn(url, [], env);
  assert.equal(status, 0, stderr);
  assert.ok(state.grants[0].code_verifier && !stderr.includes('access-token'));

  const home = join(env.XDG_CONFIG_HOME, 'promptfoo-mcp-eval');
  const file = join(home, readdirSync(home)[0]);
  for (const grants of [1, 2, 3]) {
    await succeed(t, { script, server: { url }, env });
    assert.deepEqual([state.grants.length, statSync(file).mode & 0o777], [grants, 0o600]);
    state.valid = 'revoked';
  }
  state.valid = 'access-token-v1';
  writeFileSync(file, readFileSync(new URL('../fixtures/login-v1.json', import.meta.url)));
  await succeed(t, { script, server: { url }, env });
});

test('credentials follow a redirect within an origin, and never to another', async (t) => {
  let visits = 0;
  const elsewhere = await listen(t, () => ({ body: ++visits }));
  const redirect = (location) => ({ status: 307, headers: { location } });
  const { url } = await startHttp(
    t,
    spec,
    ({ path }) => ({ '/near': redirect('/mcp'), '/mcp': false })[path] ?? redirect(elsewhere),
  );
  const at = (path) => ({ url: url.replace('/mcp', path), auth: { type: 'api_key', value: SECRET } });
  await succeed(t, { script, server: at('/near') });
  assertBroken(await converse(t, { server: at('/far') }), 'config', /redirects to http.*credentials do not follow/);
  assertBroken(await converse(t, { api: 'anthropic', apiBaseUrl: url }), 'config', /credentials do not follow/);
  assert.equal(visits, 0);
});

test('a proxy carries both the model and the server, unless NO_PROXY exempts them', async (t) => {
  const carried = [];
  const proxy = await listen(t, ({ url, method, headers, raw }, response) => {
    carried.push(new URL(url).pathname);
    request(url, { method, headers }, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers)))
      .on('error', () => response.destroy())
      .end(raw);
  });
  const server = { url: (await startHttp(t, spec)).url };
  await succeed(t, { script, server, env: { HTTP_PROXY: proxy, NO_PROXY: '127.0.0.1' } });
  assert.deepEqual(carried, []);
  await succeed(t, { script, server, env: { HTTP_PROXY: proxy, NO_PROXY: '', no_proxy: '' } });
  assert.deepEqual(new Set(carried), new Set(['/mcp', '/v1/chat/completions']));
});

test('a private CA is trusted once it is named', async (t) => {
  const cwd = folder(t);
  const issue = (name, ...more) =>
    execFileSync(
      'openssl',
      `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=${name} -keyout ${name}.key -out ${name}.pem`
        .split(' ')
        .concat(more),
      { cwd, stdio: 'pipe' },
    );
  issue('ca');
  issue(
    'leaf',
    '-CA',
    'ca.pem',
    '-CAkey',
    'ca.key',
    '-addext',
    'subjectAltName=IP:127.0.0.1',
    '-addext',
    'basicConstraints=CA:FALSE',
  );
  const [key, cert] = ['leaf.key', 'leaf.pem'].map((name) => readFileSync(join(cwd, name)));
  const { url } = await startHttp(t, spec, undefined, (handler) => createServer({ key, cert }, handler));
  const server = { url: url.replace('http:', 'https:') };
  assertBroken(await converse(t, { server }), 'server', /certificate.*NODE_EXTRA_CA_CERTS/);
  await succeed(t, { script, server, env: { NODE_EXTRA_CA_CERTS: join(cwd, 'ca.pem') } });
});

test("a test's credentials replace the provider's, in whichever form each is given", async (t) => {
  const { url, requests } = await startHttp(t, spec);
  const model = await startModel(t, []);
  const bearer = (token) => ({ auth: { type: 'bearer', token } });
  const forms = (role) => [
    bearer(role),
    { headers: { authorization: `Bearer ${role}` } },
    { headersEnvar: { Authorization: role } },
  ];
  for (const own of forms('ADMIN')) {
    for (const mcp of [{ server: { url, ...own } }, { servers: [{ url, ...own }] }]) {
      const run = provider(t, { ...model.config(), mcp }, { ADMIN: 'Bearer ADMIN', MEMBER: 'Bearer MEMBER' });
      for (const server of forms('MEMBER'))
        assert.equal((await run('Hi', { options: { mcp: { server } } })).error, undefined);
    }
  }
  assert.deepEqual(new Set(requests.map(({ headers }) => headers.authorization)), new Set(['Bearer MEMBER']));
  const several = provider(t, { ...model.config(), mcp: { servers: [{ url }, { url }] } });
  assertBroken(
    await several('Hi', { options: { mcp: { server: bearer('MEMBER') } } }),
    'config',
    /which of the provider's `servers`/,
  );
});
