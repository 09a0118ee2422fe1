"""Stands for a team's own application: a chat bot that answers `/find WORD`.

It is an ordinary promptfoo provider, which reports its calls in `metadata.toolCalls`.
"""

import os

from mcp import Client

URL = os.environ.get("TICKETS_URL") or "http://127.0.0.1:8765/mcp"


async def call_api(prompt, options, context):
    command, _, word = prompt.partition(" ")
    if command != "/find":
        return {"output": "Try /find WORD.", "metadata": {"toolCalls": []}}
    async with Client(URL) as client:
        result = await client.call_tool("search_tickets", {"word": word})
    call = {
        "name": "search_tickets",
        "input": {"word": word},
        "output": result.content[0].text,
        "is_error": result.is_error,
    }
    found = (result.structured_content or {}).get("tickets", [])
    lines = [f"#{ticket['id']} {ticket['title']}" for ticket in found]
    return {"output": "\n".join(lines) or "Nothing.", "metadata": {"toolCalls": [call]}}
