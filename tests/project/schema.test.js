import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import Ajv from 'ajv';
import { parse } from 'yaml';
import { generatedFiles } from '../../scripts/lib/generated.js';
import { ours, PROVIDER, ROOT } from '../support/run.js';

const read = (name) => readFileSync(join(ROOT, name), 'utf8');
const validate = new Ajv({ strict: false, allErrors: true, logger: false }).compile(JSON.parse(read('schema.json')));
const complaints = (value) => (validate(value) ? '' : JSON.stringify(validate.errors));
const configured = (config) => ({ providers: ['echo', { id: PROVIDER, config }] });

test('schema.json, index.d.ts and the reference are what the Rust types give', async () => {
  for (const [name, text] of Object.entries(await generatedFiles())) {
    assert.ok(text === read(name), `${name} is out of date. Run \`npm run generate\`.`);
  }
});

test('every suite in the examples and the docs fits', () => {
  const named = (folder, ending) =>
    readdirSync(join(ROOT, folder), { recursive: true }).flatMap((name) =>
      name.endsWith(ending) ? read(join(folder, name)) : [],
    );
  const blocks = [read('README.md'), ...named('docs', '.md')].flatMap((page) =>
    [...page.matchAll(/```yaml\n(.*?)```/gs)].map((found) => found[1]),
  );
  const texts = [...named('examples', '.yaml'), ...blocks];
  assert.ok(texts.length > 15);
  for (const text of texts) assert.equal(complaints(parse(text, { merge: true })), '', text);
});

test('what is filled in later fits, and so does all that is not ours', () => {
  const config = { maxSteps: '{{n}}', overlay: 'file://o.yaml', stubs: ['file://s.yaml'], user: { turns: 'Hi' } };
  const options = { recording: { mode: 'off' }, mcp: { server: { auth: { api_key: 'k' } } }, user: false, repeat: 2 };
  assert.equal(complaints(configured(config)), '');
  const lists = { stubs: [[{ tool: 'a', result: 1 }]], setup: [{ $ref: '#/x' }], headers: { Authorization: null } };
  assert.equal(complaints([{ options: lists, provider: { id: PROVIDER, config: { maxTurns: 5 } } }]), '');
  assert.equal(complaints([{ options: { ...options, readOnly: null }, metadata: { expected: false } }]), '');
  assert.equal(complaints({ providers: [{ id: 'openai:x', config: { any: 1 } }], tests: 'file://tests.csv' }), '');
});

test('a mistake in a config or a rule is found, wherever it stands', () => {
  const set = { type: 'assert-set', assert: [ours('expect', { must_cal: ['a'] })] };
  for (const [value, expected] of [
    [configured({ temprature: 0 }), /temprature/],
    [configured({ isolation: 'shard' }), /config\/isolation/],
    [configured({ user: { max_tokens: 'many' } }), /user\/max_tokens/],
    [configured({ mcp: { servers: [{ comand: 'x' }] } }), /comand/],
    [{ defaultTest: { options: { readOnly: 'yes' } } }, /options\/readOnly/],
    [{ tests: [{ assert: [set] }] }, /must_cal"/],
    [[{ metadata: { expected: { turns: { 2: { first: { tool: 'a', arg: {} } } } } } }], /"arg"/],
  ]) {
    assert.match(complaints(value), expected);
  }
});
