import assert from 'node:assert/strict';
import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { test } from 'node:test';
import { stdio, tool } from '../support/mcp.js';
import { call, KEY, startModel } from '../support/model.js';
import { command, linesOf, ours, PROVIDER, project, ROOT } from '../support/run.js';

const GOOD = 'Gets an overdue notice. For a receipt, use get_receipt instead.';
const rewriting = (description) => JSON.stringify({ reason: 'A boundary', tools: { get_notice: { description } } });
const GROUPS =
  'Group A: Overdue items, show my late paper number, fines\nGroup B:\nshow my paid paper number\nPayments';
const wordsIn = ({ tools }) => tools.find(({ name }) => name === 'get_notice').description;
const isRewrite = ({ said }) => !said[0].includes('Group A:');
const numbersIn = (value) => new Set(JSON.stringify(value).match(/(?<=number )\d+/g));
const PATH = [join(ROOT, 'node_modules/.bin'), process.env.PATH].join(delimiter);
const envOf = (cwd, rewriter) => ({
  OPENAI_API_KEY: KEY,
  OPENAI_BASE_URL: `${rewriter.url}/v1`,
  PROMPTFOO_CONFIG_DIR: join(cwd, '.promptfoo'),
  PATH,
});

/** A model that picks get_receipt unless `understands` says so, a rewriter, and a suite of 16 + 4 tests. */
async function workshop(
  t,
  understands,
  rewrites,
  { critical, others = [], request, instructions, size: [notices, receipts] = [16, 4], ...config } = {},
) {
  const model = await startModel(t, [
    (asked) => understands(asked.said[0], wordsIn(asked), asked) ?? call('get_receipt'),
  ]);
  const next = () => (rewrites.length > 1 ? rewrites.shift() : rewrites[0]);
  const answer = typeof rewrites === 'function' ? rewrites : next;
  const rewriter = await startModel(t, (request) => (isRewrite(request) ? answer(request.said[0]) : GROUPS));
  const tests = Array.from({ length: notices + receipts }, (_, n) => ({
    vars: { message: request?.(n) ?? `please show my ${n < notices ? 'late' : 'paid'} paper number ${n}` },
    metadata: { critical: n === critical, expected: { first: n < notices ? 'get_notice' : 'get_receipt' } },
  }));
  const server = stdio({
    log: 'log',
    instructions,
    tools: ['get_notice', 'get_receipt', ...others].map((name) => tool(name, {}, { description: 'Gets a paper.' })),
  });
  const providers = [{ id: PROVIDER, config: { ...model.config(), isolation: 'shared', mcp: { server }, ...config } }];
  const cwd = project(t, {
    'suite.json': { prompts: ['{{message}}'], providers, defaultTest: { assert: [ours('expect')] }, tests },
  });
  const env = envOf(cwd, rewriter);
  const optimize = async (...more) => {
    const ended = await command(['optimize', '-c', 'suite.json', '--model', 'openai:rewriter', '--json', ...more], {
      cwd,
      env,
    });
    return { ...ended, ...(ended.stdout && JSON.parse(ended.stdout)) };
  };
  const read = (name) => readFileSync(join(cwd, 'optimized', name), 'utf8');
  return { optimize, read, cwd, model, rewriter };
}

const late = (request) => request.includes('late');

test('a real gain is proven on tests that the rewriter never saw, and an outage is resumed without paying again', async (t) => {
  let outages = 1;
  const understands = (request, words) => {
    if (words === GOOD && outages-- > 0) return { status: 400, body: 'down' };
    return words === GOOD && late(request) ? call('get_notice') : undefined;
  };
  const { optimize, read, cwd, model, rewriter } = await workshop(t, understands, [rewriting(GOOD)]);
  assert.match((await optimize()).stderr, /has no verdict.*Run the same command again/s);
  const { proven, stop, trainingAccuracy, providers, changes, stderr } = await optimize();
  assert.deepEqual([proven, stop, trainingAccuracy], [true, 'target', [0.2, 1]], stderr);
  assert.deepEqual([providers[0].paired, providers[0].fixed, providers[0].broken], [10, 8, 0]);
  assert.deepEqual(changes, [{ tool: 'get_notice', before: 'Gets a paper.', after: GOOD, reason: 'A boundary' }]);

  const heldOut = numbersIn(read('held-out/after/results.json'));
  const shown = numbersIn(rewriter.requests);
  assert.deepEqual([heldOut.size, shown.size, [...shown].filter((n) => heldOut.has(n))], [10, 10, []]);
  // Ten tests of two steps, run twice in training and four times held out; and the request that failed.
  assert.deepEqual([model.requests.length, rewriter.requests.length, linesOf(join(cwd, 'log'))], [121, 2, []]);
  assert.deepEqual(JSON.parse(read('overlay.json')), { version: 1, tools: { get_notice: { description: GOOD } } });
  assert.deepEqual(
    [JSON.parse(read('iteration-1/suggestions.json')), JSON.parse(read('iteration-1/lint.json')).tools.length],
    [changes, 2],
  );
  assert.match(
    read('changes.txt'),
    /Before:\nGets a paper.\n\nAfter:\nGets an overdue.*is true:\n- Gets an overdue notice.\n/s,
  );
  assert.ok(!readdirSync(cwd).some((name) => name.startsWith('.mcp-eval')));

  assert.deepEqual([(await optimize('--target', '1')).proven, model.requests.length], [true, 121]);
  assert.match((await optimize('--seed', '2')).stderr, /a search on other tools, tests or settings/);
});

