//! Asks for better instructions: the text that a server gives the model beside its tools.

use serde::{Deserialize, Serialize};

use super::brief::BLANK;
use super::rewrite::{self, Answer, Known};
use super::{evidence, words};
use crate::catalog::{self, Tool};
use crate::config::Overlay;
use crate::failure::Result;
use crate::model::{Model, prompts};
use crate::report::results::Results;
use crate::trace::Usage;
use crate::{json, text};

const TOOLS_SHOWN: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub before: String,
    pub after: String,
    pub reason: String,
}

/// Nothing here comes from the held-out part.
pub struct Brief<'a> {
    pub instructions: &'a str,
    /// In the server's own words.
    pub tools: &'a [Tool],
    pub overlay: &'a Overlay,
    pub results: &'a Results,
    /// Every training request.
    pub requests: &'a [String],
}

pub async fn propose(model: &Model, brief: &Brief<'_>) -> Result<(Answer<Change>, Usage)> {
    let shown = words::shown(brief.tools, brief.overlay);
    let line = |tool: &Tool| {
        let description = text::one_line(tool.description());
        format!("- {}: {}", tool.name(), text::clip(&description, 200))
    };
    let tools: Vec<_> = shown.iter().take(TOOLS_SHOWN).map(line).collect();
    let prompt = prompts::fill(
        prompts::REWRITE_INSTRUCTIONS,
        &[
            ("instructions", &json::to_text(brief.instructions)),
            ("tools", &tools.join("\n")),
            (
                "mistakes",
                &evidence::commonest_mistakes(brief.results).join("\n"),
            ),
        ],
    );
    let known = Known::new(brief.tools.iter().chain(&shown), brief.instructions);
    rewrite::ask(model, prompt, |reply| {
        let change = read(reply, brief.instructions)?;
        known.vet(&change.after, "the instructions", brief.requests)?;
        let sizes = [&change.before, &change.after].map(|text| catalog::estimate_tokens(text));
        rewrite::vet_growth("the instructions", sizes)?;
        Ok(change)
    })
    .await
}

fn read(reply: &str, before: &str) -> Answer<Change> {
    let answer = json::objects_in(reply).pop().unwrap_or_default();
    let after = answer["instructions"].as_str().map(str::trim);
    let after = after.ok_or("it has no JSON object with `instructions`")?;
    if [before.trim(), BLANK].contains(&after) {
        return Err("it changes nothing".into());
    }
    if after.is_empty() {
        return Err("it drops all the instructions".into());
    }
    Ok(Change {
        before: before.into(),
        after: after.into(),
        reason: json::str_of(&answer["reason"]).into(),
    })
}
