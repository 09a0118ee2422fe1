// The demo suite replays, and promptfoo's web view shows its conversations.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { needsBrowser, startBrowser } from './support/chromium.js';
import { freePort } from './support/http.js';
import { command, evaluate, ROOT, startPromptfoo, until } from './support/run.js';

/** `SCREENSHOTS=docs/images npm test -- tests/demo.test.js` renews the README's pictures. */
const shoot = (page, name) =>
  process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, name), animations: 'disabled' });

test('the demo', async (t) => {
  const { rows, cwd } = await evaluate(t, null, { args: ['-c', join(ROOT, 'promptfooconfig.yaml')] });

  await t.test('every conversation replays, with the passes and failures of the models', () => {
    for (const { response, error } of rows)
      assert.ok(response.cached && [undefined, 'model'].includes(response.metadata.fault), error);
    assert.deepEqual([rows.length, new Set(rows.map(({ success }) => success)).size], [22, 2]);
  });

  await t.test("its report's page names the first thing to fix", needsBrowser, async (own) => {
    await command(['report', 'out.json', '--html', 'report.html'], { cwd });
    const page = await (await startBrowser(own)).newPage({ viewport: { width: 1000, height: 1420 } });
    await page.goto(pathToFileURL(join(cwd, 'report.html')).href);
    assert.equal(await page.locator('#fixes h3').first().innerText(), 'The model wrote its call as text');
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
    const cell = page.locator('td', { hasText: 'A Wizard of Earthsea' }).first();
    await cell.hover();
    await shoot(page, 'matrix.png');
    await cell.getByRole('button', { name: /view output|details/i }).click();
    await page.getByRole('tab', { name: 'Messages' }).click();
    const conversation = await page.getByRole('dialog').innerText();
    assert.match(
      conversation,
      /Tool call: search-books \{"author":"Ursula K. Le Guin"\}.*Tool result: .*The Left Hand of Darkness/s,
    );
    await page.setViewportSize({ width: 1300, height: 1000 });
    await shoot(page, 'conversation.png');
  });
});
