import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { command, folder, project, ROOT } from '../support/run.js';

function sample(t, version) {
  const cwd = project(t);
  cpSync(join(ROOT, `tests/fixtures/optimize-v${version}`), cwd, { recursive: true });
  return cwd;
}

for (const version of [1, 2, 3]) {
  test(`a folder in format ${version} opens whole, with no model`, async (t) => {
    const cwd = sample(t, version);
    const expected = JSON.parse(readFileSync(join(cwd, 'optimized/outcome.json')));
    for (const words of [
      ['-c', 'suite.yaml'],
      ['finish', 'optimized'],
    ]) {
      const { stdout, stderr } = await command(['optimize', ...words, '--json'], { cwd });
      assert.deepEqual(JSON.parse(stdout), expected, stderr);
    }
    assert.match((await command(['optimize', 'finish', 'optimized'], { cwd })).stdout, /^(A|No) proven gain/);
    const { stdout } = await command(['report', 'optimized/held-out/after/results.json', '--json'], { cwd });
    assert.equal(JSON.parse(stdout).providers.length, expected.providers.length);
  });
}

test("an earlier release's search that did not end is left as it is, with the way on", async (t) => {
  const cwd = sample(t, 2);
  rmSync(join(cwd, 'optimized/outcome.json'));
  const files = () => readdirSync(join(cwd, 'optimized'), { recursive: true });
  const before = files();
  const { status, stderr } = await command(['optimize', 'try', 'optimized'], { cwd });
  assert.deepEqual([status, files()], [2, before]);
  assert.match(stderr, /a search of an earlier release.*\nStart in another folder/);
});

test('init puts the skill where a coding agent looks, and keeps one that was edited', async (t) => {
  const cwd = folder(t, { 'promptfooconfig.yaml': 'tests: []' });
  const init = (client) => command(['init', '--skill', client, '--json'], { cwd });
  const skill = readFileSync(join(ROOT, 'skills/promptfoo-mcp-eval/SKILL.md'), 'utf8');
  const path = join(cwd, '.claude/skills/promptfoo-mcp-eval/SKILL.md');
  for (const _ of [1, 2])
    assert.deepEqual([(await init('claude-code')).status, readFileSync(path, 'utf8')], [0, skill]);
  writeFileSync(path, 'Mine');
  assert.match(JSON.parse((await init('claude-code')).stdout).error, /exists already/);
  assert.equal(readFileSync(path, 'utf8'), 'Mine');
  assert.match(JSON.parse((await init('vi')).stdout).error, /possible values: claude-code, codex/);
});

test('each command of the skill gives its errors as JSON', async (t) => {
  const skill = readFileSync(join(ROOT, 'skills/promptfoo-mcp-eval/SKILL.md'), 'utf8');
  const lines = [...skill.matchAll(/^npx promptfoo-mcp-eval (.*)/gm)].map(([, line]) => line);
  assert.equal(lines.length, 5);
  for (const line of [...lines, 'report results.json --json']) {
    const { status, stdout } = await command(line.split(' '), { cwd: folder(t) });
    const { error } = JSON.parse(stdout);
    assert.equal(status, 2, line);
    assert.doesNotMatch(error, /Usage:/, line);
  }
});
