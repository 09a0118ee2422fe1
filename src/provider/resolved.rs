//! Reads one test against the provider's config: its settings, its sandbox and its opening.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::test::Test;
use super::written::{self, Written};
use super::{ignored, late, old_output};
use crate::config::{self, Config, Env, Isolation, Steps};
use crate::driver::opening::{self, Opening};
use crate::expect::judge;
use crate::failure::{Failure, Result};
use crate::host::Commands;
use crate::json::{self, Object};
use crate::mcp::sandbox::Sandbox;
use crate::mcp::spec::Settings;
use crate::model::presets;
use crate::process::Program;
use crate::recording::{GradingId, Recorder, RecordingId};
use crate::redact::Secrets;
use crate::syntax::late_vars::{LateVars, SANDBOX};
use crate::syntax::template::{self, Scope, Unknown};
use crate::text;
use crate::trace::Warning;

pub struct ResolvedTest {
    /// With the late vars that had a value when it was last read.
    pub config: Config,
    /// With no late var filled in, so that a mistake elsewhere cannot keep `teardown` from running.
    pub steps: Steps,
    pub late: LateVars,
    pub sandbox: Option<Sandbox>,
    /// About what the test says, and nothing reads.
    pub warnings: Vec<Warning>,
    vars: Object,
    options: Object,
    keys_of_other_models: Vec<String>,
    /// Kept when late vars are to come.
    raw: Option<Object>,
}

impl ResolvedTest {
    pub async fn new(provider: &Object, test: &Test, written: &Written) -> Result<Self> {
        ignored::check_expected(test)?;
        let options = config::own_options(&test.options)?;
        let mut raw = config::with_options(provider.clone(), options.clone())?;
        let mut vars = test.vars.clone();
        vars.retain(|name, value| name != SANDBOX || !uses_sandbox(value));
        let env = |name: &str| test.env.get(name).map(str::to_owned);
        let own_scope = || Scope::new(&vars, &env, Unknown::Refuse);

        let mut late = late::announced(&mut raw, own_scope())?;
        written::refuse_empty_parts_of_vars(&raw, test, own_scope().with_late(&late))?;
        let source = take_sandbox_source(&mut raw, own_scope())?;
        let is_used = raw.values().chain(vars.values()).any(uses_sandbox)
            || template::uses(test.template.as_ref().unwrap_or(&test.prompt), SANDBOX);
        let mut sandbox = None;
        if source.is_some() || (is_used && !vars.contains_key(SANDBOX)) {
            late.set(
                SANDBOX,
                sandbox.insert(Sandbox::new(source).await?).path().into(),
            );
        }
        let server_is_in_sandbox = sandbox.is_some() && raw.get("mcp").is_some_and(uses_sandbox);
        let mut warnings = ignored::warnings(&raw, &test.options, &vars, test.template.as_deref());
        let kept = late
            .names()
            .any(|name| late.is_pending(name))
            .then(|| raw.clone());
        let mut config = config::resolve(raw, &vars, &late, &test.env)?;
        config.shuffle_seed = format!("{} {}", test.key(), test.repeat_index);
        let mut steps = config.steps();
        written.refuse_empty_variables(&steps, test)?;
        // A var may hold a list of steps.
        steps.of_the_test = ["setup", "teardown"].map(|key| {
            let mut own = options.get(key).cloned().unwrap_or_default();
            let _ = own_scope().with_unknown(Unknown::Keep).fill(&mut own);
            json::past_lists(&own)
                .iter()
                .filter(|step| step.is_object())
                .count()
        });
        if let Some(raw) = &kept {
            late::check_order(raw, &steps, own_scope().with_late(&late))?;
        }
        ignored::check_turns(&mut config, &options)?;
        ignored::check_steps_only(&config, &options)?;
        warnings.extend(old_output::warnings(test, &config));
        warnings.extend(ignored::by_client(&config));
        warnings.extend(ignored::unset_vars(
            test,
            &config,
            own_scope().with_late(&late),
        ));
        ignored::check_late_vars_in_assertions(test, &late)?;
        if server_is_in_sandbox && config.isolation == Isolation::Shared {
            let message = "a server whose settings use `{{sandbox}}` cannot be shared, \
                           since each test has its own sandbox";
            return Err(Failure::config(message).hint("Remove `isolation: shared`."));
        }
        Ok(Self {
            config,
            steps,
            late,
            sandbox,
            warnings,
            vars,
            options,
            keys_of_other_models: written.key_variables.clone(),
            raw: kept,
        })
    }

