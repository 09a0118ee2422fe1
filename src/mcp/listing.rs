//! Reads a server's lists over all their pages, and decides when to read them again.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::connection::{Connection, Request, RequestError};
use super::list_changes::SentRequest;
use super::spec::{Target, Timeouts};
use crate::catalog::{self, ServerCatalog, Tool};
use crate::failure::Failure;
use crate::trace::{Warning, WarningCode};
use crate::{json, limits, text};

/// What to list beside the tools.
#[derive(Debug, Default, Clone, Copy)]
pub struct Wanted {
    pub resources: bool,
    pub prompts: bool,
}

struct Lister<'a> {
    connection: &'a Connection,
    timeouts: Timeouts,
    warnings: Vec<Warning>,
}

/// What the server lists now. `sent` has the requests that this test made since it last asked.
///
/// A notification of a change can trail the result that caused it, or travel on another stream. So
/// a server that declares `listChanged` is asked again after calls, whether one has come or not.
/// Only where notifications share the stream does that end, for read-only tools that have proved
/// quiet.
pub async fn current(
    connection: &Connection,
    wanted: Wanted,
    sent: &[SentRequest],
    timeouts: Timeouts,
) -> Result<Arc<ServerCatalog>, RequestError> {
    let (known, changes) = &mut *connection.catalog.lock().await;
    let may_change = |kind: &str| {
        !sent.is_empty() && connection.info["capabilities"][kind]["listChanged"] == true
    };
    let would_tell =
        matches!(connection.spec.target, Target::Process(_)) && !connection.is_stateless();
    let stale = connection.inbox.take_tools_changed()
        || (may_change("tools") && !(would_tell && changes.are_quiet(sent)))
        || (wanted.resources && may_change("resources"))
        || (wanted.prompts && may_change("prompts"));
    let suffices = |catalog: &&Arc<ServerCatalog>| {
        (catalog.resources.is_some() || !wanted.resources)
            && (catalog.prompts.is_some() || !wanted.prompts)
    };
    if let Some(catalog) = known.as_ref().filter(suffices).filter(|_| !stale) {
        return Ok(catalog.clone());
    }
    let before = known.take();
    let catalog = Lister {
        connection,
        timeouts,
        warnings: Vec::new(),
    }
    .read(wanted)
    .await?;
    changes.note(
        sent,
        before
            .as_ref()
            .is_some_and(|before| before.tools != catalog.tools),
    );
    Ok(known
        .insert(
            before
                .filter(|before| **before == catalog)
                .unwrap_or_else(|| Arc::new(catalog)),
        )
        .clone())
}

impl Lister<'_> {
    async fn read(mut self, wanted: Wanted) -> Result<ServerCatalog, RequestError> {
        let spec = &self.connection.spec;
        let tools = self.list("tools", "tools/list", "tools", "name").await?;
        let tools: Vec<_> = tools
            .into_iter()
            .map(|listed| Tool {
                server: Some(spec.name.clone()),
                listed,
            })
            .collect();
        catalog::check_limits(&tools).map_err(|why| self.fails(why))?;
        let mut catalog = ServerCatalog {
            server: spec.name.clone(),
            instructions: json::str_of(&self.connection.info["instructions"])
                .trim()
                .to_owned(),
            tools,
            ..ServerCatalog::default()
        };
        if wanted.resources {
            let fixed = self
                .list("resources", "resources/list", "resources", "uri")
                .await?;
            // Many servers with resources never registered this method.
            let templates = self
                .list(
                    "templates",
                    "resources/templates/list",
                    "resourceTemplates",
                    "uriTemplate",
                )
                .await?;
            catalog.resources = Some([fixed, templates].concat());
        }
        if wanted.prompts {
            catalog.prompts = Some(
                self.list("prompts", "prompts/list", "prompts", "name")
                    .await?,
            );
        }
        Ok(ServerCatalog {
            warnings: self.warnings,
            ..catalog
        })
    }

    /// A refusal means an empty list, unless the server declared `capability`.
    async fn list(
        &mut self,
        capability: &str,
        method: &str,
        key: &str,
        identity: &str,
    ) -> Result<Vec<Value>, RequestError> {
        let mut items = Vec::new();
        let mut names = HashSet::new();
        let mut cursors = HashSet::new();
        let mut params = json!({});
        loop {
            let asks_for_empty = params["cursor"] == "";
            let request = Request {
                method,
                params,
                what: method,
                timeouts: self.timeouts,
                handler: None,
            };
            let mut page = match self.connection.request(request).await {
                Err(RequestError::Rpc(_))
                    if cursors.is_empty() && !self.connection.has(capability) =>
                {
                    return Ok(items);
                }
                // Some servers send an empty cursor to say "done", and refuse to get it back.
                Err(RequestError::Rpc(_) | RequestError::Denied(_)) if asks_for_empty => {
                    return Ok(items);
                }
                Err(RequestError::Rpc(why)) => {
                    return Err(self.fails(format!("it refused {method}: {why}")));
                }
                Err(RequestError::Denied(why)) => return Err(self.denied(method, why)),
                other => other?,
            };
            let Some(Value::Array(listed)) = page.get_mut(key).map(Value::take) else {
                return if self.connection.has(capability) {
                    Err(self.fails(format!("its answer to {method} has no `{key}`")))
                } else {
                    Ok(items)
                };
            };
            for item in listed {
                match item[identity]
                    .as_str()
                    .filter(|name| !name.is_empty())
                    .map(str::to_owned)
                {
                    None => self.warn(
                        WarningCode::ItemSkipped,
                        format!(
                            "{method} has an entry that cannot be used: {}",
                            text::clip(&json::as_text(&item), 200)
                        ),
                    ),
                    Some(name) if names.insert(name.clone()) => items.push(item),
                    Some(_) if items.contains(&item) => {}
                    Some(name) => self.warn(
                        WarningCode::ItemSkipped,
                        format!("{method} has `{name}` twice; the first is used"),
                    ),
                }
            }
            if items.len().max(cursors.len()) > limits::TOOLS {
                return Err(self.fails(format!(
                    "{method} goes past the limit of {} {key}",
                    limits::TOOLS
                )));
            }
            match &page["nextCursor"] {
                Value::Null => return Ok(items),
                cursor if cursors.insert(cursor.to_string()) => params = json!({"cursor": cursor}),
                cursor => {
                    self.warn(
                        WarningCode::CursorRepeated,
                        format!(
                            "{method} gave the cursor {cursor} twice, so the listing stopped there"
                        ),
                    );
                    return Ok(items);
                }
            }
        }
    }

    fn warn(&mut self, code: WarningCode, message: String) {
        self.warnings.push(Warning::new(
            code,
            format!("{}: {message}", self.connection.spec.name),
        ));
    }

    fn denied(&self, method: &str, why: String) -> RequestError {
        let spec = &self.connection.spec;
        let failure = Failure::config(format!("{} answered {method} with {why}", spec.label));
        RequestError::Failed(match (self.connection.inbox.take_advice(), &spec.target) {
            (Some(advice), _) => failure.hint(advice),
            (None, Target::Remote(address)) => failure.hint(address.login.advice(&address.url)),
            (None, Target::Process(_)) => failure,
        })
    }

    fn fails(&self, why: String) -> RequestError {
        RequestError::Failed(
            Failure::server(format!("{}: {why}", self.connection.spec.label))
                .hint("Correct that in the server."),
        )
    }
}
