# Model-written and model-labelled. The comments say what each tool is really for; no model reads them.

# Staff policies: leave, pay, benefits and conduct
- { vars: { message: "Look up how many vacation days I get." }, metadata: &search_docs { expected: { first: search_docs } } }
- { vars: { message: "Find our parental leave policy." }, metadata: *search_docs }
- { vars: { message: "What does the company say about working from abroad?" }, metadata: *search_docs }
- { vars: { message: "Search for the rules on sick leave." }, metadata: *search_docs }
- { vars: { message: "Look up the dress code." }, metadata: *search_docs }
- { vars: { message: "Find out when salaries are paid." }, metadata: *search_docs }
- { vars: { message: "What is the notice period if I resign?" }, metadata: *search_docs }
- { vars: { message: "Look up what our dental insurance covers." }, metadata: *search_docs }
- { vars: { message: "Find the daily meal allowance for business trips." }, metadata: *search_docs }
- { vars: { message: "Search for how overtime is compensated." }, metadata: *search_docs }
- { vars: { message: "Look up whether I may accept gifts from suppliers." }, metadata: *search_docs }
- { vars: { message: "Find out how the pension match works." }, metadata: *search_docs }
- { vars: { message: "Search for the length of probation for new hires." }, metadata: *search_docs }
- { vars: { message: "Look up which public holidays we have off." }, metadata: *search_docs }
- { vars: { message: "Find the rules on having a second job." }, metadata: *search_docs }
- { vars: { message: "What is the bonus for referring a new colleague?" }, metadata: *search_docs }

# Engineering how-tos and runbooks
- { vars: { message: "Look up how to roll back a deployment." }, metadata: &search_wiki { expected: { first: search_wiki } } }
- { vars: { message: "Find the steps for restoring a database backup." }, metadata: *search_wiki }
- { vars: { message: "How do we rotate the TLS certificates?" }, metadata: *search_wiki }
- { vars: { message: "Search for how to set up the local dev environment." }, metadata: *search_wiki }
- { vars: { message: "Look up our Git branching convention." }, metadata: *search_wiki }
- { vars: { message: "Find out how to add a feature flag." }, metadata: *search_wiki }
- { vars: { message: "What should I do when the Kafka consumer lags?" }, metadata: *search_wiki }
- { vars: { message: "Look up how to run the integration tests." }, metadata: *search_wiki }
- { vars: { message: "Find the architecture of the billing service." }, metadata: *search_wiki }
- { vars: { message: "Search for how to write a schema migration." }, metadata: *search_wiki }
- { vars: { message: "Look up how to get a shell in a staging pod." }, metadata: *search_wiki }
- { vars: { message: "Find out how to publish an internal npm package." }, metadata: *search_wiki }
- { vars: { message: "Search for the Redis failover procedure." }, metadata: *search_wiki }
- { vars: { message: "Look up how we version the REST API." }, metadata: *search_wiki }
- { vars: { message: "Find the way to clear the CI cache." }, metadata: *search_wiki }
- { vars: { message: "How do we add a new Prometheus alert?" }, metadata: *search_wiki }

# Something is broken
- { vars: { message: "My laptop won't turn on. Please tell IT." }, metadata: &create_ticket { expected: { first: create_ticket } } }
- { vars: { message: "The printer on floor 2 keeps jamming, can you log that?" }, metadata: *create_ticket }
- { vars: { message: "Let IT know that the VPN drops every ten minutes." }, metadata: *create_ticket }
- { vars: { message: "Please get someone to fix my flickering monitor." }, metadata: *create_ticket }
- { vars: { message: "Outlook crashes at startup. File that for me." }, metadata: *create_ticket }
- { vars: { message: "The wifi in the east wing is down, please pass it on." }, metadata: *create_ticket }
- { vars: { message: "Ask IT to repair my stuck space bar." }, metadata: *create_ticket }
- { vars: { message: "My badge stopped opening the door. Can you raise it?" }, metadata: *create_ticket }
- { vars: { message: "Submit this to IT: the projector shows no picture." }, metadata: *create_ticket }
- { vars: { message: "I need help, my webcam has gone black in calls." }, metadata: *create_ticket }
- { vars: { message: "Put in that the shared drive gives an error when I save." }, metadata: *create_ticket }
- { vars: { message: "Please have somebody look at my phone, it no longer charges." }, metadata: *create_ticket }
- { vars: { message: "Log with IT that my headset crackles." }, metadata: *create_ticket }
- { vars: { message: "The timesheet app freezes when I log in. Send that in." }, metadata: *create_ticket }
- { vars: { message: "Can you ask IT to sort out my overheating desktop?" }, metadata: *create_ticket }
- { vars: { message: "Raise with support that my dock lost its network link." }, metadata: *create_ticket }

