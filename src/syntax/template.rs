//! Fills in `{{name}}`, which promptfoo leaves raw in config, options and expectations.
//!
//! A filled value is never read again, so braces in a var stay text.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::text;

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)\{%\s*raw\s*%\}(?<raw>.*?)\{%\s*endraw\s*%\}|\{\{"(?<quoted>[{}]?)"\}\}|\{\{\s*(?<path>[A-Za-z_]\w*(?:\.\w+|\[(?:\d+|'[^']*'|"[^"]*")\])*)\s*(?<filter>\|[^{}]*)?\}\}"#)
        .expect("a valid pattern")
});

/// What to do with a name that is no var. An environment variable that is not set is always
/// refused.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    /// Braces that are no template of ours are refused too. In a rule they would never match.
    RefuseAnyBraces,
    Refuse,
    Keep,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub vars: &'a Object,
    pub env: &'a dyn Fn(&str) -> Option<String>,
    pub unknown: Unknown,
}

impl Scope<'_> {
    /// Fills every string. One that is a single placeholder takes the var's own type.
    pub fn fill(&self, value: &mut Value) -> Result<()> {
        match value {
            Value::String(text) if text.contains('{') => {
                *value = match self.whole(text) {
                    Some(var) => var,
                    None => self.fill_text(text)?.into(),
                };
            }
            Value::Array(items) => {
                for item in items {
                    self.fill(item)?;
                }
            }
            Value::Object(object) => {
                for item in object.values_mut() {
                    self.fill(item)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn fill_text(&self, template: &str) -> Result<String> {
        let mut out = String::new();
        let mut done = 0;
        for tag in TAG.captures_iter(template) {
            let whole = tag.get_match();
            out += self.plain_text(&template[done..whole.start()])?;
            done = whole.end();
            let Some(path) = tag.name("path").map(|path| path.as_str()) else {
                out += tag
                    .name("raw")
                    .or(tag.name("quoted"))
                    .map_or("", |text| text.as_str());
                continue;
            };
            let value = match tag.name("filter") {
                None => self.lookup(path),
                Some(filter) => {
                    default_of(filter.as_str()).map(|default| self.lookup(path).unwrap_or(default))
                }
            };
            match value {
                Some(value) => out += &json::as_text(&value),
                None if self.keeps(path) => out += whole.as_str(),
                None => return Err(self.unfilled(whole.as_str(), path)),
            }
        }
        Ok(out + self.plain_text(&template[done..])?)
    }

    /// Whether a placeholder that has no value stays as text.
    fn keeps(&self, path: &str) -> bool {
        match self.unknown {
            Unknown::RefuseAnyBraces => false,
            // `{{config['key']}}` may be the text of an injection test.
            Unknown::Refuse => path.contains('[') && !self.vars.contains_key(keys_of(path)[0]),
            Unknown::Keep => !path.starts_with("env."),
        }
    }

    fn plain_text<'t>(&self, text: &'t str) -> Result<&'t str> {
        let has_braces = text.contains("{{") || (text.contains("{%") && text.contains("%}"));
        if has_braces && self.unknown == Unknown::RefuseAnyBraces {
            return Err(Failure::config(format!(
                "`{}` has a template that cannot be filled in here",
                text::clip(text, 80)
            ))
            .hint(
                "Put the finished value in a var, and write {{name}}. To keep the braces as text, \
                       put {% raw %} and {% endraw %} around them.",
            ));
        }
        Ok(text)
    }

    /// The var's value, when `text` is one placeholder and nothing else.
    pub fn whole(&self, text: &str) -> Option<Value> {
        self.lookup(sole_placeholder(text)?)
    }

    fn lookup(&self, path: &str) -> Option<Value> {
        let keys = keys_of(path);
        if let ["env", name] = keys[..] {
            return (self.env)(name).map(Value::from);
        }
        let mut keys = keys.into_iter();
        let root = self.vars.get(keys.next()?)?;
        keys.try_fold(root, |value, key| {
            value
                .get(key)
                .or_else(|| value.get(key.parse::<usize>().ok()?))
        })
        .cloned()
    }

    fn unfilled(&self, tag: &str, path: &str) -> Failure {
        if tag.contains('|') {
            Failure::config(format!(
                "`{tag}` has a filter, and only `default` is applied here"
            ))
            .hint("Put the finished value in a var of its own.")
        } else if let Some(name) = path.strip_prefix("env.") {
            Failure::config(format!(
                "`{tag}` needs the environment variable {name}, which is not set"
            ))
            .hint(format!(
                "Set {name}, or pass it with promptfoo's --env-file."
            ))
        } else {
            let names = self
                .vars
                .keys()
                .map(String::as_str)
                .filter(|name| !name.starts_with("__"));
            Failure::config(format!("`{tag}` names no var of this test")).hint(format!(
                "{} To keep the braces as text, put {{% raw %}} and {{% endraw %}} around them.",
                text::suggest(path, names)
            ))
        }
    }
}

/// The steps of `case.secrets[0]` or `case['api key']`. There is at least one.
fn keys_of(path: &str) -> Vec<&str> {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\w+|'[^']*'|"[^"]*""#).expect("a valid pattern"));
    KEY.find_iter(path)
        .map(|key| key.as_str().trim_matches(['\'', '"']))
        .collect()
}

/// The value in `| default('x')`, the one filter that we apply.
fn default_of(filter: &str) -> Option<Value> {
    let argument = filter[1..]
        .trim()
        .strip_prefix("default(")?
        .strip_suffix(')')?
        .trim();
    let quoted = argument
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''))
        .filter(|text| !text.contains('\''));
    quoted
        .map(Value::from)
        .or_else(|| json::parse(argument).ok())
}

