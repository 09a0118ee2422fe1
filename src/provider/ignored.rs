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
use crate::syntax::late_vars::{LateVars, SANDBOX, TODAY};
use crate::syntax::template::{self, Scope};
use crate::text;
use crate::trace::{Call, Warning, WarningCode};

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

/// promptfoo renders such a placeholder in the prompt as nothing, and elsewhere it stays as braces.
/// The model is then not asked what the test means to ask.
pub fn unset_vars(test: &Test, config: &Config, scope: Scope) -> Option<Warning> {
    // A judge's prompt is no template, and with no model nobody reads the prompt.
    let is_read = test.grading.is_none() && !config.is_steps_only();
    let template = test.template.as_deref().filter(|_| is_read);
    let mut unset = scope.unset_in(template.unwrap_or_default());
    unset.extend(config.unset_vars.clone());
    // Braces in a var may be its own text, unless they nearly name another.
    let names = || {
        test.vars
            .keys()
            .map(String::as_str)
            .filter(|name| !name.starts_with("__"))
    };
    let in_vars = test
        .vars
        .values()
        .flat_map(json::strings)
        .flat_map(|text| scope.unset_in(text));
    unset.extend(in_vars.filter(|name| text::nearest(name, names().chain([TODAY])).is_some()));
    let name = unset.first()?;
    let advice = match text::nearest(name, names()).filter(|meant| meant != name) {
        Some(meant) => format!("Did you mean `{meant}`?"),
        None if name == TODAY => "Add `today: true` to its options.".into(),
        None => format!("Set it, or write `{{{{{name} | default('')}}}}` if it is optional."),
    };
    let message =
        format!("the prompt has `{{{{{name}}}}}`, and the test has no such var. {advice}");
    Some(Warning::new(WarningCode::VarUnset, message))
}

/// promptfoo fills in its own assertions from the test's vars, and would put nothing for a late one.
pub fn check_late_vars_in_assertions(test: &Test, late: &LateVars) -> Result<()> {
    let is_late = |name: &str| late.has(name) || [SANDBOX, TODAY].contains(&name);
    // A var that uses a late one reaches the assertion with its braces.
    let is_unfilled = |name: &&str| match test.vars.get(*name) {
        Some(var) => json::strings(var)
            .into_iter()
            .flat_map(template::names_in)
            .any(|inner| late.has(inner)),
        None => is_late(name),
    };
    for assertion in test.assertions.iter().flatten() {
        let texts = json::strings(&assertion["value"]).into_iter();
        if let Some(name) = texts.flat_map(template::names_in).find(is_unfilled) {
            let kind = json::str_of(&assertion["type"]);
            return Err(Failure::config(format!("the `{kind}` assertion uses `{name}`, whose value comes too late for promptfoo to fill in"))
                .hint("Check it with a rule of `expect`, such as `answer`, or read `context.metadata` in a `javascript` assertion."));
        }
    }
    Ok(())
}

/// A client makes its own requests, so it takes only the model's name, address and key.
pub fn by_client(config: &Config) -> Option<Warning> {
    let keys = config.client.as_ref()?;
    let model = &config.model;
    let mut ignored: Vec<_> = model.sampling.given().keys().cloned().collect();
    let others = [
        (
            "model",
            keys.preset.is_none() && model.model.is_some() && config.user.is_none(),
        ),
        ("toolSearch", config.tool_search),
        ("resultView", !config.result_view.is_text()),
        ("tool_choice", model.choice_of_tools().is_some()),
        (
            "passthrough",
            !model.passthrough.is_empty() || !model.extra_body.is_empty(),
        ),
        (
            "headers",
            !model.headers.is_empty() || !model.headers_envar.is_empty(),
        ),
    ];
    ignored.extend(
        others
            .iter()
            .filter(|(_, is_given)| *is_given)
            .map(|(key, _)| (*key).to_owned()),
    );
    let names = text::list(ignored.iter().map(|key| format!("`{key}`")), 9);
    let message = format!("the client has settings of its own, and is not given {names}");
    (!ignored.is_empty()).then(|| Warning::new(WarningCode::SettingIgnored, message))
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
    if !Rules::are_in(&expect::parsed(expected)) || assertions.iter().any(may_read_the_trace) {
        return Ok(());
    }
    Err(Failure::config("nothing checks the test's `metadata.expected`")
        .hint("Add {type: javascript, value: package:promptfoo-mcp-eval:expect} to `defaultTest.assert`."))
}

/// An assertion in code, unless it is a judge of ours.
pub fn may_read_the_trace(assertion: &Value) -> bool {
    let kind = json::str_of(&assertion["type"]);
    let is_code = ["javascript", "python", "ruby", "webhook"]
        .iter()
        .any(|code| kind.ends_with(code));
    let value = json::str_of(&assertion["value"]);
    is_code && (!value.starts_with("package:promptfoo-mcp-eval:") || value.ends_with(":expect"))
}

/// A step of `verify` is often a check of its own, and must not fail unseen.
pub fn check_failed_steps(test: &Test, steps: &[Call]) -> Result<()> {
    let failed = steps.iter().find(|step| step.is_error);
    let (Some(failed), Some(assertions)) = (failed, &test.assertions) else {
        return Ok(());
    };
    let has_the_rule = |rules: &Value| json::strings(&expect::parsed(rules)).contains(&"verify");
    let looks = |assertion: &Value| match assertion.get("config") {
        Some(rules) => {
            has_the_rule(rules) || test.metadata.get("expected").is_some_and(has_the_rule)
        }
        None => may_read_the_trace(assertion),
    };
    if assertions.iter().any(looks) {
        return Ok(());
    }
    Err(Failure::config(format!(
        "the `verify` step `{}` failed, and no rule looks at it: {}",
        failed.name, failed.output
    ))
    .hint("Add the rule `verify: [{}]`, with one entry for each step."))
}

pub fn check_steps_only(config: &Config, options: &Object) -> Result<()> {
    if !config.is_steps_only() {
        return Ok(());
    }
    if config.verify.is_empty() {
        return Err(Failure::config(
            "with `model: none` and no `verify` step, the test has no result",
        )
        .hint("Add `verify: [{tool, args}]` to its options, and a `verify` rule to check that."));
    }
    if options.get("user").is_some_and(Value::is_object) {
        return Err(Failure::config(
            "with `model: none` there is no conversation, so the test's `user` would never speak",
        )
        .hint("Remove `user` from its options, or give it a model."));
    }
    Ok(())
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
