//! Everything that a server offers, read over all its pages.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::{Connection, Miss, Request};
use super::effects::Sent;
use super::spec::{Target, Timeouts};
use crate::catalog::{self, Tool};
use crate::failure::Failure;
use crate::trace::Warning;
use crate::{json, limits, text};

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    pub server: String,
    pub instructions: String,
    pub tools: Vec<Tool>,
    /// Resources and their templates. `None` until someone wants them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Warning>,
}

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

/// The same `Arc` comes back for as long as nothing changes.
///
/// A notification of a change can trail the result that caused it, or travel on another stream. So a
/// server that declares `listChanged` is asked again after calls, whether one has come or not. Only
/// where notifications share the stream does that end, for read-only tools that have proved quiet.
pub async fn current(
    connection: &Connection,
    wanted: Wanted,
    sent: &[Sent],
    timeouts: Timeouts,
) -> Result<Arc<Offer>, Miss> {
    let (known, effects) = &mut *connection.offer.lock().await;
    let may_change =
        |kind: &str| !sent.is_empty() && connection.info["capabilities"][kind]["listChanged"] == true;
    let would_tell = matches!(connection.spec.target, Target::Process(_)) && !connection.is_stateless();
    let stale = connection.inbox.take_tools_changed()
        || (may_change("tools") && !(would_tell && effects.are_quiet(sent)))
        || (wanted.resources && may_change("resources"))
        || (wanted.prompts && may_change("prompts"));
    let suffices = |offer: &&Arc<Offer>| {
        (offer.resources.is_some() || !wanted.resources) && (offer.prompts.is_some() || !wanted.prompts)
    };
    if let Some(offer) = known.as_ref().filter(suffices).filter(|_| !stale) {
        return Ok(offer.clone());
    }
    let before = known.take();
    let offer = Lister { connection, timeouts, warnings: Vec::new() }.read(wanted).await?;
    effects.note(sent, before.as_ref().is_some_and(|before| before.tools != offer.tools));
    Ok(known.insert(before.filter(|before| **before == offer).unwrap_or_else(|| Arc::new(offer))).clone())
}

impl Lister<'_> {
    async fn read(mut self, wanted: Wanted) -> Result<Offer, Miss> {
        let spec = &self.connection.spec;
        let tools = self.list("tools", "tools/list", "tools", "name").await?;
        let tools: Vec<_> =
            tools.into_iter().map(|listed| Tool { server: Some(spec.name.clone()), listed }).collect();
        catalog::check_limits(&tools).map_err(|why| self.fails(why))?;
        let mut offer = Offer {
            server: spec.name.clone(),
            instructions: json::str_of(&self.connection.info["instructions"]).trim().to_owned(),
            tools,
            ..Offer::default()
        };
        if wanted.resources {
            let fixed = self.list("resources", "resources/list", "resources", "uri").await?;
            // Many servers with resources never registered this method.
            let templates = self
                .list("templates", "resources/templates/list", "resourceTemplates", "uriTemplate")
                .await?;
            offer.resources = Some([fixed, templates].concat());
        }
        if wanted.prompts {
            offer.prompts = Some(self.list("prompts", "prompts/list", "prompts", "name").await?);
        }
        Ok(Offer { warnings: self.warnings, ..offer })
    }

    /// A refusal means an empty list, unless the server declared `capability`.
    async fn list(
        &mut self,
        capability: &str,
        method: &str,
        key: &str,
        identity: &str,
    ) -> Result<Vec<Value>, Miss> {
        let (mut items, mut names, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut params = json!({});
        loop {
            let asks_for_empty = params["cursor"] == "";
            let request = Request { method, params, what: method, timeouts: self.timeouts, respondent: None };
            let mut page = match self.connection.request(request).await {
                Err(Miss::Refused(why))
                    if !why.starts_with("HTTP") && cursors.is_empty() && !self.connection.has(capability) =>
                {
                    return Ok(items);
                }
                // Some servers send an empty cursor to say "done", and refuse to get it back.
                Err(Miss::Refused(_)) if asks_for_empty => return Ok(items),
                Err(Miss::Refused(why)) => return Err(self.refused(method, why)),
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
                match item[identity].as_str().filter(|name| !name.is_empty()).map(str::to_owned) {
                    None => self.warn(
                        "item_skipped",
                        format!(
                            "{method} has an entry that cannot be used: {}",
                            text::clip(&json::as_text(&item), 200)
                        ),
                    ),
                    Some(name) if names.insert(name.clone()) => items.push(item),
                    Some(_) if items.contains(&item) => {}
                    Some(name) => {
                        self.warn("item_skipped", format!("{method} has `{name}` twice; the first is used"))
                    }
                }
            }
            if items.len().max(cursors.len()) > limits::TOOLS {
                return Err(self.fails(format!("{method} goes past the limit of {} {key}", limits::TOOLS)));
            }
            match &page["nextCursor"] {
                Value::Null => return Ok(items),
                cursor if cursors.insert(cursor.to_string()) => params = json!({"cursor": cursor}),
                cursor => {
                    self.warn(
                        "cursor_repeated",
                        format!("{method} gave the cursor {cursor} twice, so the listing stopped there"),
                    );
                    return Ok(items);
                }
            }
        }
    }

    fn warn(&mut self, code: &str, message: String) {
        self.warnings.push(Warning::new(code, format!("{}: {message}", self.connection.spec.name)));
    }

    fn refused(&self, method: &str, why: String) -> Miss {
        match &self.connection.spec.target {
            Target::Remote(address) if why.starts_with("HTTP") => {
                let hint =
                    self.connection.inbox.take_advice().unwrap_or_else(|| address.login.advice(&address.url));
                Miss::Failed(
                    Failure::config(format!("{} answered {method} with {why}", self.connection.spec.label))
                        .hint(hint),
                )
            }
            _ => self.fails(format!("it refused {method}: {why}")),
        }
    }

    fn fails(&self, why: String) -> Miss {
        Miss::Failed(
            Failure::server(format!("{}: {why}", self.connection.spec.label))
                .hint("Correct that in the server."),
        )
    }
}