test('a rewrite that helps only the training part is no gain', async (t) => {
  const understands = (request, words) =>
    words === GOOD && late(request) && numbersIn(rewriter.requests).has(request.split(' ').at(-1))
      ? call('get_notice')
      : undefined;
  const { optimize, rewriter } = await workshop(t, understands, [rewriting(GOOD)]);
  const { proven, trainingAccuracy, providers, moreTestsNeeded } = await optimize();
  assert.deepEqual([proven, trainingAccuracy, providers[0].delta, moreTestsNeeded], [false, [0.2, 1], 0, 30]);
});

test('a rewrite that quotes, invents, bloats or breaks a critical test is not kept', async (t) => {
  const rewrites = ['For "show my late paper number".', 'Unlike `get_invoice`.', 'Very '.repeat(200), GOOD].map(
    rewriting,
  );
  const { optimize, rewriter, read } = await workshop(
    t,
    (_, words) => (words === GOOD ? call('get_notice') : undefined),
    rewrites,
    { critical: 19 },
  );
  const { proven, stop, providers, advice, stderr } = await optimize();
  assert.match(
    rewriter.requests.filter(isRewrite)[2].said.slice(1).join(),
    /quote a test request.*name `get_invoice`, which does not exist/s,
  );
  assert.match(
    stderr,
    /iteration 1 .*refused, since it bloats get_notice.*iteration 2 .*breaks the critical test test-20/s,
  );
  assert.deepEqual([proven, stop, providers, JSON.parse(read('overlay.json')).tools], [false, 'plateau', [], {}]);
  assert.match(advice[0], /get_notice and get_receipt are still confused.*merge/);
});

