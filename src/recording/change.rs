//! Names what a model would now read differently.

use serde_json::Value;

use crate::catalog::change::{changed, of_tools};
use crate::json::{self, str_of};

/// The first difference between two views, with a diff; `None` when they are the same.
pub fn between(old: &Value, new: &Value) -> Option<String> {
    changed("the model's settings", &old["settings"], &new["settings"])
        .or_else(|| in_tools(json::items(&old["tools"]), json::items(&new["tools"])))
        .or_else(|| {
            changed(
                "the system prompt or the server's instructions",
                &old["system"],
                &new["system"],
            )
        })
        .or_else(|| in_messages(json::items(&old["messages"]), json::items(&new["messages"])))
}

fn in_tools(old: &[Value], new: &[Value]) -> Option<String> {
    if old == new {
        return None;
    }
    let changes = of_tools(old, new);
    let rest = changes
        .len()
        .checked_sub(5)
        .filter(|rest| *rest > 0)
        .map(|rest| format!("and {rest} more changes"));
    let shown: Vec<_> = changes.into_iter().take(5).chain(rest).collect();
    Some(if shown.is_empty() {
        "the order of the tools changed".into()
    } else {
        shown.join("\n")
    })
}

fn in_messages(old: &[Value], new: &[Value]) -> Option<String> {
    let Some((before, now)) = old.iter().zip(new).find(|(before, now)| before != now) else {
        return (old.len() != new.len()).then(|| "the number of messages changed".into());
    };
    let mut results = json::items(&before["results"])
        .iter()
        .zip(json::items(&now["results"]));
    let in_result = results
        .find(|(before, now)| before != now)
        .and_then(|(before, now)| {
            let said = |result: &Value| {
                result
                    .get("result")
                    .cloned()
                    .unwrap_or_else(|| format!("Error: {}", str_of(&result["error"])).into())
            };
            changed(
                &format!("the result of {}", str_of(&now["tool"])),
                &said(before),
                &said(now),
            )
        });
    in_result
        .or_else(|| changed("a message", &before["user"], &now["user"]))
        .or_else(|| changed("the history", before, now))
}
