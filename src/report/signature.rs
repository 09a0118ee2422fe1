//! What a test is recognised by, in a row and in promptfoo's copy of the config.

use serde_json::Value;

use crate::json::{self, Object};
use crate::text;

#[derive(Default, PartialEq)]
pub struct TestSignature {
    pub id: Option<String>,
    pub description: Option<String>,
    pub vars: Object,
}

impl TestSignature {
    pub fn name(&self) -> String {
        self.id
            .clone()
            .or(self.description.clone())
            .unwrap_or_else(|| {
                text::clip(&text::list(self.vars.values().map(json::as_text), 3), 80).into_owned()
            })
    }

    /// A list of values, a file or a template in the config is something else in a row.
    pub fn describes(&self, ran: &Self) -> bool {
        if self.id.is_some() {
            return self.id == ran.id;
        }
        let has_var = |(name, value): (&String, &Value)| {
            value.is_array()
                || !json::strings(value).into_iter().all(is_as_written)
                || ran.vars.get(name) == Some(value)
        };
        (self.description.is_none() || self.description == ran.description)
            && self.vars.iter().all(has_var)
    }
}

/// Whether promptfoo leaves a text of the config as it is.
pub fn is_as_written(text: &str) -> bool {
    !text.is_empty()
        && !["{{", "{%", "file://", "package:", "[REDACTED]"]
            .iter()
            .any(|sign| text.contains(sign))
        && !text.ends_with('\n')
}

/// A metadata value as text. `false` and blank text are no value.
pub fn as_words(value: Option<Value>) -> Option<String> {
    let value = value.filter(|value| *value != false && !value.is_null())?;
    let words = json::as_text(&value).trim().to_owned();
    (!words.is_empty()).then_some(words)
}

pub fn is_critical(value: Option<Value>) -> bool {
    as_words(value).is_some_and(|word| !word.eq_ignore_ascii_case("false"))
}
