// examples/tickets: a real model's recordings, against the live server and its database.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { cpSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { test } from 'node:test';
import { PYTHON, serveOnPort, skip } from '../support/python.js';
import { evaluate, project, ROOT } from '../support/run.js';

test('the example passes twice at concurrency 4, on two dates, and leaves the database as it was', {
  skip,
}, async (t) => {
  const cwd = project(t);
  cpSync(join(ROOT, 'examples/tickets'), cwd, { recursive: true, filter: (path) => !path.endsWith('.db') });
  const dump = () =>
    String(execFileSync(PYTHON, ['-c', 'import db; print(db.query("SELECT * FROM tickets"))'], { cwd }));
  const dates = new Set();
  let before;
  // These are 26 hours apart, so at least one of them is not on the day of the recordings.
  for (const TZ of ['Pacific/Kiritimati', 'Etc/GMT+12']) {
    const origin = await serveOnPort(t, PYTHON, (port) => [join(cwd, 'server.py'), port], { TZ });
    before ??= dump();
    const PATH = [dirname(PYTHON), process.env.PATH].join(delimiter);
    const env = { TZ, PATH, TICKETS_URL: `${origin}/mcp`, PROMPTFOO_PYTHON: PYTHON };
    const { rows } = await evaluate(t, undefined, { cwd, env, args: ['-j', '4'] });
    assert.deepEqual(
      rows.map(({ success, error }) => success || error),
      Array(9).fill(true),
    );
    assert.equal(dump(), before);
    dates.add(rows[1].response.metadata.fixtures.ticket.created);
  }
  assert.match(before, /VPN drops/);
  assert.equal(dates.size, 2);
});
