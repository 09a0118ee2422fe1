// The demo suite replays, and promptfoo's web view shows its conversations.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { needsBrowser, startBrowser } from '../support/chromium.js';
import { freePort } from '../support/http.js';
import { command, evaluate, ROOT, startPromptfoo, until } from '../support/run.js';

/** `SCREENSHOTS=docs/images npm test -- tests/examples/demo.test.js` renews the manual's pictures. */
const shoot = (page, name) =>
  process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, name), animations: 'disabled' });

test('the demo', async (t) => {
  const { rows, cwd } = await evaluate(t, null, { args: ['-c', join(ROOT, 'examples/shop/demo.yaml')] });

  const column = (label) => rows.filter(({ provider }) => provider.label === label);
  const passes = (label) => column(label).filter(({ success }) => success);

  await t.test('every conversation replays, with no error and no warning', () => {
    for (const { response, error } of rows)
      assert.deepEqual(
        [response.cached, response.metadata.fault, response.metadata.warnings],
        [true, undefined, []],
        error,
      );
  });

  await t.test('the same model passes more with the better words, and simulated users get what they came for', () => {
    assert.deepEqual([rows.length, passes('first words').length, passes('better words').length], [20, 5, 9]);
    assert.equal(new Set(rows.map(({ provider }) => provider.id)).size, 1);
    const simulated = passes('better words').filter(({ response }) => response.metadata.userInstructions);
    assert.deepEqual(
      simulated.map(({ response }) => response.metadata.stopReason),
      ['user_done', 'user_done'],
    );
  });

  await t.test('the report points at the words', async () => {
    const [{ blame, words }] = JSON.parse((await command(['report', 'out.json', '--json'], { cwd })).stdout).fixes;
    assert.deepEqual([blame, words], ['description', [{ tool: 'refund', parameter: 'amount', text: 'The amount.' }]]);
  });

  await t.test("its report's page names the first thing to fix", needsBrowser, async (own) => {
    await command(['report', 'out.json', '--html', 'report.html'], { cwd });
    const page = await (await startBrowser(own)).newPage({ viewport: { width: 1000, height: 1420 } });
    await page.goto(pathToFileURL(join(cwd, 'report.html')).href);
    assert.equal(await page.locator('#fixes h3').first().innerText(), 'refund got a wrong `amount`');
    await shoot(page, 'report.png');
  });

  await t.test('the web view has a conversation with its calls', needsBrowser, async () => {
    const port = await freePort();
    const { child } = startPromptfoo(cwd, ['view', '--no', '--port', `${port}`]);
    t.after(() => child.kill('SIGKILL'));
    const browser = await startBrowser(t);
    const origin = `http://127.0.0.1:${port}`;
    await until(() => fetch(`${origin}/health`).catch(() => false), 'the web view');

    const page = await browser.newPage({ viewport: { width: 1960, height: 1000 } });
    await page.route(/^https?:\/\/(?!127\.0\.0\.1|localhost)/, (route) => route.abort());
    page.setDefaultTimeout(120_000);
    await page.goto(`${origin}/eval`);
    const cell = page.locator('td', { hasText: 'The remaining amount' }).first();
    await cell.hover();
    await shoot(page, 'matrix.png');
    await cell.getByRole('button', { name: /view output|details/i }).click();
    await page.getByRole('tab', { name: 'Messages' }).click();
    const conversation = await page.getByRole('dialog').innerText();
    assert.match(conversation, /Tool call: refund \{"order":1001,"amount":12\}.*Tool result: .*\$0\.12/s);
    await page.setViewportSize({ width: 1300, height: 1000 });
    await shoot(page, 'conversation.png');
  });
});

test('the recordings of two small models, in format 1, replay with their passes and failures', async (t) => {
  const { rows } = await evaluate(t, null, { args: ['-c', join(ROOT, 'examples/promptfooconfig.small.yaml')] });
  for (const { response, error } of rows)
    assert.ok(response.cached && [undefined, 'model'].includes(response.metadata.fault), error);
  assert.deepEqual([rows.length, rows.filter(({ success }) => success).length], [22, 6]);
});
