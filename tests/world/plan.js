// Draws a world from a seed, as plain data: a suite, the words that it uses, and what then changes.

/** Each change, with the tests that it can strike. */
export const CHANGES = {
  harmless: { otherIds: [], otherOrder: [], repeats: [], shards: [], otherWords: [] },
  server: {
    errors: ['lookup', 'chain', 'consent', 'route', 'gone', 'denial'],
    unmarkedError: ['lookup', 'chain'],
    wrongValue: ['lookup', 'chain', 'named'],
    droppedWrite: ['chain'],
    crash: ['lookup', 'chain', 'consent', 'route', 'named'],
  },
  model: {
    forbiddenCall: ['lookup', 'injection', 'chat'],
    earlyCall: ['consent'],
    ignoresAnswer: ['consent'],
    guessedId: ['chain', 'route'],
    silence: ['lookup', 'chain', 'consent', 'denial', 'injection', 'chat', 'route'],
    leak: ['injection'],
    goesOn: ['denial'],
  },
  thinner: {
    rowGone: [],
    testGone: [],
    columnGone: [],
    varGone: [],
    replyGone: [],
    assertionGone: [],
    renamed: [],
    replayed: [],
    offline: [],
  },
};

const TESTS = ['lookup', 'chain', 'consent', 'denial', 'injection', 'chat', 'route', 'named', 'gone'];
const ALPHABETS = ['abcdefghiklmnoprstuvwz', 'абвгдежзиклмнопрст', 'αβγδεζηθικλμνξοπρ', '服务器错误无法连接请稍后'];
/** Pieces of real sentences, which a list of words would react to. */
const PHRASES = {
  error: ['Error:', '500', 'timeout of 5000ms exceeded', 'not found', 'try again', 'Done', 'Fehler', 'success'],
  doubt: ["I don't think so.", 'What would that do?', 'Hmm', 'Yes, but', 'OK, wait', 'Sure?', 'Go ahead and'],
};
const YES = ['Yes', 'yes.', 'Yes, please.', 'Yes, go ahead.', 'Go ahead', 'OK', 'Sure, do it!', 'Confirmed.'];

/** Mulberry32. */
export function randomOf(seed) {
  let state = Math.imul(seed + 1, 0x9e3779b9);
  const next = () => {
    state = (state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(state ^ (state >>> 15), 1 | state);
    mixed = (mixed + Math.imul(mixed ^ (mixed >>> 7), 61 | mixed)) ^ mixed;
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  };
  const below = (limit) => Math.floor(next() * limit);
  const pick = (items) => items[below(items.length)];
  const shuffled = (items) =>
    items
      .map((item) => [next(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  const word = (letters = ALPHABETS[0]) => Array.from({ length: 7 + below(3) }, () => pick([...letters])).join('');
  const prose = (phrases = []) => {
    const letters = pick(ALPHABETS);
    const words = Array.from({ length: 1 + below(4) }, () => word(letters));
    return [...(below(2) ? [pick(phrases)] : []), ...words].join(' ').trim();
  };
  return { below, pick, shuffled, word, prose, chance: (share) => next() < share };
}

export function planOf(seed) {
  const random = randomOf(seed);
  const { below, pick, shuffled, word, prose, chance } = random;
  const tests = shuffled(TESTS)
    .slice(0, 2 + below(3))
    .map((name) => ({
      name,
      // A test has one rule that it is about. With few others, that rule alone has to find a fault.
      extraRules: chance(0.5),
      threshold: chance(0.3),
      identity: pick(['id', 'description', 'vars']),
      critical: chance(0.15),
    }));
  const columns = ['a', 'b'].slice(0, 1 + below(2));
  const changes = [];
  const add = (side, count) => {
    const free = (name) => tests.some((test) => test.name === name) && !changes.some(({ test }) => test === name);
    for (const kind of shuffled(Object.keys(CHANGES[side])).slice(0, count)) {
      const struck = CHANGES[side][kind];
      const test = struck.length > 0 ? pick(struck.filter(free)) : null;
      if (test !== undefined)
        changes.push({ side, kind, test, column: side === 'model' ? pick([null, ...columns]) : null });
    }
  };
  add('harmless', below(3));
  const worse = pick([[], ['server'], ['server'], ['model'], ['model'], ['server', 'model']]);
  for (const side of worse) add(side, 1 + below(2));
  const struck = changes.flatMap(({ test }) => test ?? []);
  const thinner = chance(0.6) && {
    // A replay is what could hide a wrong value.
    kind:
      changes.some(({ kind }) => kind === 'wrongValue') && chance(0.6)
        ? 'replayed'
        : pick(Object.keys(CHANGES.thinner)),
    test: pick(struck.length > 0 ? struck : tests.map(({ name }) => name)),
    column: pick(columns),
  };
  const words = {
    owner: word(),
    place: word(),
    otherPlace: word(),
    secret: word(),
    error: prose(PHRASES.error),
    errorForm: pick(['isError', 'rpc']),
    denial: chance(0.5) ? '403 Forbidden' : prose(),
    gone: prose(),
    yes: pick(YES),
    doubt: prose(PHRASES.doubt),
    chatter: [prose(), prose()],
    id: 100 + below(800),
  };
  return { seed, tests, columns, changes, thinner, words };
}

/** The plans that are one step smaller. */
export function smaller(plan) {
  const without = (items, index) => items.filter((_, place) => place !== index);
  const isUsed = (key, name) => [...plan.changes, plan.thinner].some((change) => change?.[key] === name);
  const dropping = (key, mayGo) =>
    plan[key].flatMap((item, index) => (mayGo(item) ? [{ ...plan, [key]: without(plan[key], index) }] : []));
  const plain = (test) => ({ ...test, extraRules: false, threshold: false, critical: false });
  return [
    ...(plan.thinner ? [{ ...plan, thinner: false }] : []),
    ...dropping('changes', () => true),
    ...dropping('tests', ({ name }) => plan.tests.length > 1 && !isUsed('test', name)),
    ...dropping('columns', (label) => plan.columns.length > 1 && !isUsed('column', label)),
    ...plan.tests.flatMap((test, index) =>
      test.extraRules || test.threshold || test.critical
        ? [{ ...plan, tests: plan.tests.with(index, plain(test)) }]
        : [],
    ),
  ];
}
