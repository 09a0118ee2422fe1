//! Finds what a test says that would have no effect. It is an error where the test cannot mean it,
//! and a warning where it may.

use serde_json::Value;

use crate::config::{self, Config};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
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
    let user = settings.get("user").unwrap_or(&Value::Null);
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
