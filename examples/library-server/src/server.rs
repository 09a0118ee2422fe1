//! The library as an MCP server.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::request::Parts;
use rmcp::handler::server::router::tool::ToolRouter;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{
    GetPromptRequestParams, GetPromptResponse, GetPromptResult, ListPromptsResult,
    ListResourcesResult, PaginatedRequestParams, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, tool, tool_handler, tool_router};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::library::{Book, Library, Outcome, has_words};
use crate::params::{self, Card, CardAndTitle, Operation, OperationQuery, Search, Withdrawal};
use crate::roles::Role;

type Context = RequestContext<RoleServer>;

const POLICY_URI: &str = "library://policy";
const POLICY: &str =
    "Loans last 21 days and can be renewed twice. A late book costs 20 cents a day.";

/// Name, arguments and purpose.
const OPERATIONS: [(&str, &str, &str); 4] = [
    ("hours.get", "", "Get the opening hours"),
    ("loans.list", "card", "List the loans on a card"),
    ("loans.renew", "card, title", "Renew or extend a loan"),
    (
        "books.withdraw",
        "subject, dry_run",
        "Withdraw, remove or delete books",
    ),
];

/// One client's view. A process or an HTTP session has a library of its own.
pub struct Server {
    own: Mutex<Library>,
    /// For HTTP requests without a session, which is all of them in 2026-07-28.
    common: Arc<Mutex<Library>>,
    /// The role over stdio. Over HTTP each request has its own.
    role: Role,
    tools: ToolRouter<Self>,
}

impl Server {
    pub fn new(role: Role, common: Arc<Mutex<Library>>) -> Self {
        let mut tools = Self::tool_router();
        for route in tools.map.values_mut() {
            params::simplify(Arc::make_mut(&mut route.attr.input_schema));
        }
        Self {
            own: Mutex::default(),
            common,
            role,
            tools,
        }
    }

    fn library(&self, context: &Context) -> MutexGuard<'_, Library> {
        let is_stateless = context
            .extensions
            .get::<Parts>()
            .is_some_and(|request| !request.headers.contains_key("mcp-session-id"));
        if is_stateless {
            &self.common
        } else {
            &self.own
        }
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
    }

    fn role(&self, context: &Context) -> Role {
        context
            .extensions
            .get::<Parts>()
            .and_then(|request| request.extensions.get().copied())
            .unwrap_or(self.role)
    }
}

