//! Reads one test against the provider's config: its settings, its sandbox and its opening.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ignored, old_output};
use crate::config::{self, Config, Env, Isolation};
use crate::driver::opening::{self, Opening};
use crate::expect::judge;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::mcp::sandbox::Sandbox;
use crate::mcp::spec::Settings;
use crate::model::presets;
use crate::recording::{GradingId, RecordingId};
use crate::syntax::template::{self, Scope, Unknown};
use crate::trace::Warning;

/// What promptfoo tells a provider about one test.
#[derive(Default, Clone, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Test {
    pub prompt: String,
    /// The prompt before promptfoo rendered it, unless a function made it.
    pub template: Option<String>,
    pub vars: Object,
    pub options: Object,
    pub env: Env,
    /// The provider's label.
    pub label: Option<String>,
    pub description: Option<String>,
    /// The test's own metadata.
    pub metadata: Object,
    pub repeat_index: u32,
    pub traceparent: Option<String>,
    /// Return the catalog in OpenAI's form too.
    pub wants_tools: bool,
    /// The test's assertions, as `{type, value, transform}` with each part as text.
    pub assertions: Option<Vec<Value>>,
    /// No judge will read the result, so it need not repeat the catalog's words.
    pub has_no_judge: bool,
    /// Set when the provider is the grader of another test.
    pub grading: Option<Grading>,
}

/// What a grader needs to find its recording, though the text that it grades differs on every run.
#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct Grading {
    /// Names the question and the conversation. Only our own judges have one.
    pub key: Option<String>,
    /// The provider that is graded, where there is no `key`.
    pub column: Option<String>,
    /// The `recording.volatile` of the test that is graded.
    pub volatile: Vec<String>,
}

impl Test {
    /// Without those that promptfoo adds, which differ on every run.
    fn own_vars(&self) -> Value {
        json::pick(&self.vars.clone().into(), |name| !name.starts_with("__"))
    }

    /// For people.
    pub fn title(&self) -> String {
        self.description
            .clone()
            .unwrap_or_else(|| crate::text::clip(&self.prompt, 200).into_owned())
    }

    /// What this test is known by across repeats and runs.
    pub fn key(&self) -> String {
        match self.metadata.get("id").filter(|id| !id.is_null()) {
            Some(id) => json::digest(json::as_text(id)),
            None => json::digest((&self.description, self.own_vars())),
        }
    }
}

pub struct ResolvedTest {
    pub config: Config,
    pub sandbox: Option<Sandbox>,
    /// About what the test says, and nothing reads.
    pub warnings: Vec<Warning>,
    vars: Object,
    options: Object,
}

const SANDBOX: &str = "sandbox";

impl ResolvedTest {
    pub async fn new(provider: &Object, test: &Test) -> Result<Self> {
        ignored::check_expected(test)?;
        let options = config::own_options(&test.options)?;
        let mut raw = config::merged(provider.clone(), options.clone())?;
        let mut vars = test.vars.clone();
        vars.retain(|name, value| name != SANDBOX || !uses_sandbox(value));

        let source = raw.shift_remove(SANDBOX).filter(|source| !source.is_null());
        let is_used = raw.values().chain(vars.values()).any(uses_sandbox)
            || template::uses(test.template.as_ref().unwrap_or(&test.prompt), SANDBOX);
        let mut sandbox = None;
        if source.is_some() || (is_used && !vars.contains_key(SANDBOX)) {
            let base = raw.get("basePath").map(json::str_of).unwrap_or_default();
            let source = source
                .map(|source| source_folder(source, Path::new(base), &vars, &test.env))
                .transpose()?;
            let path = sandbox.insert(Sandbox::new(source).await?).path();
            for value in vars.values_mut() {
                fill_sandbox(value, &path);
            }
            vars.insert(SANDBOX.into(), path.into());
        }
        let server_is_in_sandbox = sandbox.is_some() && raw.get("mcp").is_some_and(uses_sandbox);
        let mut warnings = ignored::warnings(&raw, &test.options, &vars, test.template.as_deref());
        let mut config = config::resolve(raw, &vars, &test.env)?;
        ignored::check_turns(&mut config, &options)?;
        warnings.extend(old_output::warnings(test, &config));
        if server_is_in_sandbox && config.isolation == Isolation::Shared {
            let message = "a server whose settings use `{{sandbox}}` cannot be shared, \
                           since each test has its own sandbox";
            return Err(Failure::config(message).hint("Remove `isolation: shared`."));
        }
        Ok(Self {
            config,
            sandbox,
            warnings,
            vars,
            options,
        })
    }

