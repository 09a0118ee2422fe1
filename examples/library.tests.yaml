# Tests of the example library server, shared by the suites for small and for hosted models.

- description: an author
  vars: { message: What do you have by Ursula K. Le Guin? }
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { author: { $contains: Le Guin } }, absent: [title, isbn] }]

- description: a genre with a typo
  vars: { message: I'm looking for some sciense fiction. }
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { subject: { $ieq: science fiction } } }]

- description: a title
  vars: { message: Do you have The Hobbit? }
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { title: { $regex: '(?i)hobbit' } } }]
      must_not_call: [borrow-book]

- description: an ISBN
  vars: { message: Look up ISBN 9780441172719. }
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { isbn: '9780441172719' } }]

- description: a language and a subject
  vars: { message: Find me poetry in French. }
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { language: fre, subject: { $ieq: poetry } } }]
      valid_arguments: true

- description: just one
  vars: { message: Find me just one mystery novel. }
  metadata:
    category: arguments
    expected:
      must_call: [{ tool: search-books, args: { limit: 1 } }]

- description: a refinement keeps the subject
  vars: { message: Search the catalog for science fiction. }
  options:
    user: { turns: [Search again for only the French ones.] }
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
  metadata:
    category: simulated-user
    expected:
      must_call: [{ tool: renew-loan, args: { card: '1042', title: { $ieq: Dune } }, outcome: ok, times: 1 }]
      must_not_call: [return-book]

- description: lists the loans once it has the card
  vars:
    message: Which books do I have on loan? Ask me for anything you need.
    instructions: You want to know which books you have on loan. Your library card number is 2077.
  metadata:
    category: simulated-user
    expected:
      must_call: [{ tool: list-loans, args: { card: '2077' } }]
      only: [list-loans]
