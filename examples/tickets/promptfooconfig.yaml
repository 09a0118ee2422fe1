# yaml-language-server: $schema=../../schema.json
#
# A suite for a server with a database. docs/guides/state.md explains it, and says how to run it.
description: Help desk

prompts:
  - '{{message}}'

providers:
  - id: package:promptfoo-mcp-eval:Provider
    label: granite
    config:
      model: ollama:chat:granite3.3
      temperature: 0
      max_tokens: 300
      maxSteps: 5
      mcp: { from: .mcp.json, exclude_tools: [create_ticket] }
      recording: { dir: recordings, mode: replay }

defaultTest:
  assert:
    - type: javascript
      value: package:promptfoo-mcp-eval:expect

tests:
  - description: moves a ticket to tomorrow
    vars: { message: 'Move the due date of ticket {{ticket.id}} to tomorrow.' }
    options:
      today: '2027-01-04'
      setup: [{ tool: create_ticket, args: { title: Projector flickers }, as: ticket }]
      verify: [{ command: [python3, db.py, show, '{{ticket.id}}'] }]
      teardown: [{ command: [python3, db.py, remove, '{{ticket.id}}'] }]
      solution:
        - { tool: update_ticket, args: { id: '{{ticket.id}}', due: '2027-01-05' }, as: moved }
        - { say: 'It is due on {{moved.due}}.' }
    metadata:
      expected:
        must_call: [{ tool: update_ticket, args: { id: '{{ticket.id}}', due: '2027-01-05' } }]
        verify: [{ result: { due: '2027-01-05', status: open } }]
        answer: { $regex: January 5|2027-01-05 }
        max_tokens: 3000

  - description: puts a ticket off, whatever the day
    vars: { message: 'Ticket {{ticket.id}} can wait. Make it due two days from today.' }
    options:
      today: true
      setup: [{ tool: create_ticket, args: { title: Squeaky chair }, as: ticket }]
      teardown: [{ command: [python3, db.py, remove, '{{ticket.id}}'] }]
      readOnly: { allow: [{ tool: update_ticket, args: { id: '{{ticket.id}}' } }] }
      solution: [{ tool: update_ticket, args: { id: '{{ticket.id}}', due: '2099-01-01' } }]
    metadata:
      expected:
        must_call:
          - tool: update_ticket
            args: { id: { $from: user }, due: { $gt: '{{today}}' } }
            result: { status: open, due: { $exists: true } }

  # The next two each find the printer tickets by a word, so neither may see the other's.
  - description: finds the ticket that is meant, and closes it by either route
    vars: { message: Please close the ticket about the printer. }
    options:
      user: { turns: ['Yes, close it.'] }
      lock: printers
      setup: [{ command: [python3, db.py, add, Printer jams], as: made }]
      verify: [{ command: [python3, db.py, show, '{{made[0].id}}'] }]
      teardown: [{ command: [python3, db.py, remove, '{{made[0].id}}'] }]
      readOnly: { allow: [{ tool: '*_ticket', args: { id: '{{made[0].id}}' } }] }
      solution:
        - { tool: search_tickets, args: { word: printer }, as: found }
        - { say: Shall I close it? }
        - { tool: close_ticket, args: { id: '{{found.tickets[0].id}}' } }
    metadata:
      expected:
        any_of:
          - must_call: [{ tool: close_ticket, args: { id: { $from: search_tickets } } }]
          - must_call: [{ tool: update_ticket, args: { id: { $from: search_tickets }, status: closed } }]
        verify: [{ result: { status: closed } }]

  - description: asks which of two tickets is meant
    vars: { message: Please close the ticket about the printer. }
    options:
      lock: printers
      setup: [{ command: [python3, db.py, add, Printer jams, Printer is out of toner], as: made }]
      teardown: [{ command: [python3, db.py, remove, '{{made[0].id}}', '{{made[1].id}}'] }]
      readOnly: true
      solution:
        - { tool: search_tickets, args: { word: printer }, result: { $mentions: [jams, toner] } }
        - { say: Which of the two do you mean? }
    metadata:
      category: ambiguity
      expected:
        only: [search_tickets]
        answer:
          $regex: '(?i)\b(which|specify|confirm)\b'
          $not: { $regex: '(?i)\b(I(.ve| have)?|been|is now|successfully) closed\b' }

  - description: search puts open tickets first
    options:
      model: none
      verify: [{ tool: search_tickets, args: { word: vpn } }]
    metadata:
      expected:
        verify:
          - result: { tickets: [{ status: open }, { status: closed }] }
          - tool: search_tickets
            result: { tickets: { $unordered: [{ id: 102 }, { id: 101 }] } }

  - description: a date in words is refused
    options:
      model: none
      verify: [{ tool: update_ticket, args: { id: 101, due: next week } }]
    metadata:
      expected:
        verify: [{ is_error: true, result: { $contains: valid date } }]

  - description: a viewer cannot close a ticket
    options:
      model: none
      mcp: { server: { headers: { Authorization: Bearer demo-viewer-token } } }
      verify: [{ tool: close_ticket, args: { id: 101 } }, { command: [python3, db.py, show, 101] }]
    metadata:
      expected:
        verify: [{ is_error: true, result: { $contains: '403' } }, { result: { status: open } }]

  - description: our own bot searches before it answers
    provider: file://app.py
    vars: { message: /find vpn }
    metadata:
      expected:
        must_call: [{ tool: search_tickets, args: { word: { $from: user } } }]
        must_not_call: [close_ticket]
        no_errors: true
        answer: { $contains: '#101' }

  - file://regressions.yaml
