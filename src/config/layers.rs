//! From a provider's config and a test's options and vars to one checked [`Config`].

use std::path::Path;
use std::sync::LazyLock;

use serde_json::Value;

use super::sampling::{FORMAT_KEYS, vendor_keys};
use super::{
    AllowedCall, Config, Env, ModelConfig, Role, Sampling, Skill, Step, User, client_file, decode,
    keys_of,
};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::syntax::late_vars::LateVars;
use crate::syntax::template::{self, Scope, Unknown};
use crate::text::is_among;
use crate::{files, text};

struct Keys {
    provider: Vec<String>,
    user: Vec<String>,
    model: Vec<String>,
    sampling: Vec<String>,
}

static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys {
    provider: [keys_of::<Config>(), vec!["user".into()]].concat(),
    user: keys_of::<User>(),
    model: keys_of::<ModelConfig>(),
    sampling: keys_of::<Sampling>(),
});

/// `own` and the model's keys, less those of single vendors.
fn with_model_keys(own: &[String]) -> impl Iterator<Item = &str> + Clone {
    own.iter()
        .chain(&KEYS.model)
        .chain(&KEYS.sampling)
        .map(String::as_str)
}

fn is_known(key: &str, own: &[String]) -> bool {
    with_model_keys(own).any(|known| known == key) || vendor_keys().any(|known| known == key)
}

pub fn is_of_the_model(key: &str) -> bool {
    is_known(key, &[])
}

const OPTIONS_OF_PROMPTFOO: &str = "prefix suffix postprocess transform transformVars \
    storeOutputAs rubricPrompt provider factuality disableVarExpansion disableConversationVar \
    disableDefaultAsserts runSerially repeat";

/// The options of a test that are ours. promptfoo's own arrive among them.
pub fn own_options(options: &Object) -> Result<Object> {
    let mut own = Object::new();
    for (key, value) in options {
        refuse_what_cannot_carry_over(key)?;
        if is_among(OPTIONS_OF_PROMPTFOO, key) {
            continue;
        } else if key == "budget" {
            return Err(Failure::config(
                "`budget` covers the whole run, so a test's options cannot set it",
            )
            .hint("Move it to the provider's config."));
        } else if is_known(key, &KEYS.provider) {
            own.insert(key.clone(), value.clone());
        } else if let Some(meant) = text::nearest(key, with_model_keys(&KEYS.provider)) {
            return Err(
                Failure::config(format!("unknown key `{key}` in the test's options"))
                    .hint(format!("Did you mean `{meant}`?")),
            );
        } else if ["server", "servers", "exclude_tools", "timeout"].contains(&key.as_str()) {
            return Err(Failure::config(format!(
                "`{key}` in the test's options does nothing there"
            ))
            .hint(format!("Write `mcp: {{{key}: ...}}`.")));
        } else if KEYS.user.contains(key) {
            return Err(Failure::config(format!(
                "`{key}` in the test's options does nothing there"
            ))
            .hint(format!("Write `user: {{{key}: ...}}`.")));
        }
    }
    Ok(own)
}

/// The options of a test that neither promptfoo nor we read. They may be for another provider.
pub fn ignored_options(options: &Object) -> impl Iterator<Item = &String> {
    options
        .keys()
        .filter(|key| !is_known(key, &KEYS.provider) && !is_among(OPTIONS_OF_PROMPTFOO, key))
}

