// Preloaded for promptfoo, which the tests start some three hundred times. Much of a start goes to finding
// its modules. So what an installed package imports is looked up once, and kept until the next `npm ci`.

import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { registerHooks } from 'node:module';

const PACKAGES = new URL('../../node_modules/', import.meta.url).href;
const FILE = new URL(`.resolved-${process.version}.json`, PACKAGES);
let known;
let hasGrown = false;

registerHooks({
  resolve(specifier, context, next) {
    if (!context.parentURL?.startsWith(PACKAGES)) return next(specifier, context);
    known ??= existsSync(FILE) ? JSON.parse(readFileSync(FILE, 'utf8')) : {};
    const key = [context.parentURL.slice(PACKAGES.length), specifier, ...context.conditions].join(' ');
    if (known[key]?.url.startsWith(PACKAGES)) return { ...known[key], shortCircuit: true };
    const found = next(specifier, context);
    if (found.url.startsWith(PACKAGES)) {
      known[key] = { url: found.url, format: found.format };
      hasGrown = true;
    }
    return found;
  },
});

process.on('exit', () => {
  if (!hasGrown) return;
  const draft = new URL(`${FILE}.${process.pid}`);
  writeFileSync(draft, JSON.stringify(known));
  renameSync(draft, FILE);
});