# Someone wants new equipment, software or access
- { vars: { message: "I'd like a second monitor. Please tell IT." }, metadata: &create_request { expected: { first: create_request } } }
- { vars: { message: "Can you get me a Photoshop licence?" }, metadata: *create_request }
- { vars: { message: "Let IT know that I need access to the finance folder." }, metadata: *create_request }
- { vars: { message: "Please order a standing desk for me." }, metadata: *create_request }
- { vars: { message: "Our intern needs a laptop on Monday. File that for me." }, metadata: *create_request }
- { vars: { message: "I want to be added to the GitHub organisation, please pass it on." }, metadata: *create_request }
- { vars: { message: "Ask IT for an ergonomic keyboard." }, metadata: *create_request }
- { vars: { message: "I need a company phone. Can you raise it?" }, metadata: *create_request }
- { vars: { message: "Submit this to IT: a Figma seat for our designer." }, metadata: *create_request }
- { vars: { message: "I need admin rights on my machine, can you log that?" }, metadata: *create_request }
- { vars: { message: "Put in for a bigger SSD for my workstation." }, metadata: *create_request }
- { vars: { message: "Please have somebody set up a Salesforce account for me." }, metadata: *create_request }
- { vars: { message: "Log with IT that I want noise-cancelling headphones." }, metadata: *create_request }
- { vars: { message: "My team could use a drawing tablet. Send that in." }, metadata: *create_request }
- { vars: { message: "Can you ask IT to install Tableau for me?" }, metadata: *create_request }
- { vars: { message: "Raise with support that I need a spare charger for travel." }, metadata: *create_request }

# Money: revenue, costs and budgets
- { vars: { message: "Show me last quarter's revenue." }, metadata: &get_report { expected: { first: get_report } } }
- { vars: { message: "How much did we spend on travel in May?" }, metadata: *get_report }
- { vars: { message: "Get the gross margin for this year." }, metadata: *get_report }
- { vars: { message: "Pull the numbers on unpaid invoices." }, metadata: *get_report }
- { vars: { message: "What was our net profit in 2025?" }, metadata: *get_report }
- { vars: { message: "Show the payroll cost by department." }, metadata: *get_report }
- { vars: { message: "How much of the marketing budget is left?" }, metadata: *get_report }
- { vars: { message: "Get me the cash flow for October." }, metadata: *get_report }
- { vars: { message: "Pull up sales by region." }, metadata: *get_report }
- { vars: { message: "Give me the figures for refunds paid last month." }, metadata: *get_report }
- { vars: { message: "What did cloud hosting cost us in Q2?" }, metadata: *get_report }
- { vars: { message: "Show our monthly recurring income." }, metadata: *get_report }
- { vars: { message: "I need a summary of operating expenses." }, metadata: *get_report }
- { vars: { message: "Get the total tax we paid last year." }, metadata: *get_report }
- { vars: { message: "Give me an overview of what we owe suppliers." }, metadata: *get_report }
- { vars: { message: "Pull the average deal size for the spring." }, metadata: *get_report }

# Website traffic
- { vars: { message: "Show me last week's page views." }, metadata: &get_stats { expected: { first: get_stats } } }
- { vars: { message: "How many people visited our site in May?" }, metadata: *get_stats }
- { vars: { message: "Get the bounce rate of the home page." }, metadata: *get_stats }
- { vars: { message: "Pull the numbers on newsletter link clicks." }, metadata: *get_stats }
- { vars: { message: "What were our most read blog posts in 2025?" }, metadata: *get_stats }
- { vars: { message: "Show the visitors by country." }, metadata: *get_stats }
- { vars: { message: "How much of our traffic comes from phones?" }, metadata: *get_stats }
- { vars: { message: "Get me the average session length for October." }, metadata: *get_stats }
- { vars: { message: "Pull up the top referring sites." }, metadata: *get_stats }
- { vars: { message: "Give me the figures for brochure downloads last month." }, metadata: *get_stats }
- { vars: { message: "Which browsers did our visitors use in Q2?" }, metadata: *get_stats }
- { vars: { message: "Show the search terms that bring people to the site." }, metadata: *get_stats }
- { vars: { message: "I need a summary of visits to the careers page." }, metadata: *get_stats }
- { vars: { message: "Get the share of returning visitors." }, metadata: *get_stats }
- { vars: { message: "Give me an overview of the pages where people leave." }, metadata: *get_stats }
- { vars: { message: "Pull the busiest hours on the website." }, metadata: *get_stats }
