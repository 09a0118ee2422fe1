"""A help desk on the official Python SDK, over HTTP. Usage: server.py [PORT]"""

import sys
from datetime import date
from typing import Annotated, Literal

import db
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

# A demo's token. Any other may only read.
AGENT = "Bearer demo-agent-token"

DUE = "As YYYY-MM-DD. Work it out from today's date, which is in the system message."

server = MCPServer("tickets", log_level="WARNING")


class Ticket(BaseModel):
    id: int
    title: str
    status: Literal["open", "closed"]
    due: date | None
    created: date


class Found(BaseModel):
    tickets: list[Ticket]


def require_agent(context: Context):
    if context.headers.get("authorization") != AGENT:
        raise ToolError("403 permission denied: only agents may change tickets.")


def change(ticket_id: int, due: date | None, status: str | None) -> Ticket:
    changed = db.query(
        "UPDATE tickets SET due = coalesce(?, due), status = coalesce(?, status) "
        "WHERE id = ? RETURNING *",
        due and due.isoformat(),
        status,
        ticket_id,
    )
    if not changed:
        raise ToolError(f"There is no ticket {ticket_id}. Find it with search_tickets.")
    return Ticket(**changed[0])


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def search_tickets(
    word: Annotated[str, Field(description="One word of the title, such as laptop")],
) -> Found:
    """Find tickets, with their ids and due dates. Open ones come first."""
    sql = "SELECT * FROM tickets WHERE title LIKE ? ORDER BY status DESC, title"
    return Found(tickets=db.query(sql, f"%{word}%"))


@server.tool()
def create_ticket(title: str, context: Context) -> Ticket:
    """Open a new ticket."""
    require_agent(context)
    return Ticket(**db.add(title))


@server.tool()
def update_ticket(
    id: int,
    context: Context,
    due: Annotated[date | None, Field(description=DUE)] = None,
    status: Literal["open", "closed"] | None = None,
) -> Ticket:
    """Change a ticket. To move its due date, give the new one in `due`."""
    require_agent(context)
    return change(id, due, status)


@server.tool()
def close_ticket(id: int, context: Context) -> Ticket:
    """Close a ticket. If the user gave no id, find it with search_tickets first."""
    require_agent(context)
    return change(id, None, "closed")


if __name__ == "__main__":
    db.create()
    server.run("streamable-http", port=int(sys.argv[1]) if sys.argv[1:] else 8765)
