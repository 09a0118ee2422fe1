//! Says how one catalog differs from another.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use similar::TextDiff;

use crate::json::{self, str_of};
use crate::text;

const DIFF_LINES: usize = 30;
/// A sentence for each change, with a diff where there is one.
pub fn of_tools(old: &[Value], new: &[Value]) -> Vec<String> {
    fn by_name(tools: &[Value]) -> HashMap<&str, &Value> {
        tools
            .iter()
            .map(|tool| (str_of(&tool["name"]), tool))
            .collect()
    }
    let old_names = by_name(old);
    let new_names = by_name(new);
    let removed = old
        .iter()
        .map(|tool| str_of(&tool["name"]))
        .filter(|name| !new_names.contains_key(name));
    let mut changes: Vec<_> = removed
        .map(|name| format!("the tool {name} was removed"))
        .collect();
    for tool in new {
        let name = str_of(&tool["name"]);
        match old_names.get(name) {
            None => changes.push(format!("the tool {name} was added")),
            Some(before) => {
                let keys = json::entries(before)
                    .chain(json::entries(tool))
                    .map(|(key, _)| key.as_str());
                changes.extend(BTreeSet::from_iter(keys).into_iter().filter_map(|key| {
                    let what = match key {
                        "inputSchema" => "schema",
                        "outputSchema" => "output schema",
                        other => other,
                    };
                    changed(&format!("the {what} of {name}"), &before[key], &tool[key])
                }))
            }
        }
    }
    changes
}

pub fn changed(what: &str, old: &Value, new: &Value) -> Option<String> {
    (old != new).then(|| format!("{what} changed:\n{}", diff(old, new)))
}

fn diff(old: &Value, new: &Value) -> String {
    // JSON on one line, as results often are, is spread out so that the diff can point at a field.
    let lines = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => json::parse(text)
            .ok()
            .filter(|v| v.is_object() || v.is_array())
            .map_or(format!("{text}\n"), |v| format!("{v:#}\n")),
        other => format!("{other:#}\n"),
    };
    let old = lines(old);
    let new = lines(new);
    let diff = TextDiff::configure()
        .timeout(std::time::Duration::from_secs(1))
        .diff_lines(&old, &new);
    let diff = diff.unified_diff().context_radius(1).to_string();
    let lines = diff.lines().filter(|line| !line.starts_with("@@"));
    lines
        .take(DIFF_LINES)
        .map(|line| text::clip(line, 600))
        .collect::<Vec<_>>()
        .join("\n")
}
