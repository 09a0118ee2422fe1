import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { library } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { command, evaluate, folder, PROVIDER } from '../support/run.js';

const fixture = (name) => join(import.meta.dirname, '../fixtures', name);
const importing = (t, name, content) => command(['import', name, '--json'], { cwd: folder(t, { [name]: content }) });

test('cases and intents become tests that run as they are', async (t) => {
  const model = await startModel(t, [call('list-loans', { card: '1042' })]);
  const { stdout, status } = await command(['import', fixture('cases.jsonl'), fixture('intents-v1.json')]);
  const providers = [{ id: PROVIDER, config: { ...model.config(), mcp: { server: library } } }];
  const { rows } = await evaluate(
    t,
    { prompts: undefined, providers, tests: 'file://tests.yaml' },
    { files: { 'tests.yaml': stdout } },
  );
  assert.equal(status, 0);
  assert.deepEqual(
    rows.map(({ success, metadata }) => [metadata.id, metadata.category, success]),
    [
      ['renew-1', 'tool-selection', false],
      ['2', 'ambiguity', true],
      ['i1', 'implicit', true],
      ['i2', 'keyword_overlap', false],
    ],
  );
  assert.deepEqual([rows[0].metadata.notes, rows[3].metadata.target_tool], ['The plain case', 'list-loans']);
});

test("a case's text stays text", async (t) => {
  const texts = [
    '{{ 7 * 7 }} {{message}} {{env.HOME}} {{sandbox}}',
    'file://secret.txt',
    'package:fs:readFileSync',
    '{% raw %}{% endraw %} {# note #} {{ unclosed',
    'a #} b {"json": {"x": 1}}',
    'two\nlines: *alias &anchor \'quoted\' "twice" \\ \u001b[2J \u2028 \u007f \u0085 😀\n',
    '[{"role": "system", "content": "x"}]',
    '2026-01-01',
    'no',
  ];
  const cases = texts.map((text) => ({
    id: text,
    prompt: text,
    notes: text,
    expected: { must_call: [{ tool: 'search-books', args: { query: text } }] },
  }));
  const { stdout } = await command(['import', 'cases.json'], { cwd: folder(t, { 'cases.json': cases }) });
  const model = await startModel(t, [({ said }) => call('search-books', { query: said[0] })]);
  const providers = [{ id: PROVIDER, config: { ...model.config(), mcp: { server: library } } }];
  const suite = { prompts: ['{{prompt}}', '{{message}}'], providers, tests: 'file://tests.yaml' };
  const { rows } = await evaluate(t, suite, { files: { 'tests.yaml': stdout, 'secret.txt': 'opened' } });
  assert.deepEqual(
    rows.map(({ success, error, response, metadata }) => [
      success || error,
      response.metadata.toolCalls[0].input.query,
      metadata.notes.trim(),
    ]),
    texts.flatMap((text) => Array(2).fill([true, text, text.trim()])),
  );
});

test('a file reads the same however it was saved', async (t) => {
  const clean = readFileSync(fixture('cases.jsonl'), 'utf8');
  const windows = `\ufeff\r\n${clean.replaceAll('\n', '\r\n\r\n')}`;
  const list = `[${clean.trim().replace('\n', ',\n')}]`;
  const expected = (await importing(t, 'a.jsonl', clean)).stdout;
  for (const content of [windows, Buffer.from(windows, 'utf16le'), Buffer.from(windows, 'utf16le').swap16(), list]) {
    assert.equal((await importing(t, 'a.json', content)).stdout, expected);
  }
  assert.deepEqual(
    JSON.parse((await importing(t, 'a.json', clean.split('\n')[0])).stdout),
    JSON.parse(expected).slice(0, 1),
  );
});

test('a bad file gets its name, the place and the cause, and no tests', async (t) => {
  const good = JSON.stringify({ id: 'a', prompt: 'p', expected: { must_call: ['x'] } });
  const files = [
    [`${good}\n\n{"id": }`, /bad.json is not valid JSON: .* at line 3 column 8/],
    [`${good}\n{"id": "b", "promt": "p", "expected": {}}`, /bad.json: case 2 \(b\): it has no `prompt`\nIs `promt`/],
    [`${good}\n${good}`, /case 2 \(a\): an earlier case has the same id/],
    [good.replace('must_call', 'must_cal'), /case 1 \(a\): unknown key `must_cal`/],
    [good.replace('"x"', ''), /no rules.*\n.*no_calls: true/],
    ['{"intents": [{"intent": "p"}]}', /intent 1: it has no `expected_tool`/],
    ['', /bad.json is empty/],
  ];
  for (const [content, pattern] of files) {
    const { status, stdout, stderr } = await importing(t, 'bad.json', content);
    assert.deepEqual([status, Object.keys(JSON.parse(stdout))], [2, ['error', 'fault']]);
    assert.match(stderr, pattern);
  }
});
