"""The tickets' SQLite database. As a command, it is what the suite's steps run:

db.py add TITLE...   adds open tickets, and prints them
db.py show ID        prints one
db.py remove ID...   removes those that are there
"""

import json
import os
import secrets
import sqlite3
import sys
from contextlib import closing
from datetime import datetime
from pathlib import Path

PATH = os.environ.get("TICKETS_DB") or Path(__file__).with_name("tickets.db")

SCHEMA = """
CREATE TABLE IF NOT EXISTS tickets (
    id INTEGER PRIMARY KEY, title TEXT, status TEXT, due TEXT, created TEXT
);
INSERT OR IGNORE INTO tickets VALUES
    (101, 'VPN drops every hour', 'open', '2027-02-12', '2026-11-02'),
    (102, 'Slow login after the VPN update', 'closed', NULL, '2026-11-09');
"""


def create():
    with closing(sqlite3.connect(PATH)) as db:
        db.executescript(SCHEMA)


def query(sql, *values):
    with closing(sqlite3.connect(PATH, timeout=30)) as db, db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(sql, values)]


def add(title):
    """Ids differ on every run, as they do in a real service."""
    new_id = 100_000 + secrets.randbelow(900_000)
    today = datetime.now().astimezone().date().isoformat()
    sql = "INSERT INTO tickets VALUES (?, ?, 'open', NULL, ?) RETURNING *"
    return query(sql, new_id, title, today)[0]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["add", *titles]:
            print(json.dumps([add(title) for title in titles]))
        case ["show", ticket_id]:
            found = query("SELECT * FROM tickets WHERE id = ?", ticket_id)
            print(json.dumps(found[0] if found else None))
        case ["remove", *ids]:
            for ticket_id in ids:
                query("DELETE FROM tickets WHERE id = ?", ticket_id)
        case _:
            sys.exit(__doc__)
