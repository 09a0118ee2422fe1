//! Skills and searches as a real client has them: what we give it, and what its own calls tell.

use std::path::Path;

use super::names;
use crate::config::Skill;
use crate::config::skills::MAIN;
use crate::failure::{Failure, Fault, Result};
use crate::files::{self, Readers};
use crate::host::Served;
use crate::trace::{BuiltinCall, SkillLoad};
use crate::{json, text};

/// Plain copies: no link leads out of them, and none is a program.
pub(super) fn copy(skills: &[Skill], folder: &Path) -> Result<()> {
    for skill in skills {
        for (name, source) in &skill.files {
            let path = folder.join(&skill.name).join(name);
            files::write_whole(&path, &skill.main_for_client()?, Readers::Owner)?;
            if name != MAIN {
                let copied = std::fs::read(source).and_then(|bytes| std::fs::write(&path, bytes));
                copied.map_err(|error| {
                    Failure::config(format!("cannot copy {}: {error}", source.display()))
                })?;
            }
        }
    }
    Ok(())
}

/// What a call of the client's own has read of the skills: by its tool for that, or as files.
pub fn loads_in(call: &BuiltinCall, skills: &[Skill]) -> Result<Vec<SkillLoad>> {
    let mut loads = Vec::new();
    for skill in skills {
        for file in skill.files.keys() {
            let end = format!("skills/{}/{file}", skill.name);
            let is_named = call
                .read
                .iter()
                .any(|path| path.replace('\\', "/").ends_with(&end));
            if call.is_error && call.read.contains(&end) {
                let message = format!(
                    "the client could not load the skill {}: {}",
                    skill.name,
                    text::clip(&call.output, 300)
                );
                return Err(Failure::new(Fault::Client, message)
                    .hint("opencode needs ripgrep for that, on PATH or from the network."));
            }
            // A shell's command may name the file without reading it, so its output has to show it.
            let is_shown = || {
                let is_in_command = json::strings(&call.input)
                    .iter()
                    .any(|given| given.contains(&skill.name));
                let first_line =
                    |whole: String| Some(whole.lines().find(|line| line.len() > 20)?.to_owned());
                is_in_command
                    && skill
                        .load(Skill::file_named(file))
                        .ok()
                        .and_then(first_line)
                        .is_some_and(|line| call.output.contains(&line))
            };
            if !call.is_error && (is_named || (call.read.is_empty() && is_shown())) {
                loads.push(SkillLoad::new(
                    &skill.name,
                    Skill::file_named(file),
                    call.turn,
                    call.step,
                ));
            }
        }
    }
    Ok(loads)
}

/// The query, if the call is a search for tools, and the names of those that it found. Only Claude
/// Code reports its searches, with a line for each tool.
pub fn search_in(call: &BuiltinCall, served: &[Served]) -> Option<(String, Vec<String>)> {
    let query = call.input["query"]
        .as_str()
        .filter(|_| call.name == "ToolSearch" && !call.is_error)?;
    let found = call
        .output
        .split_whitespace()
        .filter_map(|word| names::resolve(word, served));
    Some((
        query.into(),
        found
            .filter(|tool| tool.is_listed)
            .map(|tool| tool.name)
            .collect(),
    ))
}