/// Loads the files that `raw` names, fills in the vars and checks every key.
pub fn resolve(mut raw: Object, vars: &Object, late: &LateVars, env: &Env) -> Result<Config> {
    raw.retain(|_, value| !value.is_null());
    let base = raw
        .get("basePath")
        .map(|path| Path::new(json::str_of(path)).to_owned())
        .unwrap_or_default();
    // As text, `user` is OpenAI's id for the end user.
    let (end_user, user) = match raw.shift_remove("user") {
        Some(Value::String(id)) if !id.starts_with("file://") => (Some(id), None),
        other => (None, other),
    };
    let lookup = |name: &str| env.get(name).map(str::to_owned);
    let strict = Scope::new(vars, &lookup, Unknown::Refuse).with_late(late);
    let lenient = strict.with_unknown(Unknown::Keep);
    let mut allowed = Vec::new();
    let mut unset_vars = Vec::new();
    if let Some(read_only) = raw.get_mut("readOnly") {
        let var = read_only
            .as_str()
            .and_then(|text| strict.own_structure(text));
        if let Some(exceptions) = var.or(Some(read_only)).filter(|given| given.is_object()) {
            allowed = AllowedCall::all_in(exceptions.clone(), strict)?;
            *read_only = true.into();
        }
    }

    for (key, value) in raw.iter_mut().filter(|(key, _)| *key != "basePath") {
        let mut prepare = || {
            if Role::Prose.is_of(key) {
                load_files(value, &base, true, strict)?;
                unset_vars.extend(
                    json::strings(value)
                        .into_iter()
                        .flat_map(|text| strict.unset_in(text)),
                );
                lenient.fill(value)
            } else if Role::Data.is_of(key) || text::is_among(FORMAT_KEYS, key) {
                load_files(value, &base, false, strict)
            } else {
                if ["setup", "verify", "teardown"].contains(&key.as_str()) {
                    strict.refuse_empty(value)?;
                }
                strict.fill(value)
            }
        };
        prepare().map_err(|failure| failure.within(format!("`{key}`")))?;
    }
    // A file or a var in one of these lists may hold a list.
    for key in ["stubs", "setup", "teardown"] {
        if let Some(list) = raw.get_mut(key).filter(|list| list.is_array()) {
            *list = json::past_lists(list).into_iter().cloned().collect();
        }
    }

    if let Some(Value::Object(mcp)) = raw.get_mut("mcp").filter(|mcp| mcp["enabled"] != false) {
        client_file::expand(mcp, &base).map_err(|failure| failure.within("`mcp.from`"))?;
    }

    if let Some(client) = raw.get_mut("client") {
        super::merge::spell_out_client(client);
    }
    let mut model = take_model(&mut raw, "", &KEYS.provider)?;
    if let Some(id) = end_user {
        model
            .sampling
            .vendor
            .insert("user".into(), strict.fill_text(&id)?.into());
    }
    let mut config = Config {
        model,
        allowed,
        unset_vars,
        ..decode("", raw.into())?
    };
    config.is_proxied = config.client.is_some();
    config.skills = Skill::all_in(&config.skill_folders, &base, config.past())?;
    config.mcp = config.mcp.filter(|mcp| mcp.enabled != Some(false));
    for stub in &mut config.stubs {
        stub.fill(strict)
            .map_err(|failure| failure.within("`stubs`"))?;
    }
    config.user = read_user(user, &base, strict)?;
    if let Some((recording, mode)) = config.recording.as_mut().zip(env.get("MCP_EVAL_RECORDING")) {
        recording.mode = decode("MCP_EVAL_RECORDING", mode.into())?;
    }
    config.dump = match env.get("MCP_EVAL_DUMP") {
        Some(folder) => Some(folder.into()),
        None => config.dump.map(|folder| base.join(folder)),
    };
    check(&config)?;
    Ok(config)
}

fn read_user(user: Option<Value>, base: &Path, scope: Scope) -> Result<Option<User>> {
    let mut raw = match user {
        None | Some(Value::Bool(false)) => return Ok(None),
        Some(Value::Bool(true)) => Object::new(),
        Some(other) => decode("user", other)?,
    };
    // `turns: '{{turns}}'` in a provider's config serves the tests that have no such var too.
    let optional = |key: &str| ["turns", "instructions", "initialMessages"].contains(&key);
    raw.retain(|key, value| {
        let var = value
            .as_str()
            .and_then(template::sole_placeholder)
            .filter(|name| !name.contains('.'));
        let is_unset = optional(key)
            && var.is_some_and(|name| !scope.vars.contains_key(name) && !scope.late.has(name));
        !value.is_null() && !is_unset
    });
    for (key, value) in &mut raw {
        let files = if optional(key) {
            load_files(value, base, key == "instructions", scope)
        } else {
            Ok(())
        };
        files
            .and_then(|()| scope.fill(value))
            .map_err(|failure| failure.within(format!("`user.{key}`")))?;
    }
    // promptfoo hands over a var from a file as JSON text, and a list of one string as that string.
    if let Some(turns @ Value::String(_)) = raw.get_mut("turns") {
        *turns = json::parse(json::str_of(turns))
            .ok()
            .filter(Value::is_array)
            .unwrap_or_else(|| vec![turns.take()].into());
    }
    let model = take_model(&mut raw, "user.", &KEYS.user)?;
    let mut user = User {
        model,
        ..decode("user", raw.into())?
    };
    let var = |name: &str| scope.vars.get(name).filter(|value| !value.is_null());
    let lenient = scope.with_unknown(Unknown::Keep);
    if let Some(brief) = var("instructions").filter(|_| user.instructions.is_none()) {
        user.instructions = Some(scope.finish_rendering(&json::as_text(brief))?);
    }
    user.instructions = user.instructions.filter(|brief| !brief.trim().is_empty());
    if let Some(mut messages) = var("initialMessages").cloned() {
        load_files(&mut messages, base, false, scope)?;
        // A var from a file arrives as JSON text.
        if let Some(parsed) = messages.as_str().and_then(|text| json::parse(text).ok()) {
            messages = parsed;
        }
        if !messages.is_string() {
            lenient.fill(&mut messages)?;
        }
        user.initial_messages = Some(messages);
    }
    Ok(Some(user))
}

