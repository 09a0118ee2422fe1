"""A server on the official Python SDK. Usage: server.py TRANSPORT [PORT]"""

import sys
from typing import Annotated

from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("shelf", instructions="Count books here.")


class Shelf(BaseModel):
    books: int


class Card(BaseModel):
    card: str


def ask_for_card() -> Elicit[Card]:
    return Elicit("Which card?", Card)


@server.tool()
def add(shelf: Shelf, more: int) -> Shelf:
    """Add books to a shelf."""
    return Shelf(books=shelf.books + more)


@server.tool()
def whose(answer: Annotated[Card, Resolve(ask_for_card)]) -> str:
    """Ask for the user's card."""
    return f"card {answer.card}"


transport, *port = sys.argv[1:]
server.run(transport, **({"port": int(port[0])} if port else {}))