/// The name in a string that is one placeholder and nothing else.
pub fn sole_placeholder(text: &str) -> Option<&str> {
    let tag = TAG
        .captures(text)
        .filter(|tag| tag[0].len() == text.len() && tag.name("filter").is_none())?;
    Some(tag.name("path")?.as_str())
}

/// Whether `text` has a placeholder for the var `name`.
pub fn uses(text: &str, name: &str) -> bool {
    text.contains(name)
        && TAG
            .captures_iter(text)
            .any(|tag| tag.name("path").is_some_and(|path| path.as_str() == name))
}

/// The text with that one var filled in and all else as it was, or `None` when it is not used.
pub fn fill_one(text: &str, name: &str, value: &str) -> Option<String> {
    let fill = |tag: &regex::Captures| {
        if tag.name("path").is_some_and(|path| path.as_str() == name) {
            value
        } else {
            &tag[0]
        }
        .to_owned()
    };
    uses(text, name).then(|| TAG.replace_all(text, fill).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn fill(mut value: Value) -> Result<Value> {
        let vars = json!({"n": 3, "who": {"name": "{{env.KEY}}"}});
        let env = |name: &str| (name == "KEY").then(|| "k".to_owned());
        Scope {
            vars: vars.as_object().unwrap(),
            env: &env,
            unknown: Unknown::Refuse,
        }
        .fill(&mut value)?;
        Ok(value)
    }

    #[test]
    fn fills_once_and_keeps_types() {
        let filled = fill(json!([
            "{{ n }}",
            "{{n}} by {{who.name}}",
            "{{env.KEY}}",
            "{% raw %}{{n}}{% endraw %}"
        ]));
        assert_eq!(
            filled.unwrap(),
            json!([3, "3 by {{env.KEY}}", "k", "{{n}}"])
        );
    }

    #[test]
    fn names_what_is_missing() {
        assert!(
            fill(json!("{{env.MCP_URL}}"))
                .unwrap_err()
                .message
                .contains("variable MCP_URL")
        );
        assert!(
            fill(json!("a {{card}}"))
                .unwrap_err()
                .message
                .contains("`{{card}}` names no var")
        );
    }
}