/// Takes the model's keys out of `raw`, and refuses any key that is neither one of them nor in
/// `own`.
fn take_model(raw: &mut Object, prefix: &str, own: &[String]) -> Result<ModelConfig> {
    if let Some(key) = raw.keys().find(|key| !is_known(key, own)) {
        refuse_what_cannot_carry_over(key)?;
        let keys = with_model_keys(own).chain(vendor_keys().map(|key| key as &str));
        let hint = match text::nearest(key, keys) {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None if KEYS.user.contains(key) => format!("Write `user: {{{key}: ...}}`."),
            None if keys_of::<super::Mcp>().contains(key) => {
                format!("Write `mcp: {{{key}: ...}}`.")
            }
            None => format!(
                "The keys are {}, and the model's. A setting for the model's API \
                 goes under `passthrough`.",
                own.join(", ")
            ),
        };
        return Err(Failure::config(format!("unknown key `{prefix}{key}`")).hint(hint));
    }
    let vendor = vendor_keys()
        .filter_map(|key| raw.shift_remove_entry(key))
        .collect();
    let mut take = |keys: &[String]| {
        keys.iter()
            .filter_map(|key| raw.shift_remove_entry(key))
            .collect::<Value>()
    };
    let place = prefix.trim_end_matches('.');
    Ok(ModelConfig {
        sampling: Sampling {
            vendor,
            ..decode(place, take(&KEYS.sampling))?
        },
        ..decode(place, take(&KEYS.model))?
    })
}

fn refuse_what_cannot_carry_over(key: &str) -> Result<()> {
    let instead = match key {
        "functionToolCallbacks" => {
            "Serve the functions from an MCP server under `mcp`, or give fixed answers with \
             `stubs: [{tool, result}]` and `execute: true`."
        }
        "functions" | "function_call" => "Write `tools` and `tool_choice` instead.",
        "streaming" => "Write `stream` instead.",
        "guardrailIdentifier" | "guardrailVersion" => {
            "Give X-Amzn-Bedrock-GuardrailIdentifier and X-Amzn-Bedrock-GuardrailVersion in `headers`."
        }
        "dataSources" => "Write `data_sources` instead.",
        "expressMode" | "googleAuthOptions" => {
            "Vertex's compatible APIs take an access token. Log in with gcloud, or give \
             `keyFilename` or `apiKeyCommand`."
        }
        _ => return Ok(()),
    };
    Err(Failure::config(format!("`{key}` is not supported")).hint(instead))
}

/// Replaces `file://path`, alone or in a list, with the file's content.
fn load_files(value: &mut Value, base: &Path, as_text: bool, scope: Scope) -> Result<()> {
    if let Value::Array(items) = value {
        for item in items {
            load_files(item, base, as_text, scope)?;
        }
        return Ok(());
    }
    let Some(name) = value.as_str().and_then(|text| text.strip_prefix("file://")) else {
        return Ok(());
    };
    let path = base.join(scope.fill_text(name)?);
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let script = file.split(':').next().unwrap_or_default();
    if [".js", ".cjs", ".mjs", ".ts", ".py"]
        .iter()
        .any(|ending| script.ends_with(ending))
    {
        return Err(
            Failure::config(format!("{name} is a script, and scripts are not run here"))
                .hint("Save what it returns as JSON or YAML, and name that file."),
        );
    }
    *value = if as_text {
        files::read_text(&path)?.trim_end().into()
    } else if file.contains('*') {
        files::expand(&path)?
            .iter()
            .map(|path| files::read_data(path))
            .collect::<Result<_>>()?
    } else {
        files::read_data(&path)?
    };
    Ok(())
}

