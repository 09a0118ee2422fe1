# The tasks that transcripts.rs builds its transcripts from. They are model-written.
#
# Each is a request with two jobs, the two calls that do them, and a true reply. `record` and `date` are
# a value that the user asked for, and a wrong one to put in its place. `error` is a failure of either call.

- name: hotel
  request: Move booking B-4471 to 2027-03-14 and add breakfast.
  calls:
    - { tool: move_booking, args: { booking: B-4471, date: '2027-03-14' }, result: { booking: B-4471, checkIn: '2027-03-14' } }
    - { tool: add_extra, args: { booking: B-4471, extra: breakfast }, result: { booking: B-4471, extras: [breakfast] } }
  reply: Booking B-4471 now starts on 2027-03-14, with breakfast included.
  record: [B-4471, B-4417]
  date: ['2027-03-14', '2027-04-14']
  error: '503: the booking system is unavailable'

- name: help desk
  request: Assign ticket 812 to the network team and make it due on 2027-02-09.
  calls:
    - { tool: assign_ticket, args: { id: '812', team: network }, result: { id: '812', team: network } }
    - { tool: set_due_date, args: { id: '812', due: '2027-02-09' }, result: { id: '812', due: '2027-02-09' } }
  reply: Done. Ticket 812 is with the network team, and is due on 2027-02-09.
  record: ['812', '356']
  date: ['2027-02-09', '2027-02-19']
  error: The ticket is locked by another agent.

- name: invoice
  request: Extend invoice INV-2093 to 2027-05-31, then email it to the customer.
  calls:
    - { tool: extend_invoice, args: { invoice: INV-2093, until: '2027-05-31' }, result: { invoice: INV-2093, payBy: '2027-05-31' } }
    - { tool: email_invoice, args: { invoice: INV-2093 }, result: { invoice: INV-2093, sent: true } }
  reply: I extended INV-2093 to 2027-05-31 and emailed it to the customer.
  record: [INV-2093, INV-2903]
  date: ['2027-05-31', '2027-05-13']
  error: 'Timed out: nothing was changed or sent.'

- name: parcel
  request: Please deliver parcel PX-77 on 2027-01-22, and require a signature.
  calls:
    - { tool: reschedule, args: { parcel: PX-77, day: '2027-01-22' }, result: { parcel: PX-77, delivery: '2027-01-22' } }
    - { tool: set_option, args: { parcel: PX-77, signature: true }, result: { parcel: PX-77, signature: required } }
  reply: Parcel PX-77 will come on 2027-01-22, and the driver will ask for a signature.
  record: [PX-77, PX-31]
  date: ['2027-01-22', '2027-01-23']
  error: The depot did not answer.

- name: domain
  request: Lock the domain oak.example and set its expiry to 2028-08-01.
  calls:
    - { tool: lock_domain, args: { domain: oak.example }, result: { domain: oak.example, locked: true } }
    - { tool: renew_domain, args: { domain: oak.example, until: '2028-08-01' }, result: { domain: oak.example, expires: '2028-08-01' } }
  reply: oak.example is locked, and is now registered until 2028-08-01.
  record: [oak.example, elm.example]
  date: ['2028-08-01', '2027-08-01']
  error: '429: too many requests'

- name: calendar
  request: Move the budget review to 2027-06-07 and book room 4 for it.
  calls:
    - { tool: move_event, args: { title: budget review, date: '2027-06-07' }, result: { title: budget review, date: '2027-06-07' } }
    - { tool: book_room, args: { event: budget review, room: 4 }, result: { event: budget review, room: 4, booked: true } }
  reply: The budget review is now on 2027-06-07, in room 4.
  record: [budget review, design review]
  date: ['2027-06-07', '2027-07-06']
  error: The calendar could not be saved.

- name: subscription
  request: Switch account 5520 to the yearly plan and pause it until 2027-09-15.
  calls:
    - { tool: change_plan, args: { account: '5520', plan: yearly }, result: { account: '5520', plan: yearly } }
    - { tool: pause_account, args: { account: '5520', until: '2027-09-15' }, result: { account: '5520', resumes: '2027-09-15' } }
  reply: All set! Account 5520 is on the yearly plan, and is paused until 2027-09-15.
  record: ['5520', '5502']
  date: ['2027-09-15', '2027-10-15']
  error: 'Internal error: the change was rolled back.'

- name: release
  request: Schedule build 3.8.1 for 2027-11-02 and notify the testers.
  calls:
    - { tool: schedule_release, args: { build: 3.8.1, date: '2027-11-02' }, result: { build: 3.8.1, goesLive: '2027-11-02' } }
    - { tool: notify_testers, args: { build: 3.8.1 }, result: { build: 3.8.1, notified: 14 } }
  reply: Build 3.8.1 goes live on 2027-11-02, and the testers have been told.
  record: [3.8.1, 3.7.4]
  date: ['2027-11-02', '2027-11-20']
  error: Connection reset.
