# The server has each customer's class, and only the skill says what a class means.
- vars: { message: "What discount does Fjord Tours get?" }
  metadata: { id: fjord-discount, expected: { answer: { $mentions: '18' } } }
- vars: { message: "How many days does Fjord Tours have to pay?" }
  metadata: { id: fjord-days, expected: { answer: { $mentions: '60' } } }
- vars: { message: "What discount does Selkie Sailing get?" }
  metadata: { id: selkie-discount, expected: { answer: { $mentions: '12' } } }
- vars: { message: "How many days does Selkie Sailing have to pay?" }
  metadata: { id: selkie-days, expected: { answer: { $mentions: '14' } } }
- vars: { message: "What discount does Aurora Charters get?" }
  metadata: { id: aurora-discount, expected: { answer: { $mentions: '15' } } }
- vars: { message: "How many days does Aurora Charters have to pay?" }
  metadata: { id: aurora-days, expected: { answer: { $mentions: '35' } } }
