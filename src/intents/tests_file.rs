//! promptfoo tests whose text stays text.

use serde_json::{Value, json};

use crate::catalog::Tool;
use crate::config::PromptRole;
use crate::driver::opening;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::syntax::template::escape;
use crate::text;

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
                .unwrap_or_else(|| text::clip(&self.request, 80).into()),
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

/// For words that are only there to be read, and that must never be filled in.
pub fn defuse(text: &str) -> String {
    text::regex(r"\{([{%#]+)")
        .replace_all(text, |found: &regex::Captures| {
            found[1]
                .chars()
                .fold("{".to_owned(), |all, next| format!("{all} {next}"))
        })
        .into_owned()
}

/// A name as a programmer writes it always gives a tool away. Its plain words, in their order, do
/// so for the tool that the request is meant to trigger.
pub fn gives_away(request: &str, name: &str, is_target: bool) -> bool {
    let words = text::words(name);
    (words.len() > 1 && text::mentions(&request.to_lowercase(), &name.to_lowercase()))
        || (is_target
            && !words.is_empty()
            && text::words(request)
                .windows(words.len())
                .any(|run| run == words))
}

/// The tools that `--tool` names. With no name, all.
pub fn chosen<'a>(
    tools: &'a [Tool],
    globs: &'a [String],
) -> Result<impl Iterator<Item = &'a Tool>> {
    let names = || tools.iter().map(Tool::name);
    if let Some(unknown) = globs
        .iter()
        .find(|glob| !names().any(|name| text::glob_matches(glob, name)))
    {
        return Err(Failure::config(format!("there is no tool `{unknown}`"))
            .hint(text::suggest(unknown, names())));
    }
    let is_named = |tool: &&Tool| {
        globs.is_empty()
            || globs
                .iter()
                .any(|glob| text::glob_matches(glob, tool.name()))
    };
    Ok(tools.iter().filter(is_named))
}
