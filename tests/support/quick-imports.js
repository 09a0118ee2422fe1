// Preloaded for promptfoo, which the tests start some two hundred times. For each of drizzle-orm's modules,
// Node reads that package's huge package.json to learn the format, which takes a third of a start.

import { registerHooks } from 'node:module';

registerHooks({
  resolve(specifier, context, next) {
    const isInside = specifier.startsWith('.') && /\/node_modules\/drizzle-orm\/.*\.js$/.test(context.parentURL);
    if (!isInside) return next(specifier, context);
    return { url: new URL(specifier, context.parentURL).href, format: 'module', shortCircuit: true };
  },
});
