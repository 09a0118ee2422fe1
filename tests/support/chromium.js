// The machine's Chromium, for tests that look at a page.

import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const onPath = ['chromium', 'chromium-browser', 'google-chrome'].flatMap((name) =>
  process.env.PATH.split(delimiter).map((path) => join(path, name)),
);
const executablePath = onPath.find(existsSync);

/** A test's options. CI must have a browser. */
export const needsBrowser = { skip: !executablePath && !process.env.CI && 'no Chromium' };

export async function startBrowser(t) {
  const browser = await chromium.launch({ executablePath, args: ['--disable-background-networking'] });
  t.after(() => browser.close());
  return browser;
}
