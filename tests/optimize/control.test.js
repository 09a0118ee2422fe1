// A gain counts only if the server as it was, run today, does not have it too.

import assert from 'node:assert/strict';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { call } from '../support/model.js';
import { foundIn, GOOD, LOCAL, numbersIn, wordsIn, workshop } from '../support/optimize.js';

const says = (text, isError) => ({ content: [{ type: 'text', text }], isError });
const repeats = ({ results }) => results[0] ?? call('get_notice');
const OWED = { script: repeats, rules: { answer: { $mentions: '4.50' } }, size: [12, 0] };
const FROM_DATA = "spec.results = JSON.parse(readFileSync('data.json'));";

test('data that comes back is no gain, though the code has changed too', async (t) => {
  const { start, finish, write, edit, server } = await workshop(t, undefined, { ...OWED, mcp: LOCAL });
  edit(server, FROM_DATA);
  write('data.json', { get_notice: says('[]') });
  assert.equal((await start()).passRate, 0);

  write('data.json', { get_notice: says('You owe 4.50') });
  server.tools[0].description = GOOD;
  edit(server, FROM_DATA);
  const { status, proven, providers, sinceStart, stdout } = await finish();
  assert.deepEqual([status, proven, providers?.[0].fixed, sinceStart?.providers[0].fixed], [1, false, 0, 6], stdout);
});

test('a fix of an error in the code is proven with no flag, and the control pays for no reply', async (t) => {
  const { start, finish, edit, server, model, cwd } = await workshop(t, undefined, { ...OWED, mcp: LOCAL });
  edit({ ...server, results: { get_notice: says('Geht nicht', true) } });
  await start();
  edit({ ...server, results: { get_notice: says('You owe 4.50') } });
  const asked = model.requests.length;
  const { proven, sinceStart, stdout, stderr } = await finish();
  assert.deepEqual([proven, sinceStart], [true, undefined], stdout);
  assert.match(stderr, /6 held-out tests, on the server as it was/);
  // Two replies a run, in two orders.
  assert.equal(model.requests.length - asked, 6 * 2 * 2);
  assert.equal(existsSync(join(cwd, 'optimized/held-out/code')), false);
});

test('an easier check is no gain, though the server shares its code', async (t) => {
  const { start, finish, write, edit, suite, server, cwd } = await workshop(t, () => {}, { size: [0, 12], mcp: LOCAL });
  edit(server, "import './lib.cjs';");
  writeFileSync(join(cwd, 'check.cjs'), "exports.check = () => require('./lib.cjs');");
  writeFileSync(join(cwd, 'lib.cjs'), 'module.exports = false;');
  write('suite.json', { ...suite, defaultTest: { assert: [{ type: 'javascript', value: 'file://check.cjs:check' }] } });
  assert.equal((await start()).passRate, 0);
  writeFileSync(join(cwd, 'lib.cjs'), 'module.exports = true;');
  const { proven, sinceStart, stdout } = await finish();
  assert.deepEqual([proven, sinceStart?.providers[0].fixed], [false, 6], stdout);
});

test('new answers from behind a URL prove nothing until the user vouches for them', async (t) => {
  const { start, finish, read, server, model } = await workshop(t, undefined, OWED);
  server.results = { get_notice: says('Gleich wieder da', true) };
  await start();
  server.results = { get_notice: says('You owe 4.50') };
  assert.equal((await finish()).proven, false);

  const asked = model.requests.length;
  const { status, proven, noControl, providers, stdout } = await finish('--no-control');
  assert.deepEqual([status, proven, noControl, providers[0].fixed, model.requests.length], [0, true, true, 6, asked]);
  assert.deepEqual(JSON.parse(read('outcome.json')), JSON.parse(stdout));
});

test('a control that meets new errors shows nothing, and one whose code cannot start is run on the new code', async (t) => {
  const script = (asked) => asked.results[0] ?? call(wordsIn(asked) === GOOD ? 'get_notice' : 'get_receipt');
  const options = { ...OWED, script, mcp: LOCAL };
  const { start, finish, read, write, edit, server, cwd } = await workshop(t, undefined, options);
  // The mirror leaves such a folder out.
  mkdirSync(join(cwd, 'built'));
  write('built/CACHEDIR.TAG', '');
  const code = `${FROM_DATA} readFileSync('built/CACHEDIR.TAG');`;
  edit(server, code);
  const answering = (receipt) => write('data.json', { get_notice: says('You owe 4.50'), get_receipt: receipt });
  answering(says('None'));
  await start();

  server.tools[0].description = GOOD;
  edit(server, code);
  answering(says('Zu', true));
  const stopped = await finish();
  assert.deepEqual([stopped.status, stopped.fault], [2, 'server'], stopped.stdout);
  assert.match(stopped.error, /in 12 runs on the server as it was, there were errors that the start did not meet/);
  assert.deepEqual(foundIn(join(cwd, 'optimized')), numbersIn(read('evidence.md')));

  answering(says('None'));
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
