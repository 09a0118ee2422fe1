//! Checks a call pattern against the catalog and the config. One with a flaw may be unable to fail,
//! or unable to hold.

use super::evidence::{Attempt, Kind};
use super::pattern::{Pattern, Role};
use crate::catalog::check::{self, Effect, Flaw};
use crate::catalog::template_as_glob;
use crate::failure::{Failure, Result};
use crate::json;
use crate::syntax::matcher::Matcher;
use crate::text::{self, glob_matches};
use crate::trace::{CatalogNames, PossibleOutcomes, ToolSchema};

/// What a pattern may name: what was on offer, and what the model called all the same.
pub struct Known<'a> {
    /// Another provider may not say what was on offer.
    pub has_catalog: bool,
    pub names: &'a CatalogNames,
    /// These two are `None` when the result does not carry them.
    pub schemas: Option<&'a [ToolSchema]>,
    pub outcomes: Option<&'a PossibleOutcomes>,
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
        if !self.has_catalog && pattern.kind == Kind::Tool {
            return self.refuse_near_name(pattern);
        }
        let of_its_server = pattern
            .server
            .as_ref()
            .and_then(|server| self.names.by_server.get(server));
        let listed = match pattern.kind {
            Kind::Tool => of_its_server.unwrap_or(&self.names.tools),
            Kind::Resource => &self.names.resources,
            Kind::Prompt => &self.names.prompts,
            Kind::Skill => &self.names.skills,
        };
        // A name that the model made up can be forbidden, but not required.
        let called = self.calls.iter().filter(|call| {
            call.kind == pattern.kind
                && call
                    .server
                    .as_ref()
                    .zip(pattern.server.as_ref())
                    .is_none_or(|(own, named)| own == named)
                && (pattern.role == Role::Forbidden || pattern.counts(call))
        });
        let known: Vec<_> = listed.iter().chain(called.map(|call| &call.name)).collect();
        let is_known = |name: &str| {
            known.iter().any(|known| {
                glob_matches(name, known) || glob_matches(&template_as_glob(known), name)
            })
        };
        match pattern.names.iter().find(|name| !is_known(name)) {
            Some(name) => Err(unknown_name(name, pattern.kind, listed)),
            None => Ok(()),
        }
    }

    /// With no catalog a name is taken as written, unless a call shows that it was meant otherwise.
    fn refuse_near_name(&self, pattern: &Pattern) -> Result<()> {
        let called = || self.calls.iter().map(|call| call.name.as_str());
        for name in pattern
            .names
            .iter()
            .filter(|name| !called().any(|own| glob_matches(name, own)))
        {
            if name.starts_with("mcp__") {
                return Err(
                    Failure::config(format!("`{name}` has a server's name in front"))
                        .hint("Write the tool's own name: calls are read without `mcp__SERVER__`."),
                );
            }
            // A host may put the server's name in front.
            let prefixed = || called().find(|own| glob_matches(&format!("*{name}"), own));
            if let Some(near) = text::nearest(name, called()).or_else(prefixed) {
                return Err(Failure::config(format!("no call is to `{name}`, and one is to `{near}`")).hint(
                    "Correct the name. If both are tools, have the provider return `metadata.tools`, or add `unlisted: true`.",
                ));
            }
        }
        Ok(())
    }

    /// What is wrong with its arguments and outcomes.
    pub fn flaws(&self, pattern: &Pattern) -> Vec<Flaw> {
        if pattern.unlisted || pattern.kind != Kind::Tool {
            return Vec::new();
        }
        let mut flaws = match self.schemas {
            Some(schemas) => {
                let named = schemas.iter().filter(|tool| pattern.has_name(&tool.name));
                let tools: Vec<_> = named
                    .map(|tool| (tool.name.as_str(), &tool.input_schema))
                    .collect();
                check::flaws(pattern.args.as_ref(), &pattern.absent, &tools)
            }
            None => Vec::from_iter(self.unchecked_argument(pattern)),
        };
        flaws.extend(self.impossible_outcome(pattern));
        flaws
    }

    /// With no schema, only a call shows that an argument exists.
    fn unchecked_argument(&self, pattern: &Pattern) -> Option<Flaw> {
        if pattern.role != Role::Forbidden {
            return None;
        }
        let was_used = |path: &str| {
            let mut its_calls = self
                .calls
                .iter()
                .filter(|call| pattern.has_name(&call.name));
            let has_it = |call: &Attempt| !json::values_at(&call.input, path).is_empty();
            // Another provider has no schema to offer, so only a call that leaves it to a default is in doubt.
            if self.has_catalog {
                its_calls.any(has_it)
            } else {
                its_calls.all(has_it)
            }
        };
        let in_args = pattern.args.iter().flat_map(Matcher::keys);
        let name = in_args
            .chain(pattern.absent.iter().map(String::as_str))
            .find(|name| !was_used(name))?;
        let tools = pattern.names.join(" or ");
        let failure = Failure::config(format!(
            "the result has no schema of {tools} to check `{name}` against"
        ))
        .hint(if self.has_catalog {
            "Run the test again, or add `unlisted: true` to the pattern."
        } else {
            "Have the provider return `metadata.tools`, or add `unlisted: true` to the pattern."
        });
        Some(Flaw {
            failure,
            effect: Effect::MatchesTooLittle,
        })
    }

    fn impossible_outcome(&self, pattern: &Pattern) -> Option<Flaw> {
        let possible = self.outcomes.filter(|_| !pattern.outcomes.is_empty())?;
        let tools: Vec<_> = self
            .names
            .tools
            .iter()
            .filter(|tool| pattern.has_name(tool))
            .collect();
        let can_end_so = |tool: &&String| {
            pattern
                .outcomes
                .iter()
                .any(|outcome| possible.allows(tool, *outcome))
        };
        if tools.is_empty() || tools.iter().any(can_end_so) {
            return None;
        }
        let failure = Failure::config(format!(
            "with this test's `execute`, `readOnly` and `stubs`, no call to {} can have {}",
            pattern.names.join(" or "),
            pattern.outcome_words()
        ))
        .hint("Leave `outcome` out, to match any attempt.");
        Some(Flaw {
            failure,
            effect: Effect::MatchesTooLittle,
        })
    }
}

fn unknown_name(name: &str, kind: Kind, listed: &[String]) -> Failure {
    let noun = kind.noun();
    let advice = if listed.is_empty() && kind != Kind::Tool {
        let value = if kind == Kind::Skill { "" } else { ": true" };
        format!("None is on offer: is `{noun}s{value}` set?")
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
