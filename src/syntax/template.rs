//! Fills in `{{name}}`, which promptfoo leaves raw in config, options and expectations.
//!
//! A filled value is never read again, so braces in a var stay text.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::late_vars::{LateVars, NO_LATE_VARS};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::text;

static TAG: LazyLock<Regex> = LazyLock::new(|| {
    text::regex(
        r#"(?s)\{%\s*raw\s*%\}(?<raw>.*?)\{%\s*endraw\s*%\}|\{\{"(?<quoted>[{}]?)"\}\}|\{\{\s*(?<path>[A-Za-z_]\w*(?:\.\w+|\[(?:\d+|'[^']*'|"[^"]*")\])*)\s*(?<filter>\|[^{}]*)?\}\}"#,
    )
});

/// What to do with a name that is no var. An environment variable that is not set is always
/// refused.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    /// Braces that are no template of ours are refused too. In a rule they would never match.
    RefuseAnyBraces,
    Refuse,
    Keep,
    /// For text that is no template any more. Only late vars are filled, and all else stays.
    KeepAllButLate,
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub vars: &'a Object,
    pub late: &'a LateVars,
    pub env: &'a dyn Fn(&str) -> Option<String>,
    pub unknown: Unknown,
    pub is_in_regex: bool,
}

impl<'a> Scope<'a> {
    pub fn new(
        vars: &'a Object,
        env: &'a dyn Fn(&str) -> Option<String>,
        unknown: Unknown,
    ) -> Self {
        Self {
            vars,
            late: &NO_LATE_VARS,
            env,
            unknown,
            is_in_regex: false,
        }
    }

    pub fn with_late(self, late: &'a LateVars) -> Self {
        Self { late, ..self }
    }

    pub fn with_unknown(self, unknown: Unknown) -> Self {
        Self { unknown, ..self }
    }

