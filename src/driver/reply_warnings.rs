//! Notices an answer that was probably meant as something else.

use crate::model::wire::WireCatalog;
use crate::trace::{Warning, WarningCode};
use crate::{json, text};

/// For a reply that ended its turn with no call.
pub fn about(answer: &str, catalog: &WireCatalog) -> Option<Warning> {
    if answer.trim().is_empty() {
        let message = "the model ended a turn with no text and no call";
        return Some(Warning::new(WarningCode::EmptyReply, message));
    }
    let objects = json::objects_in(answer);
    let is_in_json = |name: &str| {
        objects.iter().any(|object| {
            let function = &object["function"];
            [
                &object["name"],
                &object["tool"],
                function,
                &function["name"],
            ]
            .iter()
            .any(|value| *value == name)
        })
    };
    let is_in_markup = |name: &str| {
        let signs = ["<tool_call>", "<function=", &format!("{name}(")];
        text::mentions(answer, name) && signs.iter().any(|sign| answer.contains(sign))
    };
    let mut names = catalog.tools.iter().map(|tool| tool.name.as_str());
    let name = names.find(|name| is_in_json(name) || is_in_markup(name))?;
    let message = format!(
        "the model wrote what looks like a call to `{name}` as text, so no call was made. \
         Its chat template may not support tools"
    );
    Some(Warning::new(WarningCode::CallAsText, message))
}
