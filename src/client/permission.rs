//! Answers to a client's `session/request_permission`.

use serde_json::{Value, json};

use crate::json::{self, str_of};

/// An answer for this call alone is preferred, since a lasting one is saved in the client's home.
pub fn answer(request: &Value, is_allowed: bool) -> Value {
    let kinds = if is_allowed {
        ["allow_once", "allow_always"]
    } else {
        ["reject_once", "reject_always"]
    };
    let options = json::items(&request["options"]);
    let of_kind = |kind: &&str| options.iter().find(|option| option["kind"] == *kind);
    match kinds.iter().find_map(of_kind) {
        Some(option) => json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

/// Codex puts a server's question that has no fields as a request for permission.
pub fn stands_for(request: &Value, question: &Value) -> bool {
    let has_fields = json::entries(&question["requestedSchema"]["properties"]).count() > 0;
    !has_fields && json::strings(request).contains(&str_of(&question["message"]))
}