    /// Reads the config again, for the late vars that have a value by now. A step is filled in as it
    /// runs.
    pub fn fill_late_vars(&mut self, test: &Test) -> Result<()> {
        if let Some(mut raw) = self.raw.clone() {
            raw.retain(|key, _| !["setup", "verify", "teardown"].contains(&key.as_str()));
            let Steps {
                setup,
                verify,
                teardown,
                ..
            } = self.steps.clone();
            self.config = Config {
                setup,
                verify,
                teardown,
                shuffle_seed: self.config.shuffle_seed.clone(),
                ..config::resolve(raw, &self.vars, &self.late, &test.env)?
            };
            ignored::check_turns(&mut self.config, &self.options)?;
        }
        Ok(())
    }

    /// A late var that the servers' settings need, and that has no value yet.
    pub fn needed_by_servers(&self) -> Option<String> {
        let scope = Scope::new(&self.vars, &|_| None, Unknown::Keep).with_late(&self.late);
        scope.pending_in(self.raw.as_ref()?.get("mcp")?)
    }

    pub fn sandbox_path(&self) -> Option<String> {
        self.sandbox.as_ref().map(Sandbox::path)
    }

    pub fn opening(&self, test: &Test) -> Result<Opening> {
        let given = self
            .config
            .user
            .as_ref()
            .and_then(|user| user.initial_messages.clone());
        let mut messages = match given {
            Some(given) => config::decode("user.initialMessages", given)?,
            None => Vec::new(),
        };
        messages.extend_from_slice(json::items(&self.prompt(test)?));
        Opening::read(&messages)
    }

    /// The prompt's messages. They are told apart before a late var is filled in, so that no value
    /// can add one.
    fn prompt(&self, test: &Test) -> Result<Value> {
        let env = |name: &str| test.env.get(name).map(str::to_owned);
        let scope = Scope::new(&self.vars, &env, Unknown::Refuse).with_late(&self.late);
        let template = test.template.as_deref().unwrap_or_default();
        // promptfoo has no such var, so it rendered the placeholder as nothing.
        let lost = template::names_in(template)
            .find(|name| self.late.has(name) && !test.vars.contains_key(*name));
        let text = if lost.is_some() {
            template
        } else {
            &test.prompt
        };
        let mut messages = Value::from(opening::messages_of(text, self.config.prompt_role)?);
        let mut failure = None;
        json::rewrite_strings(&mut messages, &mut |text| {
            let filled = match lost {
                // As promptfoo would have, had it left the late vars in place.
                Some(_) => scope
                    .with_late(&self.late.all_pending())
                    .fill_text(text)
                    .and_then(|text| scope.finish_rendering(&text)),
                None => scope.finish_rendering(text),
            };
            filled.map_err(|own| failure = Some(own)).ok()
        });
        match (lost, failure) {
            (Some(name), failure) if failure.is_some() || template.contains("{%") => {
                let cause = failure.map_or(String::new(), |failure| {
                    format!(", and {}", failure.message)
                });
                Err(Failure::config(format!("promptfoo renders `{{{{{name}}}}}` in this prompt as nothing{cause}"))
                    .hint(format!("Write {{% raw %}}{{{{{name}}}}}{{% endraw %}} there, or use `{{{{{name}}}}}` in a var.")))
            }
            (_, Some(failure)) => Err(failure.within("the prompt")),
            _ => Ok(messages),
        }
    }

    pub fn servers(&self, env: &Env) -> Option<Settings> {
        Some(Settings {
            mcp: self.config.mcp.clone()?,
            base: self.config.base_path.clone(),
            env: env.clone(),
            dump: self.config.dump.clone(),
            past: self.config.past().cloned(),
            withheld: self.key_variables(env),
        })
    }

    /// The config's folder.
    pub fn folder(&self) -> PathBuf {
        let base = &self.config.base_path;
        dunce::canonicalize(Path::new(".").join(base)).unwrap_or_else(|_| base.clone())
    }

    pub fn commands(&self, test: &Test, recorder: Recorder) -> Commands {
        let base = Program {
            cwd: self.folder(),
            env: test.env.without(&self.key_variables(&test.env)),
            ..Program::default()
        };
        // A step must work on the data that its server does.
        let mut servers = self.config.mcp.iter().flat_map(|mcp| mcp.servers());
        let is_local = servers.any(|own| own.command.is_some() || own.path.is_some());
        let past = self
            .config
            .past()
            .filter(|_| is_local)
            .cloned()
            .unwrap_or_default();
        Commands {
            base,
            past,
            recorder,
        }
    }

