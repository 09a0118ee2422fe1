import assert from 'node:assert/strict';
import { test } from 'node:test';
import { library, stdio, tool, transports } from '../support/mcp.js';
import { call, startModel } from '../support/model.js';
import { assertBroken, converse, provider, succeed } from '../support/run.js';

const vars = { instructions: 'Your card is 1042.' };
const renew = call('renew-loan', { card: '1042', title: 'Dune' });

async function simulator(t, script, more) {
  const model = await startModel(t, script);
  return { user: { ...model.config('anthropic'), ...more }, heard: model.requests };
}

test('scripted turns are sent in order, and the output is the transcript', async (t) => {
  const user = { turns: ['Card {{card}}', 'Thanks'] };
  const { output, calls } = await succeed(t, {
    script: ['Card?', renew, 'Renewed.', 'Bye'],
    server: library,
    user,
    vars: { card: 1042 },
  });
  assert.match(
    output,
    /^User: Hello\nAssistant: Card\?\n\nUser: Card 1042\nTool call: renew-loan.*User: Thanks\nAssistant: Bye$/s,
  );
  assert.deepEqual([calls[0].turn, calls[0].step], [2, 1]);
});

test('the simulator sees words only, and what it says before the marker is acted on', async (t) => {
  const { user, heard } = await simulator(t, () => 'Yes, renew it. ###STOP###');
  const script = [call('list-loans', { card: '1042' }), 'Renew Dune?', renew, 'Renewed.'];
  const { calls, metadata, requests } = await succeed(t, { script, server: library, user, vars, system: 'Be kind.' });
  assert.deepEqual(
    [calls[1].outcome, metadata.stopReason, requests[3].said],
    ['ok', 'user_done', ['Hello', 'Yes, renew it.']],
  );
  assert.deepEqual(
    heard[0].history.map(({ said, text }) => `${said}: ${text}`),
    ['user: Hello! How can I help you?', 'assistant: Hello', 'user: Renew Dune?'],
  );
  assert.doesNotMatch(JSON.stringify(heard[0].body), /list-loans|2026-06|Be kind/);
  assert.ok(requests.every(({ system }) => system.startsWith('Be kind.') && !system.includes('1042')));
  assert.deepEqual([heard.length, metadata.usage.user.total, metadata.usage.model.total], [1, 15, 60]);
});

test('an empty reply ends the talk, and a user who never stops is capped', async (t) => {
  const silent = await succeed(t, { server: library, vars, user: (await simulator(t, () => '')).user });
  assert.deepEqual([silent.metadata.stopReason, silent.metadata.turns], ['user_done', 1]);
  const endless = await succeed(t, {
    server: library,
    vars,
    user: (await simulator(t, () => 'More', { maxTurns: 3 })).user,
  });
  assert.deepEqual([endless.metadata.stopReason, endless.metadata.turns], ['max_turns', 3]);
});

test('the simulator plays only in a test that has instructions', async (t) => {
  const { user, heard } = await simulator(t, () => 'Hi');
  assert.equal((await succeed(t, { server: library, user })).output, 'Done.');
  assert.equal((await succeed(t, { server: library, user: false, vars })).output, 'Done.');
  assert.equal(heard.length, 0);
});

test('with promptRole: system, the simulator opens, on the model under test', async (t) => {
  const script = ({ tools }) => (tools.length > 0 ? 'Gladly.' : 'I need a book. ###STOP###');
  const { output, requests } = await succeed(t, {
    script,
    server: library,
    user: {},
    vars,
    promptRole: 'system',
    prompt: 'You work here.',
  });
  assert.equal(output, 'User: I need a book.\nAssistant: Gladly.');
  assert.match(requests[1].system, /^You work here/);
});

test("the simulator's failures are its own", async (t) => {
  const down = await simulator(t, () => ({ status: 500, body: 'down' }), { maxRetries: 0 });
  assertBroken(await converse(t, { server: library, vars, user: down.user }), 'user', /the simulated user.*500/);
  const mute = await simulator(t, () => '###STOP###');
  assertBroken(
    await converse(t, { server: library, vars, user: mute.user, prompt: '' }),
    'user',
    /left before it said anything/,
  );
});

for (const [transport, serve] of Object.entries(transports)) {
  test(`${transport}: the simulator answers a server's question, and nobody else does`, async (t) => {
    const server = await serve(t, { tools: [tool('ask')] });
    const { user } = await simulator(t, ({ said }) =>
      said.at(-1).includes('Which card?') ? '{"card": "1042"}' : '###STOP###',
    );
    const answered = await succeed(t, { script: [call('ask')], server, user, vars });
    assert.deepEqual(JSON.parse(answered.calls[0].output), { action: 'accept', content: { card: '1042' } });
    assert.match(
      answered.output,
      /Server asks the user: Which card\?\nUser answers the server: accept \{"card":"1042"\}/,
    );
    const alone = await succeed(t, { script: [call('ask')], server });
    assert.deepEqual(
      [JSON.parse(alone.calls[0].output).action, alone.metadata.elicitations[0].action],
      ['decline', 'decline'],
    );
  });
}

test("on a shared server, each question reaches its own test's user", async (t) => {
  const model = await startModel(t, [call('ask')]);
  const { user } = await simulator(t, ({ said, system }) =>
    said.at(-1).includes('form') ? `{"card": "${system.match(/card (\d+)/)[1]}"}` : '',
  );
  const run = provider(t, {
    ...model.config(),
    user,
    isolation: 'shared',
    mcp: { server: stdio({ tools: [tool('ask')] }) },
  });
  const cards = ['1', '2', '3', '4'];
  const responses = await Promise.all(
    cards.map((card) => run('Go', { vars: { instructions: `You have card ${card}` } })),
  );
  assert.deepEqual(
    responses.map(({ metadata }) => JSON.parse(metadata.toolCalls[0].output).content.card),
    cards,
  );
});

test("a form that the simulator cannot fill in is the simulator's fault", async (t) => {
  const { user } = await simulator(t, () => 'My card is 1042');
  assertBroken(
    await converse(t, { script: [call('ask')], server: stdio({ tools: [tool('ask')] }), user, vars }),
    'user',
    /could not fill in/,
  );
});