    pub fn sandbox_path(&self) -> Option<String> {
        self.sandbox.as_ref().map(Sandbox::path)
    }

    pub fn opening(&self, test: &Test) -> Result<Opening> {
        let mut messages = match self
            .config
            .user
            .as_ref()
            .and_then(|user| user.initial_messages.clone())
        {
            Some(given) => config::decode("user.initialMessages", given)?,
            None => Vec::new(),
        };
        match (self.sandbox_path(), &test.template) {
            // promptfoo has no such var, so it rendered `{{sandbox}}` as nothing.
            (Some(_), Some(template))
                if template::uses(template, SANDBOX) && !test.vars.contains_key(SANDBOX) =>
            {
                let mut own = Value::from(opening::messages_of(template, self.config.prompt_role)?);
                let env = |name: &str| test.env.get(name).map(str::to_owned);
                let filled = Scope {
                    vars: &self.vars,
                    env: &env,
                    unknown: Unknown::Refuse,
                }
                .fill(&mut own);
                if filled.is_err() || template.contains("{%") {
                    return Err(Failure::config(
                        "promptfoo renders `{{sandbox}}` in this prompt as nothing",
                    )
                    .hint(
                        "Write {% raw %}{{sandbox}}{% endraw %} there, or use \
                             `{{sandbox}}` in a var.",
                    ));
                }
                messages.extend_from_slice(json::items(&own));
            }
            _ => messages.extend(opening::messages_of(&test.prompt, self.config.prompt_role)?),
        }
        if let Some(path) = self.sandbox_path() {
            for message in &mut messages {
                fill_sandbox(message, &path);
            }
        }
        Opening::read(&messages)
    }

    pub fn servers(&self, env: &Env) -> Option<Settings> {
        let mcp = self.config.mcp.clone()?;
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
        let withheld = presets::key_variables()
            .map(str::to_owned)
            .chain(named.chain(by_value).map(str::to_owned))
            .collect();
        Some(Settings {
            mcp,
            base: self.config.base_path.clone(),
            env: env.clone(),
            dump: self.config.dump.clone(),
            withheld,
        })
    }

    /// The provider's other settings are left out, so that a change to them is named, not just
    /// missed.
    pub fn recording_id(&self, test: &Test) -> RecordingId {
        let column = test
            .label
            .as_deref()
            .or(self.config.model.model.as_deref())
            .unwrap_or_default();

        let mut options = json::pick(&self.options.clone().into(), |key| {
            !key.starts_with("api") && !["recording", "basePath", "dump", "endpoint"].contains(&key)
        });
        if let Some(url) = options.pointer_mut("/mcp/server/url") {
            *url = Value::Null;
        }
        RecordingId {
            title: format!("{column}: {}", test.title()),
            identity: json!([
                test.label,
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
        if grading.volatile.is_empty() && self.config.recording.as_ref()?.volatile.is_empty() {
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

fn fill_sandbox(value: &mut Value, path: &str) {
    json::rewrite_strings(value, &mut |text| template::fill_one(text, SANDBOX, path));
}

fn source_folder(mut source: Value, base: &Path, vars: &Object, env: &Env) -> Result<PathBuf> {
    let env = |name: &str| env.get(name).map(str::to_owned);
    Scope {
        vars,
        env: &env,
        unknown: Unknown::Refuse,
    }
    .fill(&mut source)
    .map_err(|failure| failure.within("`sandbox`"))?;
    Ok(base.join(config::decode::<String>(SANDBOX, source)?.trim_start_matches("file://")))
}