    /// The variables that hold a model's key. No server or command inherits them.
    fn key_variables(&self, env: &Env) -> Vec<String> {
        let models = || {
            std::iter::once(&self.config.model)
                .chain(self.config.user.iter().map(|user| &user.model))
        };
        let named = models()
            .flat_map(|model| {
                model
                    .api_key_envar
                    .iter()
                    .chain(model.headers_envar.values())
            })
            .map(String::as_str);
        // `apiKey: '{{env.X}}'` arrives filled in, so X is known only by its value.
        let holds_a_key = |value: &str| {
            value.len() >= 6 && models().any(|model| model.api_key.as_deref() == Some(value))
        };
        let by_value = env
            .iter()
            .filter(|(_, value)| holds_a_key(value))
            .map(|(name, _)| name);
        let ids: Vec<_> = models()
            .filter_map(|model| model.model.as_deref())
            .collect();
        presets::key_variables(&ids)
            .into_iter()
            .map(str::to_owned)
            .chain(named.chain(by_value).map(str::to_owned))
            .chain(self.keys_of_other_models.clone())
            .collect()
    }

    /// The provider's other settings are left out, so that a change to them is named, not just
    /// missed.
    pub fn recording_id(&self, test: &Test) -> RecordingId {
        let client = self.config.client.as_ref();
        let preset = client.map(|client| client.preset.as_deref().unwrap_or("client"));
        let column = test
            .label
            .as_deref()
            .or(preset)
            .or(self.config.model.model.as_deref())
            .unwrap_or_default();

        let mut options = json::pick(&self.options.clone().into(), |key| {
            !key.starts_with("api")
                && !text::is_among("recording basePath dump endpoint solution", key)
        });
        if let Some(url) = options.pointer_mut("/mcp/server/url") {
            *url = Value::Null;
        }
        let undated = test.undated();
        let test = undated.as_ref().unwrap_or(test);
        let private = Secrets::default();
        private.forbid(&test.private_strings(&self.late));
        let title = format!("{column}: {}", test.title());
        RecordingId {
            new_title: private.hide(&title),
            title,
            identity: json!([
                // Two clients on one model are two columns, though they have no labels.
                test.label.as_deref().or(preset),
                self.config.model.model,
                test.prompt,
                test.own_vars(),
                options,
                test.repeat_index
            ]),
            grading: self.grading_id(test, column, &options),
        }
    }

    /// `None` when nothing is volatile, so that the prompt can stand for itself.
    fn grading_id(&self, test: &Test, column: &str, options: &Value) -> Option<GradingId> {
        let grading = test.grading.as_ref()?;
        if grading.volatile.is_empty()
            && grading.fixtures.is_empty()
            && self.config.recording.as_ref()?.volatile.is_empty()
        {
            return None;
        }
        let prompt = match grading.key {
            Some(_) => Value::Null,
            None => json::parse(&test.prompt).unwrap_or_else(|_| test.prompt.as_str().into()),
        };
        // promptfoo hands a grader the graded text among the vars too.
        let vars = json::pick(&test.own_vars(), |name| {
            name != "output" && name != "completion"
        });
        Some(GradingId {
            title: format!("{column}: grader"),
            identity: json!([
                test.label,
                self.config.model.model,
                grading.key,
                grading.column,
                vars,
                options,
                test.repeat_index
            ]),
            prompt,
            volatile: [&grading.volatile[..], &[judge::MARK_PATTERN.into()]].concat(),
        })
    }
}

fn uses_sandbox(value: &Value) -> bool {
    json::strings(value)
        .iter()
        .any(|text| template::uses(text, SANDBOX))
}

/// Takes the `sandbox` key out of `raw`, and returns the folder to copy.
fn take_sandbox_source(raw: &mut Object, scope: Scope) -> Result<Option<PathBuf>> {
    let Some(mut source) = raw.shift_remove(SANDBOX).filter(|source| !source.is_null()) else {
        return Ok(None);
    };
    scope
        .fill(&mut source)
        .map_err(|failure| failure.within("`sandbox`"))?;
    let base = Path::new(raw.get("basePath").map(json::str_of).unwrap_or_default());
    Ok(Some(base.join(
        config::decode::<String>(SANDBOX, source)?.trim_start_matches("file://"),
    )))
}
