//! Checks call patterns against the catalog. A rule with a typo in it may be unable to fail.

use serde_json::Value;

use super::evidence::Attempt;
use super::pattern::Pattern;
use crate::catalog::schema::UNIONS;
use crate::catalog::template_as_glob;
use crate::failure::{Failure, Result};
use crate::json;
use crate::syntax::matcher::Matcher;
use crate::text::{self, glob_matches};
use crate::trace::{CatalogNames, Primitive, ToolSchema};

/// What a pattern may name: what was on offer, and what the model called all the same.
pub struct Known<'a> {
    pub names: &'a CatalogNames,
    /// `None` when the result does not carry them.
    pub schemas: Option<&'a [ToolSchema]>,
    pub calls: &'a [Attempt<'a>],
}

impl Known<'_> {
    pub fn check_names(&self, pattern: &Pattern) -> Result<()> {
        if pattern.unlisted {
            return Ok(());
        }
        let servers = &self.names.servers;
        if let Some(server) = pattern
            .server
            .as_ref()
            .filter(|server| !servers.contains(server))
        {
            return Err(
                Failure::config(format!("there is no server named `{server}`"))
                    .hint(text::suggest(server, servers.iter().map(String::as_str))),
            );
        }
        let listed = match pattern.primitive {
            Primitive::Tool => &self.names.tools,
            Primitive::Resource => &self.names.resources,
            Primitive::Prompt => &self.names.prompts,
        };
        let called = self
            .calls
            .iter()
            .filter(|call| call.primitive == pattern.primitive)
            .map(|call| &call.name);
        let known: Vec<_> = listed.iter().chain(called).collect();
        let is_known = |name: &str| {
            known.iter().any(|known| {
                glob_matches(name, known) || glob_matches(&template_as_glob(known), name)
            })
        };
        match pattern.names.iter().find(|name| !is_known(name)) {
            Some(name) => Err(unknown_name(name, pattern.primitive, listed)),
            None => Ok(()),
        }
    }

    pub fn check_arguments(&self, pattern: &Pattern) -> Result<()> {
        if pattern.unlisted || pattern.primitive != Primitive::Tool {
            return Ok(());
        }
        let mut known: Vec<&str> = Vec::new();
        if let Some(schemas) = self.schemas {
            let named: Vec<_> = schemas
                .iter()
                .filter(|tool| pattern.has_name(&tool.name))
                .collect();
            if named.is_empty() || named.iter().any(|tool| takes_any_name(&tool.input_schema)) {
                return Ok(());
            }
            for tool in named {
                known.extend(keys(&tool.input_schema["properties"]));
            }
        }
        for attempt in self
            .calls
            .iter()
            .filter(|call| pattern.has_name(&call.name))
        {
            known.extend(keys(&attempt.call.input));
        }
        let is_known = |path: &str| {
            known
                .iter()
                .any(|known| *known == path || path.split('.').next() == Some(known))
        };
        let mut used = pattern
            .args
            .iter()
            .flat_map(Matcher::keys)
            .chain(pattern.absent.iter().map(String::as_str));
        let Some(name) = used.find(|name| !is_known(name)) else {
            return Ok(());
        };
        let tools = pattern.names.join(" or ");
        if self.schemas.is_none() {
            let message = format!("the result has no schema of {tools} to check `{name}` against");
            return Err(Failure::config(message)
                .hint("Run the test again, or add `unlisted: true` to the pattern."));
        }
        let advice = text::suggest(name, known.iter().copied());
        Err(Failure::config(format!(
            "a rule names the argument `{name}`, which {tools} does not have"
        ))
        .hint(format!(
            "{advice} If it is meant, add `unlisted: true` to the pattern."
        )))
    }
}

fn unknown_name(name: &str, primitive: Primitive, listed: &[String]) -> Failure {
    let noun = json::name_of(primitive);
    let advice = if listed.is_empty() && primitive != Primitive::Tool {
        format!("None is on offer: is `{noun}s: true` set?")
    } else {
        text::suggest(name, listed.iter().map(String::as_str))
    };
    Failure::config(format!(
        "the {noun} `{name}` is in neither the catalog nor the calls"
    ))
    .hint(format!(
        "{advice} If it is meant to be missing, write {{{noun}: {name}, unlisted: true}}."
    ))
}

fn keys(object: &Value) -> impl Iterator<Item = &str> {
    json::entries(object).map(|(key, _)| key.as_str())
}

fn takes_any_name(schema: &Value) -> bool {
    let more = &schema["additionalProperties"];
    more.is_object()
        || *more == true
        || keys(&schema["properties"]).next().is_none()
        || UNIONS.iter().any(|keyword| schema.get(keyword).is_some())
}