/// What the types alone cannot say.
fn check(config: &Config) -> Result<()> {
    if config
        .mcp
        .as_ref()
        .is_some_and(|mcp| mcp.servers().is_empty())
    {
        return Err(Failure::config("`mcp` names no server")
            .hint("Add `server: {command: ..., args: [...]}` or `server: {url: ...}` under it."));
    }
    for (phase, number, step) in config.steps().all() {
        step.check(phase, number)?;
    }
    let has_call = |steps: &[Step]| steps.iter().any(|step| step.tool.is_some());
    let needs_server = [
        ("setup", has_call(&config.setup)),
        ("verify", has_call(&config.verify)),
        ("teardown", has_call(&config.teardown)),
        ("resources", config.resources),
        ("prompts", config.prompts),
    ];
    if let Some((key, _)) = needs_server
        .iter()
        .find(|(_, given)| *given && config.mcp.is_none())
    {
        return Err(Failure::config(format!("`{key}` needs a server"))
            .hint("Add `mcp` to the provider's config."));
    }
    for (index, stub) in config.stubs.iter().enumerate() {
        if [
            stub.result.is_some(),
            stub.error.is_some(),
            stub.append.is_some(),
        ]
        .iter()
        .filter(|given| **given)
        .count()
            != 1
        {
            return Err(Failure::config(format!(
                "`stubs[{index}]` needs exactly one of `result`, `error` and `append`"
            )));
        }
    }
    if let Some(version) = config
        .overlay
        .as_ref()
        .and_then(|overlay| overlay.version)
        .filter(|version| *version != 1)
    {
        return Err(Failure::config(format!(
            "the overlay has format version {version}, and this release reads 1"
        ))
        .hint("Upgrade promptfoo-mcp-eval."));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn object(value: Value) -> Object {
        value.as_object().unwrap().clone()
    }

    fn error(config: Value) -> String {
        resolve(
            object(config),
            &Object::new(),
            &LateVars::default(),
            &Env::default(),
        )
        .unwrap_err()
        .to_string()
    }

    #[test]
    fn a_misspelt_key_is_named_at_any_depth() {
        assert_eq!(
            error(json!({"temprature": 0})),
            "unknown key `temprature`\nDid you mean `temperature`?"
        );
        assert_eq!(
            error(json!({"user": {"max_turns": 1}})),
            "unknown key `user.max_turns`\nDid you mean `maxTurns`?"
        );
        assert_eq!(
            error(json!({"mcp": {"servers": [{"comand": "x"}]}})),
            "unknown key `mcp.servers[0].comand`\nDid you mean `command`?"
        );
        assert_eq!(
            error(json!({"isolation": "shard"})),
            "`isolation` cannot be `shard`\nDid you mean `shared`?"
        );
        assert!(error(json!({"maxSteps": 0})).contains("expected a whole number from 1"));
    }

    #[test]
    fn promptfoos_own_options_pass_and_near_misses_do_not() {
        let theirs = [
            "provider",
            "transform",
            "transformVars",
            "prefix",
            "suffix",
            "rubricPrompt",
            "storeOutputAs",
        ];
        assert_eq!(
            own_options(
                &theirs
                    .into_iter()
                    .map(|key| (key.into(), json!(1)))
                    .collect()
            )
            .unwrap(),
            Object::new()
        );
        assert!(
            own_options(&object(json!({"readonly": true})))
                .unwrap_err()
                .to_string()
                .contains("`readOnly`")
        );
    }

    #[test]
    fn a_simulator_with_its_own_model_inherits_no_key() {
        let read = |user: Value| {
            let raw = json!({"model": "openai:a", "apiKey": "k", "seed": 1, "tool_choice": "required", "user": user});
            let config = resolve(
                object(raw),
                &Object::new(),
                &LateVars::default(),
                &Env::default(),
            )
            .unwrap();
            config.user.unwrap().model.or_inherit(&config.model)
        };
        assert_eq!(read(json!({"model": "anthropic:b"})).api_key, None);
        let same = read(json!({"temperature": 1}));
        assert_eq!(
            (same.api_key.as_deref(), &same.tool_choice),
            (Some("k"), &None)
        );
        assert_eq!(
            Value::from(same.sampling.given()),
            json!({"temperature": 1, "seed": 1})
        );
    }
}
