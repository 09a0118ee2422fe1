//! Holds what the model was sent against what the server listed.

use serde::Serialize;
use serde_json::Value;

use super::requests::{ShownTool, tools_in};
use super::{Original, schema_diff};
use crate::catalog::Tool;
use crate::client::names::{after_server, plain, shared_ends};
use crate::failure::{Failure, Result};
use crate::json;

/// A shorter start of a text may be in a request by chance.
const SURE_START: usize = 20;
const AS_ASKED: &str = "it is kept from the model, as its `_meta` asks";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Dropped,
    Renamed,
    DescriptionCut,
    InstructionsCut,
    SchemaChanged,
}

#[derive(PartialEq, Serialize)]
pub struct Finding {
    /// `None` for the server's instructions.
    pub tool: Option<String>,
    pub kind: Kind,
    pub message: String,
}

impl Finding {
    /// A tool that is only for the server's app is meant to be dropped.
    pub fn is_a_loss(&self) -> bool {
        self.kind == Kind::Dropped && !self.message.ends_with(AS_ASKED)
    }
}

pub struct Verdict {
    /// The model has to search for the tools before it reads them.
    pub deferred: bool,
    pub findings: Vec<Finding>,
}

impl Verdict {
    /// `offered` names the tools that passed the suite's filters.
    pub fn of(originals: &[Original], offered: &[String], requests: &[Value]) -> Result<Self> {
        // A side request, as for a title, has no tools. Nor has any, if the client dropped them all.
        let has_tools = |request: &&Value| !json::items(&request["tools"]).is_empty();
        let mut main: Vec<_> = requests.iter().filter(has_tools).collect();
        if main.is_empty() {
            main.extend(requests.last());
        }
        let (first, last) = main.first().zip(main.last()).ok_or_else(|| {
            Failure::config("the client sent no request to the stand-in for its model")
        })?;
        let mut shown = tools_in(last);
        let mut verdict = Self {
            deferred: shown.len() > tools_in(first).len(),
            findings: Vec::new(),
        };
        // The longest name first, since `files_admin_read` also starts with `files`.
        let mut servers: Vec<_> = originals.iter().collect();
        servers.sort_by_key(|server| std::cmp::Reverse(server.name.len()));
        for server in servers {
            let tools = server.tools.iter();
            let tools = tools.filter(|tool| offered.iter().any(|name| name == tool.name()));
            let pairs = pair(tools.collect(), &server.name, &mut shown);
            let is_lost = pairs.len() > 1 && pairs.iter().all(|(_, shown)| shown.is_none());
            for (tool, shown) in pairs {
                verdict.add_of_tool(tool, shown, is_lost);
            }
            verdict.add_of_instructions(&server.instructions, first, last);
        }
        Ok(verdict)
    }

    fn add_of_tool(&mut self, tool: &Tool, shown: Option<ShownTool>, server_is_lost: bool) {
        let mut add = |kind, message: String| {
            self.findings.push(Finding {
                tool: Some(tool.name().to_owned()),
                kind,
                message,
            });
        };
        let Some(shown) = shown else {
            let why = match () {
                () if server_is_lost => "the model gets no tool of this server at all",
                () if tool.is_app_only() => AS_ASKED,
                () => "the model never gets it",
            };
            return add(Kind::Dropped, why.into());
        };
        if shown.name != tool.name() {
            let (old, new) = (tool.name(), &shown.name);
            let message = if *new == plain(old) {
                "the signs in its name become `_`".into()
            } else {
                format!("it is renamed `{new}`")
            };
            add(Kind::Renamed, message);
        }
        let whole = tool.description().trim();
        let kept = kept_of(whole, &[shown.description]);
        if kept < whole.chars().count() {
            let message = format!("the model reads {}", share(kept, whole, "its description"));
            add(Kind::DescriptionCut, message);
        }
        for message in schema_diff::between(tool.schema(), shown.schema) {
            add(Kind::SchemaChanged, message);
        }
    }

    fn add_of_instructions(&mut self, whole: &str, first: &Value, last: &Value) {
        let [at_first, at_last] = [first, last].map(|one| kept_of(whole, &json::strings(one)));
        if at_first == whole.chars().count() {
            return;
        }
        let mut message = format!(
            "the model reads {}",
            share(at_first, whole, "the instructions")
        );
        if at_last > at_first {
            message += &format!(" until it has found a tool, and then {at_last}");
        }
        self.findings.push(Finding {
            tool: None,
            kind: Kind::InstructionsCut,
            message,
        });
    }
}

/// Each tool with the one that stands for it, which is taken out of `shown` and loses the server's
/// prefix. The surest pairs are made first.
fn pair<'a, 'b>(
    tools: Vec<&'a Tool>,
    server: &str,
    shown: &mut Vec<ShownTool<'b>>,
) -> Vec<(&'a Tool, Option<ShownTool<'b>>)> {
    let has_its_words = |tool: &Tool, shown: &ShownTool| {
        let start: String = tool.description().trim().chars().take(200).collect();
        shown.description.contains(&start)
    };
    let tests: [fn(&str, &str) -> bool; 3] = [
        |own, shown| own == shown,
        |own, shown| plain(own) == plain(shown),
        // Cut, or told from a namesake by a suffix.
        |own, shown| shared_ends(own, shown) >= own.len().min(shown.len()).min(SURE_START),
    ];
    let mut pairs: Vec<_> = tools.into_iter().map(|tool| (tool, None)).collect();
    for (is_alike, needs_words) in [(0, true), (1, true), (2, true), (0, false), (1, false)] {
        for (tool, found) in pairs.iter_mut().filter(|(_, found)| found.is_none()) {
            let fit = |(index, one): (usize, &ShownTool)| {
                let name = after_server(&one.name, server)?;
                let fits = tests[is_alike](tool.name(), name)
                    && (!needs_words || has_its_words(tool, one));
                fits.then(|| (shared_ends(tool.name(), name), index, name.to_owned()))
            };
            if let Some((_, index, name)) = shown.iter().enumerate().filter_map(fit).max() {
                *found = Some(ShownTool {
                    name,
                    ..shown.remove(index)
                });
            }
        }
    }
    pairs
}

/// How many characters from the start of `whole` are in one of the texts.
fn kept_of(whole: &str, texts: &[&str]) -> usize {
    let ends: Vec<_> = whole
        .char_indices()
        .map(|(at, c)| at + c.len_utf8())
        .collect();
    let kept = ends.partition_point(|end| texts.iter().any(|text| text.contains(&whole[..*end])));
    if kept < SURE_START.min(ends.len()) {
        0
    } else {
        kept
    }
}

fn share(kept: usize, whole: &str, what: &str) -> String {
    format!(
        "{kept} of the {} characters of {what}",
        whole.chars().count()
    )
}