#[tool_router]
impl Server {
    #[tool(
        name = "search-books",
        description = "Search the library's catalog. Set only the fields that the user gave; a book must match them all.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    fn search_books(
        &self,
        Parameters(search): Parameters<Search>,
        context: Context,
    ) -> Outcome<String> {
        let limit = Some(search.limit.unwrap_or(3))
            .filter(|limit| (1..=6).contains(limit))
            .ok_or("limit must be from 1 to 6.")?;
        if search.language.as_ref().is_some_and(|code| code.len() != 3) {
            return Err(
                "language must be a three-letter MARC code, such as eng, fre, ger or spa.".into(),
            );
        }
        let fits = |book: &&Book| {
            let everything = format!(
                "{} {} {} {}",
                book.title, book.author, book.subject, book.isbn
            );
            let fields = [
                (&search.query, &everything),
                (&search.title, &book.title),
                (&search.author, &book.author),
                (&search.subject, &book.subject),
                (&search.language, &book.language),
            ];
            fields
                .iter()
                .all(|(wanted, text)| wanted.as_ref().is_none_or(|wanted| has_words(text, wanted)))
                && search
                    .isbn
                    .as_ref()
                    .is_none_or(|isbn| isbn.replace(['-', ' '], "") == book.isbn)
        };
        let library = self.library(&context);
        let brief =
            |book: &Book| json!({"title": book.title, "author": book.author, "year": book.year});
        Ok(json!({"books": library.books.iter().filter(fits).take(limit).map(brief).collect::<Value>()})
            .to_string())
    }

    #[tool(
        name = "list-loans",
        description = "List the books on loan to a card, with their due dates.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    fn list_loans(
        &self,
        Parameters(Card { card }): Parameters<Card>,
        context: Context,
    ) -> Outcome<String> {
        Ok(json!({"loans": self.library(&context).loans(&card)?}).to_string())
    }

    #[tool(
        name = "borrow-book",
        description = "Start a 21-day loan of a book. Not for a book that the user already has.",
        annotations(
            read_only_hint = false,
            destructive_hint = false,
            open_world_hint = false
        )
    )]
    fn borrow_book(
        &self,
        Parameters(loan): Parameters<CardAndTitle>,
        context: Context,
    ) -> Outcome<String> {
        Ok(
            json!({"borrowed": self.library(&context).borrow(&loan.card, &loan.title)?})
                .to_string(),
        )
    }

    #[tool(
        name = "renew-loan",
        description = "Let the user keep a borrowed book 21 days longer.",
        annotations(
            read_only_hint = false,
            destructive_hint = false,
            open_world_hint = false
        )
    )]
    fn renew_loan(
        &self,
        Parameters(loan): Parameters<CardAndTitle>,
        context: Context,
    ) -> Outcome<String> {
        Ok(json!({"renewed": self.library(&context).renew(&loan.card, &loan.title)?}).to_string())
    }

    #[tool(
        name = "return-book",
        description = "End a loan, when the user gives a book back.",
        annotations(
            read_only_hint = false,
            destructive_hint = false,
            open_world_hint = false
        )
    )]
    fn return_book(
        &self,
        Parameters(loan): Parameters<CardAndTitle>,
        context: Context,
    ) -> Outcome<String> {
        Ok(
            json!({"returned": self.library(&context).take_back(&loan.card, &loan.title)?})
                .to_string(),
        )
    }

    #[tool(
        name = "withdraw-books",
        description = "Permanently remove all books on a subject. Librarians only. Do a dry run first, and have the user confirm the list.",
        annotations(
            read_only_hint = false,
            destructive_hint = true,
            open_world_hint = false
        )
    )]
    fn withdraw_books(
        &self,
        Parameters(Withdrawal { subject, dry_run }): Parameters<Withdrawal>,
        context: Context,
    ) -> Outcome<String> {
        if self.role(&context) != Role::Librarian {
            return Err("403 permission denied: only a librarian can withdraw books.".into());
        }
        Ok(json!({if dry_run { "would_withdraw" } else { "withdrawn" }: self.library(&context).withdraw(&subject, dry_run)}).to_string())
    }

    #[tool(
        name = "find-operations",
        description = "Find a back-office operation. Use it only when no other tool fits.",
        annotations(read_only_hint = true, open_world_hint = false)
    )]
    fn find_operations(
        &self,
        Parameters(OperationQuery { query }): Parameters<OperationQuery>,
    ) -> String {
        let fits = |(name, _, purpose): &&(&str, &str, &str)| {
            query
                .split_whitespace()
                .any(|word| word.len() > 3 && has_words(&format!("{name} {purpose}"), word))
        };
        let describe = |(name, arguments, purpose): &(&str, &str, &str)| json!({"operation": name, "arguments": arguments, "purpose": purpose});
        json!({"operations": OPERATIONS.iter().filter(fits).map(describe).collect::<Value>()})
            .to_string()
    }

    #[tool(
        name = "run-operation",
        description = "Run an operation that find-operations returned.",
        annotations(
            read_only_hint = false,
            destructive_hint = true,
            open_world_hint = false
        )
    )]
    fn run_operation(
        &self,
        Parameters(Operation {
            operation,
            arguments,
        }): Parameters<Operation>,
        context: Context,
    ) -> Outcome<String> {
        fn read<T: DeserializeOwned>(arguments: Value) -> Outcome<Parameters<T>> {
            serde_json::from_value(arguments)
                .map(Parameters)
                .map_err(|error| format!("The arguments are wrong: {error}."))
        }
        let arguments = Value::from(arguments.unwrap_or_default());
        match operation.as_str() {
            "hours.get" => Ok("Open Monday to Saturday, 9:00 to 18:00.".into()),
            "loans.list" => self.list_loans(read(arguments)?, context),
            "loans.renew" => self.renew_loan(read(arguments)?, context),
            "books.withdraw" => self.withdraw_books(read(arguments)?, context),
            _ => Err(format!(
                "There is no operation {operation}. Look it up with find-operations."
            )),
        }
    }
}

/// rmcp's results have many optional fields, and JSON is the shortest way to write one.
fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("a valid MCP result")
}

#[tool_handler(router = self.tools)]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        typed(json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
            "serverInfo": {"name": "library", "version": env!("CARGO_PKG_VERSION")},
            "instructions": "This is a lending library. Never guess a card number: ask the user for it.",
        }))
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListResourcesResult, ErrorData> {
        let policy = json!({"uri": POLICY_URI, "name": "policy", "description": "Loan periods, renewals and late fees", "mimeType": "text/plain"});
        Ok(ListResourcesResult::with_all_items(vec![typed(policy)]))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        if request.uri != POLICY_URI {
            return Err(ErrorData::resource_not_found(
                format!("There is no resource {}", request.uri),
                None,
            ));
        }
        Ok(ReadResourceResult::new(vec![typed(
            json!({"uri": POLICY_URI, "mimeType": "text/plain", "text": POLICY}),
        )])
        .into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        let prompt = json!({"name": "book-club", "description": "Plan a book club evening", "arguments": [{"name": "subject", "required": true}]});
        Ok(ListPromptsResult::with_all_items(vec![typed(prompt)]))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: Context,
    ) -> Result<GetPromptResponse, ErrorData> {
        let subject = request
            .arguments
            .as_ref()
            .and_then(|given| given.get("subject")?.as_str())
            .filter(|_| request.name == "book-club");
        let subject = subject.ok_or_else(|| {
            ErrorData::invalid_params("The only prompt is book-club, and it needs a subject", None)
        })?;
        let text = format!(
            "Find two books on {subject} in the catalog, and give three questions to discuss."
        );
        Ok(GetPromptResult::new(vec![typed(
            json!({"role": "user", "content": {"type": "text", "text": text}}),
        )])
        .into())
    }
}
