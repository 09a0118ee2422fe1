//! Names what a model would now read differently.

use serde_json::Value;
use similar::TextDiff;

use crate::json::{self, str_of};
use crate::text;

const DIFF_LINES: usize = 30;

/// The first difference between two views, with a diff; `None` when they are the same.
pub fn between(old: &Value, new: &Value) -> Option<String> {
    changed("the model's settings", &old["settings"], &new["settings"])
        .or_else(|| in_tools(json::items(&old["tools"]), json::items(&new["tools"])))
        .or_else(|| changed("the system prompt or the server's instructions", &old["system"], &new["system"]))
        .or_else(|| in_messages(json::items(&old["messages"]), json::items(&new["messages"])))
}

/// How two catalogs differ, a line and perhaps a diff for each tool.
pub fn tool_changes(old: &[Value], new: &[Value]) -> Vec<String> {
    let find = |tools: &'_ [Value], name: &Value| tools.iter().position(|tool| tool["name"] == *name);
    let removed = old.iter().filter(|tool| find(new, &tool["name"]).is_none());
    let mut changes: Vec<_> =
        removed.map(|tool| format!("the tool {} was removed", str_of(&tool["name"]))).collect();
    for tool in new {
        let name = str_of(&tool["name"]);
        let Some(before) = find(old, &tool["name"]).map(|index| &old[index]) else {
            changes.push(format!("the tool {name} was added"));
            continue;
        };
        for (key, what) in [
            ("description", "description"),
            ("inputSchema", "schema"),
            ("outputSchema", "output schema"),
            ("annotations", "annotations"),
            ("title", "title"),
        ] {
            changes.extend(changed(&format!("the {what} of {name}"), &before[key], &tool[key]));
        }
    }
    changes
}

fn in_tools(old: &[Value], new: &[Value]) -> Option<String> {
    if old == new {
        return None;
    }
    let changes = tool_changes(old, new);
    let rest =
        changes.len().checked_sub(5).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more changes"));
    let shown: Vec<_> = changes.into_iter().take(5).chain(rest).collect();
    Some(if shown.is_empty() { "the order of the tools changed".into() } else { shown.join("\n") })
}

fn in_messages(old: &[Value], new: &[Value]) -> Option<String> {
    let Some((before, now)) = old.iter().zip(new).find(|(before, now)| before != now) else {
        return (old.len() != new.len()).then(|| "the number of messages changed".into());
    };
    let mut results = json::items(&before["results"]).iter().zip(json::items(&now["results"]));
    let in_result = results.find(|(before, now)| before != now).and_then(|(before, now)| {
        let said = |result: &Value| {
            result
                .get("result")
                .cloned()
                .unwrap_or_else(|| format!("Error: {}", str_of(&result["error"])).into())
        };
        changed(&format!("the result of {}", str_of(&now["tool"])), &said(before), &said(now))
    });
    in_result
        .or_else(|| changed("a message", &before["user"], &now["user"]))
        .or_else(|| changed("the history", before, now))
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
    let (old, new) = (lines(old), lines(new));
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
    let diff = diff.unified_diff().context_radius(1).to_string();
    let lines = diff.lines().filter(|line| !line.starts_with("@@"));
    lines.take(DIFF_LINES).map(|line| text::clip(line, 600)).collect::<Vec<_>>().join("\n")
}
