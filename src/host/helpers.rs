//! `search_tools` and `load_skill`, which we answer ourselves.

use super::results::CallResult;
use super::{ToolHost, search};
use crate::config::Skill;
use crate::content::Part;
use crate::trace::{Call, Outcome, Search, SkillLoad};
use crate::{json, text};

impl ToolHost<'_> {
    pub(super) fn search(&mut self, call: &Call) -> CallResult {
        let catalog = self.catalog();
        let (own_names, tools): (Vec<_>, Vec<_>) = catalog.searchable().unzip();
        let query = call
            .input
            .get("query")
            .map(json::as_text)
            .unwrap_or_default()
            .into_owned();
        let hits = search::find(&query, &tools);
        let line = |index: &usize| {
            format!(
                "\n- {}: {}",
                tools[*index].name(),
                text::clip(&text::one_line(tools[*index].description()), 100)
            )
        };
        let answer = match hits.iter().map(line).collect::<String>() {
            none if none.is_empty() => "No tool matches. Try other words.".into(),
            lines => format!("These can be called now:{lines}"),
        };
        let found = hits
            .iter()
            .map(|index| own_names[*index].to_owned())
            .collect();
        self.trace.searches.push(Search {
            query,
            found,
            turn: call.turn,
            step: call.step,
        });
        self.has_searched = true;
        CallResult::ok(vec![Part::Text(answer)])
    }

    pub(super) fn load_skill(&mut self, call: &Call) -> CallResult {
        let (skills, name) = (&self.config.skills, json::str_of(&call.input["name"]));
        let file = Skill::file_named(json::str_of(&call.input["file"]));
        let known = || text::list(skills.iter().map(|skill| &skill.name), 100);
        let skill = skills.iter().find(|skill| skill.name == name);
        let skill =
            skill.ok_or_else(|| format!("There is no such skill. The skills are: {}.", known()));
        match skill.and_then(|skill| skill.load(file)) {
            Ok(text) => {
                self.trace
                    .skill_loads
                    .push(SkillLoad::new(name, file, call.turn, call.step));
                CallResult::ok(vec![Part::Text(text)])
            }
            Err(why) => CallResult::error(Outcome::ToolError, why),
        }
    }
}
