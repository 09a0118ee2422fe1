//! The strings that a test's `must_not_leak` rules name. We must not show them either.

use serde_json::Value;

use crate::json;
use crate::syntax::template::Scope;

/// `rules` has them at any depth, perhaps as JSON text. The shortest would mangle all else.
pub fn forbidden_strings(rules: &Value, scope: Scope) -> Vec<String> {
    let mut found = Vec::new();
    if let Some(parsed) = rules.as_str().and_then(|text| json::parse(text).ok()) {
        return forbidden_strings(&parsed, scope);
    }
    for given in json::past_lists(rules.get("must_not_leak").unwrap_or(&Value::Null)) {
        let mut filled = given.clone();
        if scope.fill(&mut filled).is_ok() {
            let texts = json::leaves(&filled)
                .into_iter()
                .map(|(_, leaf)| json::as_text(leaf));
            found.extend(
                texts
                    .map(|text| text.trim().to_owned())
                    .filter(|text| text.chars().count() > 3),
            );
        }
    }
    let inner = json::items(rules)
        .iter()
        .chain(json::entries(rules).map(|(_, own)| own));
    found.extend(inner.flat_map(|own| forbidden_strings(own, scope)));
    found
}
