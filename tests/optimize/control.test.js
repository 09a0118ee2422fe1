// A gain counts only if the same tests, run today without the change, do not have it too.

import assert from 'node:assert/strict';
import { appendFileSync, cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { call } from '../support/model.js';
import { foundIn, GOOD, LOCAL, numbersIn, wordsIn, workshop } from '../support/optimize.js';
import { folder } from '../support/run.js';

const says = (text, isError) => ({ content: [{ type: 'text', text }], isError });
const repeats = ({ results }) => results[0] ?? call('get_notice');
const obeys = (asked) => asked.results[0] ?? call(wordsIn(asked) === GOOD ? 'get_notice' : 'get_receipt');
const OWED = { script: repeats, rules: { answer: { $mentions: '4.50' } }, size: [12, 0] };

test('a server whose code is in the project', async (t) => {
  const { start, finish, write, edit, suite, server, model, cwd } = await workshop(t, undefined, {
    ...OWED,
    mcp: LOCAL,
  });
  const inProject = (name) => join(cwd, name);
  const code = (age) => `import './lenient.cjs';
    appendFileSync('starts', '${age} ');
    try { spec.results = JSON.parse(readFileSync('built/data.json')); } catch {}`;
  const check = "exports.check = (output) => require('./lenient.cjs') || output.includes('4.50');";
  writeFileSync(inProject('check.cjs'), check);
  write('suite.json', { ...suite, defaultTest: { assert: [{ type: 'javascript', value: 'file://check.cjs:check' }] } });
  const reset = () => {
    edit({ ...server, results: { get_notice: says('Geht nicht', true) } }, code('old'));
    writeFileSync(inProject('lenient.cjs'), 'module.exports = false;');
    rmSync(inProject('built'), { recursive: true, force: true });
  };
  reset();
  assert.equal((await start()).passRate, 0);
  const started = folder(t);
  cpSync(inProject('optimized'), started, { recursive: true });
  t.afterEach(() => {
    reset();
    rmSync(inProject('optimized'), { recursive: true });
    cpSync(started, inProject('optimized'), { recursive: true });
  });

  await t.test('has a fix proven, and its old code costs no reply and changes no real file', async () => {
    edit({ ...server, results: { get_notice: says('You owe 4.50') } }, code('new'));
    const asked = model.requests.length;
    const { proven, sinceStart, stdout } = await finish();
    assert.deepEqual([proven, sinceStart], [true, undefined], stdout);
    assert.match(readFileSync(inProject('starts'), 'utf8'), /^(old )+(new )+$/);
    // Two replies after the change, in two orders.
    assert.equal(model.requests.length - asked, 6 * 2 * 2);
    assert.equal(existsSync(inProject('optimized/held-out/code')), false);
  });

  await t.test('gains nothing from data that comes back where a copy cannot see it', async () => {
    // A copy leaves such a folder out.
    mkdirSync(inProject('built'));
    write('built/CACHEDIR.TAG', '');
    write('built/data.json', { get_notice: says('You owe 4.50') });
    appendFileSync(inProject('server.mjs'), '// A comment');
    assert.match((await finish()).error, /the new code does not gain in a copy of the project/);
  });

  await t.test('gains nothing from code that follows data which has changed', async () => {
    write('moved.json', { get_notice: says('You owe 4.50') });
    edit(server, code('new').replace('built/data.json', 'moved.json'));
    assert.match((await finish()).error, /does not gain without the data that changed too: moved\.json/);
    rmSync(inProject('moved.json'));
  });

  await t.test('has nothing proven once the copy of its old code is gone', async () => {
    edit({ ...server, results: { get_notice: says('You owe 4.50') } }, code('new'));
    rmSync(inProject('optimized/held-out/code'), { recursive: true });
    assert.match((await finish()).error, /the start's copy of the code, is missing/);
  });

  await t.test('gains nothing from an easier check whose code it shares', async () => {
    writeFileSync(inProject('lenient.cjs'), 'module.exports = true;');
    const { proven, sinceStart, stdout } = await finish();
    assert.deepEqual([proven, sinceStart?.providers[0].fixed], [false, 6], stdout);
  });
});

test('a tool that comes back behind a URL proves nothing, until the user vouches for it', async (t) => {
  const { start, finish, read, server, model } = await workshop(t, undefined, OWED);
  server.results = { get_notice: says('You owe 4.50') };
  const missing = server.tools.shift();
  assert.equal((await start()).passRate, 0);
  server.tools.unshift(missing);
  assert.equal((await finish()).proven, false);

  const asked = model.requests.length;
  const { status, proven, noControl, providers, stdout } = await finish('--no-control');
  assert.deepEqual([status, proven, noControl, providers[0].fixed, model.requests.length], [0, true, true, 6, asked]);
  assert.deepEqual(JSON.parse(read('outcome.json')), JSON.parse(stdout));
});

test('a control that meets a new error shows nothing, unlike one that meets the old one with another id', async (t) => {
  const { start, finish, read, write, server, cwd } = await workshop(t, undefined, { ...OWED, script: obeys });
  let requests = 0;
  const withNewId = {
    get get_receipt() {
      return says(`No receipt, request q${requests++}`, true);
    },
    get_notice: says('You owe 4.50'),
  };
  server.results = withNewId;
  await start();

  write('words.json', { tools: { get_notice: { description: GOOD } } });
  server.results = { get_notice: says('You owe 4.50'), get_receipt: says('Gleich wieder da', true) };
  const stopped = await finish('--overlay', 'words.json');
  assert.deepEqual([stopped.status, stopped.fault], [2, 'server'], stopped.stdout);
  assert.match(stopped.error, /the control shows nothing, since it met a new error: Gleich wieder da/);
  assert.deepEqual(foundIn(join(cwd, 'optimized')), numbersIn(read('evidence.md')));

  server.results.get_receipt = says('No receipt, request wvk', true);
  assert.equal((await finish('--overlay', 'words.json')).proven, true);
});

test('behind a URL, new descriptions are proven only while the server answers as it did', async (t) => {
  const { start, finish, write, suite, server, model } = await workshop(t, undefined, { ...OWED, script: obeys });
  server.results = { get_receipt: says('[] at 09:15'), get_notice: says('You owe 4.50') };
  await start();

  // The empty list may have been an outage, and the old description no longer fits the code.
  server.tools[0].description = GOOD;
  server.results.get_receipt = says('That has moved');
  const asked = model.requests.length;
  assert.match((await finish()).error, /the server no longer answers as it did at the start/);

  server.results.get_receipt = says('[] at 09:40');
  suite.providers[0].config.recording = { dir: 'recordings', volatile: ['\\d\\d:\\d\\d'] };
  write('suite.json', suite);
  assert.equal((await finish()).proven, true);
  // Two replies after the change, in two orders. None is the control's.
  assert.equal(model.requests.length - asked, 6 * 2 * 2);
});

test('the old code refutes a gain that its descriptions would not, and its steps run in its copy', async (t) => {
  const setup = [{ command: [process.execPath, '-e', "fs.appendFileSync('steps', '.')"] }];
  const { start, finish, write, edit, server, cwd } = await workshop(t, undefined, {
    ...OWED,
    script: obeys,
    setup,
    mcp: LOCAL,
  });
  const answering = (name) => `spec.results = { ${name}: JSON.parse(readFileSync('data.json')) };`;
  edit(server, answering('get_receipt'));
  write('data.json', says('[]'));
  await start('--allow-writes');

  // The old description does not fit the new code, but the old code would pass today.
  server.tools[0].description = GOOD;
  edit(server, answering('get_notice'));
  write('data.json', says('You owe 4.50'));
  write('steps', 0);
  const { status, proven, providers, sinceStart, stdout } = await finish();
  assert.deepEqual([status, proven, providers?.[0].fixed, sinceStart?.providers[0].fixed], [1, false, 0, 6], stdout);
  // One for the look at the catalog, and one for each held-out run. None is the control's.
  assert.equal(readFileSync(join(cwd, 'steps'), 'utf8'), `0${'.'.repeat(1 + 6 * 2)}`);
});

test('a description counts as an edit if a file has it whole, and not if it is made from live data', async (t) => {
  const script = (asked) => asked.results[0] ?? call(wordsIn(asked).includes('notice') ? 'get_notice' : 'get_receipt');
  const options = { script, size: [12, 0], mcp: LOCAL };
  const { start, finish, write, edit, server, cwd } = await workshop(t, undefined, options);
  const describe = (intro) =>
    edit(
      server,
      `const read = (name) => JSON.parse(readFileSync(name));
      spec.tools[0].description = read('texts.json').notice ?? '${intro} ' + read('kinds.json');`,
    );
  describe('Gets one of:');
  write('texts.json', { receipt: 'Gets a paper.' });
  write('kinds.json', []);
  await start();
  const started = folder(t);
  cpSync(join(cwd, 'optimized'), started, { recursive: true });

  describe('Gets any one of these:');
  write('kinds.json', ['an overdue notice of any kind']);
  const { proven, sinceStart, stdout } = await finish();
  assert.deepEqual([proven, sinceStart?.providers[0].fixed], [false, 6], stdout);

  rmSync(join(cwd, 'optimized'), { recursive: true });
  cpSync(started, join(cwd, 'optimized'), { recursive: true });
  describe('Gets one of:');
  write('kinds.json', []);
  write('texts.json', { receipt: 'Gets a paper.', notice: GOOD });
  assert.equal((await finish()).proven, true);
});

test("the control has a skill's earlier text", async (t) => {
  const script = ({ results }) => results[0] ?? call('load_skill', { name: 'fees' });
  const { start, finish, cwd } = await workshop(t, undefined, { ...OWED, script, skills: ['fees'] });
  const teach = (text) =>
    writeFileSync(join(cwd, 'fees/SKILL.md'), `---\nname: fees\ndescription: Fees.\n---\n${text}`);
  mkdirSync(join(cwd, 'fees'));
  teach('There is a fee.');
  assert.equal((await start()).passRate, 0);
  teach('The fee is 4.50.');
  const { proven, stdout } = await finish();
  assert.equal(proven, true, stdout);
});
