//! promptfoo tests whose text stays text.

use serde_json::{Value, json};

use crate::config::PromptRole;
use crate::driver::opening;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};

pub const EXPECT: &str = "package:promptfoo-mcp-eval:expect";

#[derive(Default)]
pub struct Case {
    pub id: Option<String>,
    /// What its tools returned, if it took place and nobody wrote it as a test.
    pub logged_results: Option<Value>,
    /// Messages that come before the request.
    pub history: Vec<Value>,
    pub request: String,
    /// The test's `options`, already as templates.
    pub options: Object,
    /// What those options need.
    pub vars: Object,
    /// Rules for `expect`.
    pub rules: Value,
    /// Such as the category and notes.
    pub metadata: Object,
}

impl Case {
    /// The request is the var `prompt`, which promptfoo sends when a suite has no `prompts`.
    /// `message` repeats it for the suites in our docs.
    pub fn into_test(self) -> Value {
        let mut metadata: Value = self
            .id
            .clone()
            .map(|id| ("id".to_owned(), id.into()))
            .into_iter()
            .chain(self.metadata)
            .collect();
        let mut description = Value::from(
            self.id
                .unwrap_or_else(|| crate::text::clip(&self.request, 80).into()),
        );
        // These are never rendered, so a space is the only way to keep promptfoo from opening a
        // file.
        for label in [&mut metadata, &mut description] {
            json::rewrite_strings(label, &mut |text| {
                text.starts_with("file://").then(|| format!(" {text}"))
            });
        }
        // A request that reads as a list of messages is sent as the text of one.
        let is_plain = self.history.is_empty()
            && opening::messages_of(&self.request, PromptRole::User)
                .is_ok_and(|read| read == [json!({"role": "user", "content": self.request})]);
        let request = if is_plain {
            self.request
        } else {
            let mut messages = self.history;
            messages.push(json!({"role": "user", "content": self.request}));
            json::to_text(messages)
        };
        let mut vars = self.vars;
        vars.insert("prompt".into(), escape(&request).into());
        vars.insert("message".into(), "{{prompt}}".into());
        let mut rules = self.rules;
        escape_values(&mut rules);
        let test = json!({
            "description": description,
            "vars": vars,
            "options": self.options,
            "metadata": metadata,
            "assert": [{"type": "javascript", "value": EXPECT, "config": rules}],
        });
        json::pick(&test, |key| key != "options" || !self.options.is_empty())
    }
}

/// A template that renders as exactly `text`, in promptfoo and in our rules. `{% raw %}` would not
/// do: promptfoo fills in `{{name}}` before it renders.
pub fn escape(text: &str) -> String {
    const NOTHING: &str = r#"{{""}}"#;
    let has_syntax = ["{{", "{%", "{#", "#}"]
        .iter()
        .any(|opening| text.contains(opening));
    let brace = |c: char| {
        if has_syntax && (c == '{' || c == '}') {
            format!("{{{{\"{c}\"}}}}")
        } else {
            c.into()
        }
    };
    let start = if text.starts_with("file://") || text.starts_with("package:") {
        NOTHING
    } else {
        ""
    };
    // promptfoo drops the last line break of a var.
    let end = if text.ends_with('\n') { NOTHING } else { "" };
    format!(
        "{start}{}{end}",
        text.chars().map(brace).collect::<String>()
    )
}

fn escape_values(value: &mut Value) {
    match value {
        Value::String(text) => *text = escape(text),
        Value::Array(items) => {
            for item in items {
                escape_values(item);
            }
        }
        Value::Object(object) => {
            for item in object.values_mut() {
                escape_values(item);
            }
        }
        _ => {}
    }
}

/// YAML in which every string is quoted, so that none can be read as a date, a number or an alias.
pub fn to_yaml(value: &impl serde::Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(value, options)
        .map_err(|error| Failure::config(format!("cannot write YAML: {error}")))
}

/// The same with one line for each key of a test.
pub fn to_short_yaml(tests: &[Value]) -> Result<String> {
    let mut lines = String::new();
    for test in tests {
        for (index, (key, value)) in json::entries(test).enumerate() {
            let value = match value {
                Value::Object(_) => to_yaml(&serde_saphyr::FlowMap(value))?,
                Value::Array(_) => to_yaml(&serde_saphyr::FlowSeq(value))?,
                _ => to_yaml(value)?,
            };
            lines += &format!(
                "{} {key}: {}\n",
                if index == 0 { '-' } else { ' ' },
                value.trim_end()
            );
        }
    }
    Ok(lines)
}