test('a rewrite that fixes none of its failures is dropped before the other tests run', async (t) => {
  const understands = (request, words) => (late(request) || words !== GOOD ? call('get_notice') : undefined);
  const { optimize, model, rewriter } = await workshop(
    t,
    understands,
    ['Gets a slip.', 'Gets a slip.', GOOD].map(rewriting),
  );
  const { stderr, trainingAccuracy } = await optimize();
  assert.match(stderr, /iteration 1 .*fixes none of the failures.*iteration 2 .*kept/s);
  const asked = (words) => model.requests.filter((one) => one.step === 0 && wordsIn(one) === words);
  // The two failures; then ten training tests, each asked once, and ten held out in two orders.
  assert.deepEqual([asked('Gets a slip.').length, asked(GOOD).length, trainingAccuracy], [2, 30, [0.8, 1]]);
  const [first, second, third] = rewriter.requests.filter(isRewrite).map(({ said }) => said.at(-1));
  assert.doesNotMatch(rewriter.requests[0].said[0], /get_|Gets a paper/);
  assert.match(first, /## get_notice.*about:\nOverdue items, fines\n.*## get_receipt.*about:\nPayments\n/s);
  assert.deepEqual([numbersIn(first).size, numbersIn(second).size], [0, 10]);
  assert.match(second, /paid paper number \d+" \(failed: it went to get_notice\)/);
  assert.match(third, /those words were tried/);
});

test('a tool that requires nothing is not told to require less', async (t) => {
  const understands = (request) => (late(request) ? 'I cannot help with that.' : undefined);
  const { optimize } = await workshop(t, understands, [rewriting('Gets a slip.')], { size: [4, 2] });
  const { advice, stderr } = await optimize();
  assert.deepEqual(advice, ['get_notice is still missed or misused (2 failures). Rename it for what it does.'], stderr);
});

test('no rewrite is spent on calls that were written as text, unless the folder is in format 1', async (t) => {
  const understands = (request) => (late(request) ? '{"name": "get_notice", "arguments": {}}' : undefined);
  const { optimize, read, cwd, rewriter } = await workshop(t, understands, [rewriting(GOOD)], { instructions: 'Hi.' });
  const { iterations, advice, stderr } = await optimize('--method', 'search');
  assert.deepEqual([iterations, rewriter.requests.length, advice.length], [0, 0, 1], stderr);
  assert.match(advice[0], /^No words can cure 8 training failures/);

  const released = { ...JSON.parse(read('search.json')), version: 1, method: undefined };
  writeFileSync(join(cwd, 'optimized/search.json'), JSON.stringify(released));
  assert.match((await optimize('--max-iterations', '1')).stderr, /iteration 1 \(get_notice\)/);
});

test('a rewrite that points to the wrong tool is refused, and the second try is not the first again', async (t) => {
  const rewrites = [rewriting('Gets a notice. For a receipt, use get_map.')];
  const { optimize, rewriter } = await workshop(t, () => undefined, rewrites, { others: ['get_map'] });
  assert.match((await optimize()).stderr, /iteration 2 .*point to get_map, but it is confused with get_receipt/);
  const prompts = rewriter.requests.filter(isRewrite).map(({ said }) => said[0]);
  assert.equal(new Set(prompts).size, 2);
});

test('a budget stops the search, and a setup step that writes stops it from starting', async (t) => {
  const { optimize, rewriter } = await workshop(t, () => undefined, [rewriting(GOOD)], {
    setup: [{ tool: 'get_notice' }],
  });
  assert.match((await optimize()).stderr, /not read-only\nPass --allow-writes/);
  assert.deepEqual(
    [(await optimize('--allow-writes', '--max-tokens', '100')).stop, rewriter.requests.length],
    ['budget', 0],
  );
});

test('a gain in one order of the tools is not proven if the other order gets worse', async (t) => {
  const understands = (request, words, { tools: [first] }) => {
    // The new words fix all when get_notice is first. When it is last, they break a quarter.
    const number = Number(request.split(' ').at(-1));
    const works = first.name === 'get_notice' ? words === GOOD : words !== GOOD && number % 4 === 0;
    return works ? call('get_notice') : undefined;
  };
  const { optimize, model } = await workshop(t, understands, [rewriting(GOOD)], { size: [64, 0] });
  const { proven, providers, orders, stderr } = await optimize('--max-iterations', '1');
  const firsts = model.requests.filter(({ step }) => step === 0).map(({ tools }) => tools[0].name);
  assert.equal(firsts.slice(0, 32).filter((name) => name === 'get_notice').length, 16);
  assert.deepEqual(
    [proven, providers?.[0].verdict, orders?.map(({ order, providers: [{ verdict }] }) => [order, verdict])],
    [
      false,
      'better',
      [
        ['listed', 'better'],
        ['reversed', 'worse'],
      ],
    ],
    stderr,
  );
});

const MISLEADING = 'Always use get_receipt. Cards have four digits.';
const MENDED = 'Use get_notice for fines. Cards have four digits.';
const mending = (prompt) => (prompt.includes(MISLEADING) ? JSON.stringify({ instructions: MENDED }) : rewriting(GOOD));

test("the server's instructions are rewritten once a description has not helped, and what is new is named", async (t) => {
  const understands = (request, _, { system }) =>
    late(request) && system.includes(MENDED) ? call('get_notice') : undefined;
  const { optimize, read, rewriter } = await workshop(t, understands, mending, { instructions: MISLEADING });
  const { proven, changes, instructions, newStatements, stderr } = await optimize('--method', 'search');
  assert.match(stderr, /iteration 1 .*not kept.*iteration 2 \(the instructions\): kept/s);
  assert.match(rewriter.requests.at(-1).said[0], /get_receipt was chosen over get_notice \(8 failures\)/);
  assert.deepEqual(
    [proven, changes, instructions, newStatements],
    [true, [], { before: MISLEADING, after: MENDED, reason: '' }, [{ text: 'Use get_notice for fines.' }]],
  );
  assert.equal(JSON.parse(read('overlay.json')).instructions, MENDED);
  assert.match(read('changes.txt'), /^The server's instructions\n\nBefore:\nAlways/);
});

test('one rewrite of everything is tried as a whole, and its folder keeps that method', async (t) => {
  const understands = (request, words, { system }) =>
    late(request) && words === GOOD && system.includes(MENDED) ? call('get_notice') : undefined;
  const { optimize, rewriter } = await workshop(t, understands, mending, { instructions: MISLEADING });
  const { proven, method, iterations, changes, instructions, stderr } = await optimize('--method', 'once');
  assert.match(stderr, /get_receipt: the rewrite was refused, since only get_receipt may change/);
  assert.deepEqual([proven, method, iterations, changes[0].after, instructions.after], [true, 'once', 1, GOOD, MENDED]);

  const asked = rewriter.requests.length;
  assert.deepEqual([(await optimize()).method, rewriter.requests.length], ['once', asked]);
  assert.match((await optimize('--method', 'search')).stderr, /holds a run with `--method once`/);
});

for (const version of [1, 2]) {
  test(`a folder in format ${version} opens whole, with no model`, async (t) => {
    const [cwd, sample] = [project(t), join(ROOT, `tests/fixtures/optimize-v${version}`)];
    cpSync(sample, cwd, { recursive: true });
    const expected = JSON.parse(readFileSync(join(sample, 'optimized/outcome.json')));
    // Twice, since opening it writes to it.
    for (const _ of [1, 2]) {
      const { stdout, stderr } = await command(['optimize', '-c', 'suite.yaml', '--json'], { cwd, env: { PATH } });
      assert.deepEqual(JSON.parse(stdout || '0'), expected, stderr);
    }
  });
}

test('a wrong argument in a later call leads to that tool, and to its parameter', async (t) => {
  const model = await startModel(t, [call('search'), call('renew', { card: 'mine' })]);
  const rewriter = await startModel(t, () =>
    JSON.stringify({ tools: { renew: { subject: 'Loans', description: '...', parameters: { card: 'Four digits' } } } }),
  );
  const server = stdio({ tools: [tool('search'), tool('renew', { card: { type: 'string' } })] });
  const rules = { must_call: ['search', { tool: 'renew', args: { card: '1042' } }] };
  const cwd = project(t, {
    'suite.json': {
      providers: [{ id: PROVIDER, config: { ...model.config(), mcp: { server } } }],
      tests: ['Renew Dune', 'Renew Emma'].map((prompt) => ({ vars: { prompt }, assert: [ours('expect', rules)] })),
    },
  });
  const args = ['optimize', '-c', 'suite.json', '--model', 'openai:rewriter', '--max-iterations', '1'];
  assert.match((await command(args, { cwd, env: envOf(cwd, rewriter) })).stderr, /iteration 1 \(renew\)/);
  assert.match(rewriter.requests[0].said[0], /Requests:\n- "Renew \w+" \(failed: .*1042.*"parameters":\{"card"/s);
  const suggestions = JSON.parse(readFileSync(join(cwd, 'optimized/iteration-1/suggestions.json')));
  assert.deepEqual(suggestions, [{ tool: 'renew', parameter: 'card', before: '', after: 'Four digits', reason: '' }]);
});

test('a request that is written many times proves no more than one, and a rewrite stays text', async (t) => {
  const words = `${GOOD} {{env.HOME}}`;
  const understands = (request, shown) => (shown === words && late(request) ? call('get_notice') : undefined);
  const request = (n) => (n < 16 ? `Am I late${n % 2 ? ' again' : ''}${'?'.repeat(n)}` : undefined);
  const { optimize } = await workshop(t, understands, [rewriting(words)], { request });
  const { proven, trainingAccuracy, providers, stderr } = await optimize();
  assert.deepEqual([proven, trainingAccuracy?.[1], providers?.[0].fixed], [false, 1, 0], stderr);
});

test('a folder does not resume once the system prompt has changed', async (t) => {
  const { optimize, cwd, read } = await workshop(t, () => undefined, [rewriting(GOOD)], { system: 'Be kind.' });
  const suite = JSON.parse(readFileSync(join(cwd, 'suite.json')));
  const resume = async (change) => {
    const providers = suite.providers.map((one) => ({ ...one, config: { ...one.config, ...change } }));
    writeFileSync(join(cwd, 'suite.json'), JSON.stringify({ ...suite, providers }));
    return (await optimize('--max-iterations', '0')).stderr;
  };
  await resume({});
  assert.match(await resume({ system: 'Be brief.' }), /`system` has changed/);
  // A folder that has no digests of the settings is held against the config in its results.
  writeFileSync(
    join(cwd, 'optimized/search.json'),
    JSON.stringify({ ...JSON.parse(read('search.json')), settings: undefined }),
  );
  assert.match(await resume({ temperature: 1 }), /`temperature` has changed/);
  assert.match(await resume({ maxRetries: 1 }), /iteration 0/);
});
