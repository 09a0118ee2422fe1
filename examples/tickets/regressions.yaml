# yaml-language-server: $schema=../../schema.json
#
# From `import`, on a logged conversation. `$ieq`, `answer` and `solution` were edited in afterwards.
- description: When is the VPN ticket due?
  vars:
    prompt: When is the VPN ticket due?
    message: '{{prompt}}'
  options:
    solution:
      - { tool: search_tickets, args: { word: VPN }, as: found }
      - { say: 'It is due on {{found.tickets[0].due}}.' }
  assert:
    - type: javascript
      value: package:promptfoo-mcp-eval:expect
      config:
        must_call:
          - tool: search_tickets
            args:
              word: { $ieq: VPN }
        answer: { $regex: February 12|2027-02-12 }
