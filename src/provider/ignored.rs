//! Finds what a test says that would have no effect. It is an error where the test cannot mean it,
//! and a warning where it may.

use serde_json::Value;

use super::Test;
use crate::config::{self, Config};
use crate::expect::{self, Rules};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::model::Model;
use crate::model::dialect::Api;
use crate::trace::{Warning, WarningCode};

/// `settings` is the config under the test's `options`, and `template` its prompt.
pub fn warnings(
    settings: &Object,
    options: &Object,
    vars: &Object,
    template: Option<&str>,
) -> Vec<Warning> {
    let mut messages = Vec::new();
    for key in config::ignored_options(options) {
        messages.push(format!(
            "`{key}` in the test's options is no setting of promptfoo's or ours, so it does nothing"
        ));
    }
    // The prompt, a setting or another var may be what a var is for.
    let texts = || {
        settings
            .values()
            .chain(vars.values())
            .flat_map(json::strings)
            .chain(template)
    };
    let is_unused = |name: &str| {
        vars.get(name)
            .is_some_and(|value| !value.is_null() && value != "")
            && !texts().any(|text| text.contains("{{") && text.contains(name))
    };
    let user = settings
        .get("user")
        .filter(|user| !user.is_string())
        .unwrap_or(&Value::Null);
    for name in ["instructions", "initialMessages"] {
        if user.is_null() && is_unused(name) {
            messages.push(format!("the test has the var `{name}`, which is not used without `user`. Add `user: {{}}` to the provider's config"));
        }
    }
    let has_brief = user.get("instructions").is_some()
        || (!user.is_null() && *user != false && is_unused("instructions"));
    if has_brief && settings.get("execute") == Some(&false.into()) {
        messages.push(
            "`execute: false` asks the model once, so the simulated user does not play".into(),
        );
    }
    messages
        .into_iter()
        .map(|message| Warning::new(WarningCode::SettingIgnored, message))
        .collect()
}

/// The key may be meant as a system prompt or as a simulated user's brief. Only with the Responses
/// API does promptfoo read it, as the first.
pub fn check_instructions(config: &Config, model: &Model) -> Result<()> {
    if config.instructions.is_none() || model.endpoint.api == Api::Responses {
        return Ok(());
    }
    Err(Failure::config(format!("`instructions` is a setting of the Responses API, which {} does not use", model.endpoint.id))
        .hint("For a system prompt, write `system`. For a simulated user, write `user: {instructions: ...}`."))
}

/// Rules that no assertion reads would let any run pass. An assertion in code may be reading them.
pub fn check_expected(test: &Test) -> Result<()> {
    let (Some(expected), Some(assertions)) = (test.metadata.get("expected"), &test.assertions)
    else {
        return Ok(());
    };
    let is_code = |one: &Value| {
        ["javascript", "python", "ruby", "webhook"]
            .iter()
            .any(|kind| json::str_of(&one["type"]).ends_with(kind))
    };
    let is_our_judge = |one: &Value| {
        let value = json::str_of(&one["value"]);
        value.starts_with("package:promptfoo-mcp-eval:") && !value.ends_with(":expect")
    };
    if !Rules::are_in(&expect::parsed(expected))
        || assertions
            .iter()
            .any(|one| is_code(one) && !is_our_judge(one))
    {
        return Ok(());
    }
    Err(Failure::config("nothing checks the test's `metadata.expected`")
        .hint("Add {type: javascript, value: package:promptfoo-mcp-eval:expect} to `defaultTest.assert`."))
}

/// A test that says `execute: false` itself has switched its provider's script off.
pub fn check_turns(config: &mut Config, options: &Object) -> Result<()> {
    let asks_once = config.asks_once();
    let Some(user) = config
        .user
        .as_mut()
        .filter(|user| asks_once && !user.turns.is_empty())
    else {
        return Ok(());
    };
    let has_own_turns = options
        .get("user")
        .is_some_and(|user| user.get("turns").is_some());
    if options.contains_key("execute") && !has_own_turns {
        user.turns.clear();
        return Ok(());
    }
    Err(Failure::config("`execute: false` asks the model once, so `user.turns` would never be sent")
        .hint("Put the earlier turns in the prompt as a history, or use `readOnly` or `stubs` in place of `execute: false`."))
}
