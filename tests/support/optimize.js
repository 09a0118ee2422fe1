// A project for `optimize`: a server that a test can edit, a scripted model, and a scripted rewriter.

import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { STDIO_SERVER, startHttp, tool } from './mcp.js';
import { call, KEY, startModel } from './model.js';
import { command, ours, PROVIDER, project, ROOT } from './run.js';

export const PATH = [join(ROOT, 'node_modules/.bin'), process.env.PATH].join(delimiter);
export const GOOD = 'Gets an overdue notice. For a receipt, use get_receipt instead.';
export const late = (request) => request.includes('late');
export const wordsIn = ({ tools }) => tools.find(({ name }) => name === 'get_notice')?.description;
/** Each request has a number of its own. */
export const numbersIn = (value) => new Set(JSON.stringify(value).match(/(?<=number[ -])\d+\b/g));

/** The numbers of the requests that a search of these folders would show. */
export function foundIn(...folders) {
  const files = folders.flatMap((path) => readdirSync(path, { recursive: true, withFileTypes: true }));
  return numbersIn(
    files.filter((one) => one.isFile()).map((one) => readFileSync(join(one.parentPath, one.name), 'latin1')),
  );
}

/** A server whose code is in the project, where `edit` writes it. */
export const LOCAL = { server: { command: process.execPath, args: ['server.mjs'] } };
const codeOf = (spec, more = '') => `import { appendFileSync, readFileSync } from 'node:fs';
  const spec = ${JSON.stringify(spec)};
  ${more}
  process.argv[2] = JSON.stringify(spec);
  await import(${JSON.stringify(pathToFileURL(STDIO_SERVER))});`;

/**
 * The model picks get_receipt, unless `understands` has a reply. The suite has `size` tests of get_notice and
 * of get_receipt. To change `server` is to edit the server's code.
 */
export async function workshop(t, understands, options = {}) {
  const { rewrites = [], critical, request, rules, instructions, size = [16, 4], script, ...config } = options;
  const model = await startModel(
    t,
    script ?? [(asked) => understands(asked.said[0], wordsIn(asked), asked) ?? call('get_receipt')],
  );
  const rewriter = await startModel(t, () => JSON.stringify(rewrites.length > 1 ? rewrites.shift() : rewrites[0]));
  const tests = Array.from({ length: size[0] + size[1] }, (_, n) => ({
    vars: { message: request?.(n) ?? `please show my ${n < size[0] ? 'late' : 'paid'} paper number ${n}` },
    metadata: { critical: n === critical, expected: rules ?? { first: n < size[0] ? 'get_notice' : 'get_receipt' } },
  }));
  const listed = (name) => tool(name, {}, { description: 'Gets a paper.', annotations: { readOnlyHint: true } });
  const server = { instructions, tools: ['get_notice', 'get_receipt'].map(listed) };
  const mcp = { server: { url: (await startHttp(t, server)).url } };
  const providers = [{ id: PROVIDER, label: 'm', config: { ...model.config(), isolation: 'shared', mcp, ...config } }];
  const suite = { prompts: ['{{message}}'], providers, defaultTest: { assert: [ours('expect')] }, tests };
  const cwd = project(t, { 'suite.json': suite });
  const env = {
    OPENAI_API_KEY: KEY,
    OPENAI_BASE_URL: `${rewriter.url}/v1`,
    PROMPTFOO_CONFIG_DIR: join(cwd, '.promptfoo'),
    PATH,
  };
  const run = async (...words) => {
    // Stands for the source of the server behind the URL.
    if (!config.mcp) writeFileSync(join(cwd, 'source.ts'), JSON.stringify([server.instructions, server.tools]));
    const ended = await command(['optimize', ...words, '--json'], { cwd, env });
    return { ...ended, ...JSON.parse(ended.stdout) };
  };
  return {
    start: (...more) => run('start', '-c', 'suite.json', ...more),
    tryIt: (...more) => run('try', 'optimized', ...more),
    finish: (...more) => run('finish', 'optimized', ...more),
    optimize: (...more) => run('-c', 'suite.json', '--model', 'openai:rewriter', ...more),
    read: (name) => readFileSync(join(cwd, 'optimized', name), 'utf8'),
    write: (name, value) => writeFileSync(join(cwd, name), JSON.stringify(value)),
    edit: (spec, more) => writeFileSync(join(cwd, 'server.mjs'), codeOf(spec, more)),
    suite,
    server,
    cwd,
    env,
    model,
    rewriter,
  };
}
