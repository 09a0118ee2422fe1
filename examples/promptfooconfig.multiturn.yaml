# The same move for a suite whose history comes through a prompt function.
description: Arguments across turns

prompts:
  - file://../prompts/multi-turn.js

providers:
  - id: package:promptfoo-mcp-eval:Provider # was openai:chat:llama3.2
    config:
      model: "openai:chat:{{ env.MODEL | default('llama3.2') }}"
      apiBaseUrl: "{{ env.API_BASE_URL | default('http://localhost:11434/v1') }}"
      apiKey: "{{ env.API_KEY | default('ollama') }}"
      tools: file://../tools/search-books.json

defaultTest:
  options:
    transform: JSON.parse(output[0].function.arguments)

tests:
  - description: a refinement keeps the author
    vars:
      history:
        - { role: user, content: Find books by Agatha Christie. }
        - { role: assistant, content: I found two books by Agatha Christie. }
      current_turn: Search again for only the ones in French.
    assert:
      - { type: javascript, value: "output.author === 'Agatha Christie' && output.language === 'fre'" }
  - description: a new topic drops it
    vars:
      history:
        - { role: user, content: Find books by Agatha Christie. }
        - { role: assistant, content: I found two books by Agatha Christie. }
      current_turn: Now search for poetry instead.
    assert:
      - { type: javascript, value: "output.subject === 'poetry' && !output.author" }
