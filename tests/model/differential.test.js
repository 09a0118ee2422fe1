// Sends the same request through promptfoo's own provider and through ours. Each difference must be
// known here and have a row in docs/reference/promptfoo.md, so an upgrade of promptfoo shows what moved.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { differences, startGateway } from '../support/gateway.js';
import { KNOWN, KNOWN_VERDICTS } from '../support/promptfoo-differences.js';
import { IDS, NOT_SETTINGS, SETTINGS, TESTED_ELSEWHERE, VARIABLES } from '../support/promptfoo-settings.js';
import { folder, provider, ROOT } from '../support/run.js';

const MOVING = readFileSync(join(ROOT, 'docs/reference/promptfoo.md'), 'utf8');
const PROMPT = 'Where is Dune?';
const find = { name: 'find', description: 'Finds a book', parameters: { type: 'object', properties: {} } };
const toolsFor = (id, more) =>
  id.startsWith('google') ? [{ functionDeclarations: [find] }] : [{ type: 'function', function: { ...find, ...more } }];

const ASSERTIONS = [
  { type: 'contains', value: 'shelf 4' },
  { type: 'is-refusal' },
  { type: 'guardrails' },
  { type: 'finish-reason', value: 'stop' },
  { type: 'tool-call-f1', value: ['find'] },
];
const REPLIES = {
  answer: { text: 'On shelf 4.' },
  call: { calls: [{ name: 'find', args: {} }] },
  refusal: { text: 'Blocked', refusal: true },
};

/** The keys and variables that a provider's own code names. */
function namesReadBy(instance) {
  let source = '';
  for (let type = Object.getPrototypeOf(instance); type !== Object.prototype; type = Object.getPrototypeOf(type)) {
    source += type.constructor;
  }
  const found = source.matchAll(/[cC]onfig\??\.([a-zA-Z_]\w*)|"(\w+)" in config|"([A-Z]+_[A-Z_]+)"/g);
  return new Set([...found].map((match) => match[1] ?? match[2] ?? match[3]));
}

async function withVariables(variables, work) {
  Object.assign(process.env, variables);
  try {
    return await work();
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
  }
}

test('beside promptfoo', async (t) => {
  Object.assign(process.env, { PROMPTFOO_CONFIG_DIR: folder(t), PROMPTFOO_CACHE_ENABLED: 'false', LOG_LEVEL: 'error' });
  // A release that stops reading one of our addresses would turn to the real vendor.
  const { fetch } = globalThis;
  t.mock.method(globalThis, 'fetch', (target, options) =>
    new URL(target.url ?? target).hostname === '127.0.0.1'
      ? fetch(target, options)
      : Response.json({ error: { message: `not loopback: ${target}` } }, { status: 400 }),
  );
  const { assertions, loadApiProvider } = await import('promptfoo');
  const gateway = await startGateway(t);
  const used = new Set();

  /** Both sides' requests and responses. A side that sent nothing has no request. */
  async function askBoth(id, settings = {}, variables = {}) {
    const [address, env] = IDS[id](gateway.url);
    const config = { ...address, tools: toolsFor(id), ...settings };
    const ask = async (call) => {
      gateway.last = undefined;
      const response = await call().catch((error) => ({ error: error.message }));
      return { request: gateway.last, response };
    };
    return withVariables({ ...env, ...variables }, async () => {
      const instance = await loadApiProvider(id, { options: { config } });
      const theirs = await ask(() => instance.callApi(PROMPT, { vars: {}, prompt: { raw: PROMPT, label: PROMPT } }));
      const ours = await ask(() => provider(t, { model: id, system: '', ...config }, { ...env, ...variables })(PROMPT));
      return { theirs, ours, instance };
    });
  }

  /** The differences that no entry of KNOWN covers. */
  function unknownAmong(id, sample, { theirs, ours }, usual) {
    const unknown = [];
    for (const [key, [left, right]] of Object.entries(differences(theirs.request, ours.request ?? {}))) {
      // A setting that promptfoo does not read here is ours to send, or to refuse.
      const isIgnoredByThem = usual && JSON.stringify(theirs.request) === JSON.stringify(usual.theirs.request);
      const isUsual = usual && usual.theirs.request[key] === left && usual.ours.request[key] === right;
      if (isUsual || (isIgnoredByThem && !(sample in VARIABLES))) continue;
      const line = `${id} ${sample} ${key}: ${left} | ${right}`;
      const known = KNOWN.find(([pattern]) => pattern.test(line));
      if (known) used.add(known);
      else unknown.push(line);
    }
    return unknown;
  }

  for (const id of Object.keys(IDS)) {
    await t.test(`${id}: requests`, async () => {
      gateway.reply = { text: '{"shelf": 4}' };
      const usual = await askBoth(id);
      assert.deepEqual([usual.theirs.response.error, usual.ours.response.error], [undefined, undefined]);
      const unknown = unknownAmong(id, 'default', usual);

      const names = namesReadBy(usual.instance);
      const samples = [
        ...Object.entries(SETTINGS).flatMap(([key, values]) => values.map((value) => [key, { [key]: value }, {}])),
        ...Object.entries(VARIABLES).map(([name, value]) => [name, {}, { [name]: value }]),
        ['strict', { tools: toolsFor(id, { strict: true }) }, {}],
        ['beta', { beta: ['one'], headers: { 'anthropic-beta': 'two' } }, {}],
      ];
      for (const [name, settings, variables] of samples) {
        const both = await askBoth(id, settings, variables);
        if (both.theirs.request) unknown.push(...unknownAmong(id, name, both, usual));
      }
      assert.deepEqual(unknown, []);

      const isCovered = (name) => name in SETTINGS || name in VARIABLES || TESTED_ELSEWHERE.test(name);
      const uncovered = [...names].filter((name) => !isCovered(name) && !NOT_SETTINGS.split(' ').includes(name));
      assert.deepEqual(
        uncovered.filter((name) => !MOVING.includes(`\`${name}\``)),
        [],
        'with no sample and no row',
      );
    });

    await t.test(`${id}: verdicts`, async () => {
      const unknown = [];
      for (const [name, reply] of Object.entries(REPLIES)) {
        gateway.reply = reply;
        const { theirs, ours, instance } = await askBoth(id);
        for (const assertion of ASSERTIONS) {
          const verdict = async ({ response: providerResponse }) => {
            if (providerResponse.error) return 'error';
            const run = { prompt: PROMPT, provider: instance, assertion, test: { vars: {} }, providerResponse };
            return (await assertions.runAssertion(run)).pass;
          };
          const [left, right] = [await verdict(theirs), await verdict(ours)];
          const line = `${id} ${name} ${assertion.type}: ${left} | ${right}`;
          const known = left !== right && KNOWN_VERDICTS.find(([pattern]) => pattern.test(line));
          if (known) used.add(known);
          else if (left !== right) unknown.push(line);
        }
      }
      assert.deepEqual(unknown, []);
    });
  }

  await t.test('each known difference still exists, and has its row', () => {
    const all = [...KNOWN, ...KNOWN_VERDICTS];
    assert.deepEqual(
      all.filter((known) => !used.has(known)),
      [],
    );
    assert.deepEqual(
      all.filter(([, row]) => !MOVING.includes(`| ${row} |`)),
      [],
    );
  });
});
