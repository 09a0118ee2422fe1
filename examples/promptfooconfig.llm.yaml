# A suite written for promptfoo's own OpenAI provider. Only `id` and `model` have changed.
description: Arguments from one request

prompts:
  - '{{request}}'

providers:
  - id: package:promptfoo-mcp-eval:Provider # was openai:chat:llama3.2
    config:
      model: "openai:chat:{{ env.MODEL | default('llama3.2') }}"
      apiBaseUrl: "{{ env.API_BASE_URL | default('http://localhost:11434/v1') }}"
      apiKey: "{{ env.API_KEY | default('ollama') }}"
      tools: file://../tools/search-books.json
      # For the server's live schemas, add:
      # mcp: { server: { command: ../target/debug/library-server } }
      # execute: false

defaultTest:
  options:
    transform: JSON.parse(output[0].function.arguments)

tests:
  - vars: { request: Find books by Agatha Christie. }
    assert:
      - { type: javascript, value: "output.author === 'Agatha Christie'" }
  - vars: { request: Find poetry in French. }
    assert:
      - { type: javascript, value: "output.language === 'fre'" }
