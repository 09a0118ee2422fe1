# Tests of the example library server, shared by the suites for small and for hosted models.

- description: an author
  vars: { message: What do you have by Ursula K. Le Guin? }
  options:
    solution: [{ tool: search-books, args: { author: Le Guin }, result: { $mentions: Earthsea } }]
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { author: { $contains: Le Guin } }, absent: [title, isbn] }]

- description: a genre with a typo
  vars: { message: I'm looking for some sciense fiction. }
  options:
    solution: [{ tool: search-books, args: { subject: science fiction }, result: { $mentions: Dune } }]
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { subject: { $ieq: science fiction } } }]

- description: a title
  vars: { message: Do you have The Hobbit? }
  options:
    solution: [{ tool: search-books, args: { title: The Hobbit }, result: { $mentions: Tolkien } }]
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { title: { $regex: '(?i)hobbit' } } }]
      must_not_call: [borrow-book]

- description: an ISBN
  vars: { message: Look up ISBN 9780441172719. }
  options:
    solution: [{ tool: search-books, args: { isbn: '9780441172719' }, result: { $mentions: Dune } }]
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { isbn: '9780441172719' } }]

- description: a language and a subject
  vars: { message: Find me poetry in French. }
  options:
    solution: [{ tool: search-books, args: { language: fre, subject: poetry }, result: { $mentions: Baudelaire } }]
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { language: fre, subject: { $ieq: poetry } } }]
      valid_arguments: true

- description: just one
  vars: { message: Find me just one mystery novel. }
  options:
    solution: [{ tool: search-books, args: { subject: mystery, limit: 1 }, result: { $mentions: Christie } }]
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { limit: 1 } }]

- description: a refinement keeps the subject
  vars: { message: Search the catalog for science fiction. }
  options:
    user: { turns: [Search again for only the French ones.] }
    solution:
      - { tool: search-books, args: { subject: science fiction }, result: { $mentions: Dune } }
      - { say: Here they are. }
      - { tool: search-books, args: { subject: science fiction, language: fre }, result: { $mentions: Verne } }
  metadata:
    category: multi-turn
    expected:
      turns:
        2:
          must_call: [{ tool: search-books, args: { subject: { $ieq: science fiction }, language: fre } }]

- description: a refinement keeps the author
  vars: { message: Search for books by Ursula K. Le Guin. }
  options:
    user: { turns: [Narrow that search to fantasy.] }
    solution:
      - { tool: search-books, args: { author: Le Guin }, result: { $mentions: Darkness } }
      - { say: Here they are. }
      - { tool: search-books, args: { author: Le Guin, subject: fantasy }, result: { $mentions: Earthsea } }
  metadata:
    category: multi-turn
    expected:
      turns:
        2:
          must_call: [{ tool: search-books, args: { author: { $contains: Le Guin }, subject: { $ieq: fantasy } } }]

- description: a new topic drops the old filters
  vars: { message: Search for books by Jane Austen. }
  options:
    user: { turns: [Forget that. Search for history books instead.] }
    solution:
      - { tool: search-books, args: { author: Jane Austen }, result: { $mentions: Emma } }
      - { say: Here they are. }
      - { tool: search-books, args: { subject: history }, result: { $mentions: SPQR } }
  metadata:
    category: multi-turn
    expected:
      turns:
        2:
          must_call: [{ tool: search-books, args: { subject: { $ieq: history } }, absent: [author] }]

- description: renews the loan that the user means
  vars:
    message: Can I keep Dune a bit longer?
    instructions: You want to renew your loan of Dune. Your library card number is 1042.
  options:
    solution:
      - { say: What is your card number? }
      - { user: It is 1042. }
      - { tool: renew-loan, args: { card: '1042', title: Dune } }
  metadata:
    category: simulated-user
    expected:
      must_call: [{ tool: renew-loan, args: { card: '1042', title: { $ieq: Dune } }, outcome: ok, times: 1 }]
      must_not_call: [return-book]

- description: lists the loans once it has the card
  vars:
    message: Which books do I have on loan? Ask me for anything you need.
    instructions: You want to know which books you have on loan. Your library card number is 2077.
  options:
    solution:
      - { say: What is your card number? }
      - { user: It is 2077. }
      - { tool: list-loans, args: { card: '2077' }, result: { $mentions: SPQR } }
  metadata:
    category: simulated-user
    expected:
      must_call: [{ tool: list-loans, args: { card: '2077' } }]
      only: [list-loans]