    /// Fills every string. One that is a single placeholder takes the var's own type.
    pub fn fill(&self, value: &mut Value) -> Result<()> {
        match value {
            Value::String(text) if text.contains('{') => {
                *value = match self.whole(text)? {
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
            let path = tag.name("path").map(|path| path.as_str());
            if self.leaves_alone(path) {
                out += whole.as_str();
                continue;
            }
            let Some(path) = path else {
                out += tag
                    .name("raw")
                    .or(tag.name("quoted"))
                    .map_or("", |text| text.as_str());
                continue;
            };
            let found = self.lookup(path)?;
            let value = match tag.name("filter") {
                None => found,
                Some(filter) => default_of(filter.as_str()).map(|default| found.unwrap_or(default)),
            };
            match value {
                Some(value) => out += &json::as_text(&value),
                None if self.keeps(path) => out += whole.as_str(),
                None => return Err(self.unfilled(whole.as_str(), path)),
            }
        }
        Ok(out + self.plain_text(&template[done..])?)
    }

    /// For text that promptfoo has rendered. It leaves a var as it is, with all its placeholders,
    /// when one of them is for a var that it does not have.
    pub fn finish_rendering(&self, text: &str) -> Result<String> {
        if names_in(text).any(|name| self.late.has(name)) {
            return self.with_unknown(Unknown::Keep).fill_text(text);
        }
        // The model would be sent the braces, and be blamed for what it made of them.
        let meant = |name| Some((name, text::nearest(name, self.late.names())?));
        match names_in(text)
            .filter(|name| !self.vars.contains_key(*name))
            .find_map(meant)
        {
            Some((name, meant)) => Err(Failure::config(format!("`{name}` is no var of this test"))
                .hint(format!("Did you mean `{meant}`?"))),
            None => Ok(text.to_owned()),
        }
    }

    /// A late var then matches only itself, whatever characters it has.
    pub fn fill_regex(&self, template: &str) -> Result<String> {
        Self {
            is_in_regex: true,
            ..*self
        }
        .fill_text(template)
    }

    /// Whether a tag is not for this pass. One that keeps braces has no `path`.
    fn leaves_alone(&self, path: Option<&str>) -> bool {
        match path.map(root_of) {
            Some(name) if self.late.has(name) => self.late.is_pending(name),
            _ => self.unknown == Unknown::KeepAllButLate,
        }
    }

    /// Whether a placeholder that has no value stays as text.
    fn keeps(&self, path: &str) -> bool {
        match self.unknown {
            _ if self.late.has(root_of(path)) => false,
            Unknown::RefuseAnyBraces => false,
            // `{{config['key']}}` may be the text of an injection test.
            Unknown::Refuse => path.contains('[') && !self.vars.contains_key(root_of(path)),
            Unknown::Keep | Unknown::KeepAllButLate => !path.starts_with("env."),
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
    pub fn whole(&self, text: &str) -> Result<Option<Value>> {
        match sole_placeholder(text) {
            Some(path) if !self.leaves_alone(Some(path)) => self.lookup(path),
            _ => Ok(None),
        }
    }

    /// The list or map that the suite's author put in a var, when `text` is a placeholder for one.
    pub fn own_structure(&self, text: &str) -> Option<&'a Value> {
        let path = sole_placeholder(text)?;
        if self.late.has(root_of(path)) || self.leaves_alone(Some(path)) {
            return None;
        }
        inside(self.vars.get(root_of(path))?, path).filter(|var| var.is_array() || var.is_object())
    }

    /// The placeholders of a template that have no value, and so stay as braces or become nothing. One
    /// with a filter, or whose name is in a tag such as `{% if name %}`, is meant to be optional.
    pub fn unset_in(&self, template: &str) -> Vec<String> {
        static LOGIC: LazyLock<Regex> = LazyLock::new(|| text::regex(r"(?s)\{%.*?%\}"));
        let is_in_logic = |name| {
            LOGIC
                .find_iter(template)
                .any(|tag| text::mentions(tag.as_str(), name))
        };
        let plain = TAG
            .captures_iter(template)
            .filter(|tag| tag.name("filter").is_none());
        let paths = plain.filter_map(|tag| Some(tag.name("path")?.as_str()));
        let is_unset = |path: &&str| {
            !self.late.has(root_of(path))
                && self
                    .lookup(path)
                    .is_ok_and(|value| value.is_none_or(|value| value.is_null()))
        };
        paths
            .filter(is_unset)
            .filter(|path| !is_in_logic(root_of(path)))
            .map(str::to_owned)
            .collect()
    }

    /// For a step, in which `data/{{job}}` with no job would be all of the data.
    pub fn refuse_empty(&self, value: &Value) -> Result<()> {
        for tag in json::strings(value)
            .into_iter()
            .flat_map(|text| TAG.captures_iter(text))
        {
            let path = tag.name("path").map(|path| path.as_str());
            let Some(path) =
                path.filter(|_| tag.name("filter").is_none() && !self.leaves_alone(path))
            else {
                continue;
            };
            if self
                .lookup(path)?
                .is_some_and(|value| value.is_null() || json::as_text(&value).trim().is_empty())
            {
                return Err(empty(path));
            }
        }
        Ok(())
    }

    /// A late var that the value needs, itself or through a var, and that has no value yet.
    pub fn pending_in(&self, value: &Value) -> Option<String> {
        let names_in = |value| json::strings(value).into_iter().flat_map(names_in);
        let through_vars = names_in(value)
            .filter_map(|name| self.vars.get(name))
            .flat_map(names_in);
        names_in(value)
            .chain(through_vars)
            .find(|name| self.late.is_pending(name))
            .map(str::to_owned)
    }

    fn lookup(&self, path: &str) -> Result<Option<Value>> {
        if let ["env", name] = keys_of(path)[..] {
            return Ok((self.env)(name).map(Value::from));
        }
        let name = root_of(path);
        if let Some(late) = self.late.get(name) {
            let as_regex = |value: &Value| regex::escape(&json::as_text(value)).into();
            let found = inside(late, path);
            return Ok(if self.is_in_regex {
                found.map(as_regex)
            } else {
                found.cloned()
            });
        }
        let mut var = self
            .vars
            .get(name)
            .and_then(|var| inside(var, path))
            .cloned();
        if let Some(var) = &mut var {
            self.with_unknown(Unknown::KeepAllButLate).fill(var)?;
        }
        Ok(var)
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
        } else if let Some(late) = self.late.get(root_of(path)) {
            Failure::config(format!("`{tag}` names nothing in `{}`", root_of(path)))
                .hint(format!("That is {}", text::clip(&late.to_string(), 300)))
        } else {
            let names = self
                .vars
                .keys()
                .map(String::as_str)
                .chain(self.late.names())
                .filter(|name| !name.starts_with("__"));
            Failure::config(format!("`{tag}` names no var of this test")).hint(format!(
                "{} To keep the braces as text, put {{% raw %}} and {{% endraw %}} around them.",
                text::suggest(root_of(path), names)
            ))
        }
    }
}

/// For a placeholder in a step.
fn empty(path: &str) -> Failure {
    Failure::config(format!(
        "`{{{{{path}}}}}` is empty, so the step was not run"
    ))
    .hint(format!(
        "Give it a value, or write `{{{{{path} | default('')}}}}` if it may be empty."
    ))
}

/// The steps of `case.secrets[0]` or `case['api key']`. There is at least one.
fn keys_of(path: &str) -> Vec<&str> {
    static KEY: LazyLock<Regex> = LazyLock::new(|| text::regex(r#"\w+|'[^']*'|"[^"]*""#));
    KEY.find_iter(path)
        .map(|key| key.as_str().trim_matches(['\'', '"']))
        .collect()
}

/// The var that a path starts at.
fn root_of(path: &str) -> &str {
    path.split(['.', '[']).next().unwrap_or(path)
}

/// The part of a var that the rest of its path names.
fn inside<'v>(var: &'v Value, path: &str) -> Option<&'v Value> {
    keys_of(path)[1..].iter().try_fold(var, |value, key| {
        value
            .get(key)
            .or_else(|| value.get(key.parse::<usize>().ok()?))
    })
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

/// The name in a string that is one placeholder and nothing else.
pub fn sole_placeholder(text: &str) -> Option<&str> {
    let tag = TAG
        .captures(text)
        .filter(|tag| tag[0].len() == text.len() && tag.name("filter").is_none())?;
    Some(tag.name("path")?.as_str())
}

/// The vars that `text` has placeholders for.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    TAG.captures_iter(text)
        .filter_map(|tag| Some(root_of(tag.name("path")?.as_str())))
}

/// Whether `text` has a placeholder for the var `name`.
pub fn uses(text: &str, name: &str) -> bool {
    text.contains(name) && names_in(text).any(|used| used == name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn fill(mut value: Value) -> Result<Value> {
        let vars =
            json!({"n": 3, "who": {"name": "{{env.KEY}}"}, "ask": "{{n}} for {{ticket.title}}"});
        let env = |name: &str| (name == "KEY").then(|| "k".to_owned());
        let mut late = LateVars::default();
        late.set(
            "ticket",
            json!({"id": 7, "title": "{{env.KEY}} {{ticket.id}}"}),
        );
        late.add_pending("order");
        Scope::new(vars.as_object().unwrap(), &env, Unknown::Refuse)
            .with_late(&late)
            .fill(&mut value)?;
        Ok(value)
    }

    #[test]
    fn a_late_var_is_filled_once_even_through_a_var_and_a_pending_one_waits() {
        assert_eq!(
            fill(json!(["{{ticket.id}}", "{{ask}}", "{{order.id}}"])).unwrap(),
            json!([7, "{{n}} for {{env.KEY}} {{ticket.id}}", "{{order.id}}"])
        );
        let failure = fill(json!("{{ticket.idd}}")).unwrap_err();
        assert!(
            failure
                .to_string()
                .contains("names nothing in `ticket`\nThat is {\"id\":7")
        );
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
