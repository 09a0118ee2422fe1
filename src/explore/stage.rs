//! Runs conversations and tests on the suite's server, through the provider as promptfoo would.

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::catalog::Tool;
use crate::config::{self, SOLUTION};
use crate::expect::{self, Assertion};
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::host::CatalogInputs;
use crate::intents::tests_file::{EXPECT, chosen};
use crate::json::{self, Object};
use crate::model::prompts;
use crate::provider::survey::Surveys;
use crate::provider::{Provider, Response, Test};
use crate::record::{CheckState, Findings};
use crate::suite::{self, Column, Suite};
use crate::syntax::template::{self, Scope, Unknown};
use crate::text;
use crate::trace::Trace;

/// Enough for the model to overrun what its prompt allows it.
const MAX_STEPS: u32 = 40;

pub struct Settings {
    pub model: Option<String>,
    /// Names or globs. Empty is all.
    pub tools: Vec<String>,
    pub allows_writes: bool,
    pub max_cost: Option<f64>,
}

pub struct Stage<'a> {
    pub suite: &'a Suite,
    /// Those that a test may call: on offer, not stubbed, and read-only unless writes are allowed.
    pub tools: Vec<Tool>,
    /// The names of those that tests are wanted for.
    pub aims: Vec<String>,
    pub is_narrowed: bool,
    pub allows_writes: bool,
    /// Each run has its own copy of the server's data.
    pub starts_afresh: bool,
    /// The names of the suite's late vars.
    pub late: Vec<String>,
    /// How many runs can be under way without meeting.
    pub at_once: usize,
    pub model: String,
    pub provider: Provider,
    pub interrupt: CancellationToken,
    column: &'a Column,
    prompt: String,
    /// The var of the prompt that holds the request.
    var: String,
    cost: Mutex<Option<f64>>,
}

/// How one run of a test ended.
pub enum Verdict {
    Passed,
    /// A rule is broken.
    Failed(String),
    /// It broke off, or a rule is unproven.
    Undecided(String),
}

impl<'a> Stage<'a> {
    pub async fn new(suite: &'a Suite, settings: Settings) -> Result<Self> {
        let has_the_model = |column: &&Column| {
            settings.model.is_some()
                && column.config.get("model").and_then(Value::as_str) == settings.model.as_deref()
        };
        let column = suite
            .columns
            .iter()
            .find(has_the_model)
            .unwrap_or(suite.main_column());
        let provider = Provider::new(config_of(column, &settings)?);
        let test = column.test(&suite.with_defaults(&json!({})));
        let survey = provider.survey(&test, &mut Surveys::new(true)).await?;
        let (resolved, config) = (&survey.resolved, &survey.resolved.config);
        if config.mcp.is_none() || config.asks_once() {
            return Err(Failure::config(
                "the suite calls no server, so there is nothing to explore",
            )
            .hint("Give its provider `mcp`, and no `execute: false`."));
        }
        if settings.allows_writes && config.read_only {
            return Err(Failure::config("the suite has `readOnly`, so no test that writes could pass")
                .hint("Give the server data that you can lose, such as a `sandbox`, and remove `readOnly`. Or leave --allow-writes out."));
        }
        let model = provider.model(config.model.clone(), &test)?;
        model.ready().map_err(|failure| provider.hidden(failure))?;
        if settings.max_cost.is_some() {
            model.require_price("--tests")?;
        }

        let catalog = CatalogInputs::first(config, &survey.catalogs).build()?;
        let offered: Vec<_> = catalog.tools().cloned().collect();
        let is_usable = |tool: &Tool| {
            let is_stubbed = config
                .stubs
                .iter()
                .any(|stub| stub.append.is_none() && text::glob_matches(&stub.tool, tool.name()));
            tool.server.is_some() && !is_stubbed && (settings.allows_writes || tool.is_read_only())
        };
        let aims: Vec<_> = chosen(&offered, &settings.tools)?
            .filter(|tool| is_usable(tool))
            .map(|tool| tool.name().to_owned())
            .collect();
        if aims.is_empty() {
            let which = if settings.tools.is_empty() {
                "the server has no tool"
            } else {
                "--tool names no tool"
            };
            return Err(Failure::config(format!("{which} that has `readOnlyHint` and no stub, so none may run"))
                .hint("Add that annotation to the tools that only read. Or give the server data that you can lose, such as a `sandbox`, and pass --allow-writes."));
        }
        let starts_afresh = resolved
            .sandbox_path()
            .is_some_and(|path| format!("{:?}", config.mcp).contains(&path));
        let is_untouched =
            !settings.allows_writes && config.setup.is_empty() && config.teardown.is_empty();
        let prompt = suite
            .prompts()
            .into_iter()
            .next()
            .flatten()
            .unwrap_or_default();
        Ok(Self {
            var: var_of(&prompt, &test.vars, |name| resolved.late.has(name))?,
            tools: offered.into_iter().filter(is_usable).collect(),
            is_narrowed: !settings.tools.is_empty(),
            allows_writes: settings.allows_writes,
            late: resolved.late.names().map(str::to_owned).collect(),
            // Ollama answers one request at a time, and those that wait would time out.
            at_once: if (starts_afresh || is_untouched) && !model.endpoint.dialect.ollama {
                5
            } else {
                1
            },
            model: model.endpoint.id.clone(),
            interrupt: CancellationToken::new(),
            cost: Mutex::default(),
            suite,
            aims,
            starts_afresh,
            provider,
            column,
            prompt,
        })
    }

    pub fn cost(&self) -> Option<f64> {
        *self.cost.lock()
    }

    pub fn is_aimed_at(&self, tools: &[String]) -> bool {
        !self.is_narrowed || tools.iter().any(|tool| self.aims.contains(tool))
    }

    pub fn request_of(&self, test: &Value) -> Option<String> {
        test["vars"][&self.var].as_str().map(str::to_owned)
    }

    /// A test in the form that the suite reads.
    pub fn test(&self, request: &str, mut options: Value, metadata: Value) -> Value {
        // promptfoo would drop these for the test's own.
        for (key, turns) in [("setup", 0), ("teardown", 1)] {
            let mut both = [&self.suite.default_test["options"][key], &options[key]];
            if both.iter().all(|list| !list.is_null()) {
                both.rotate_left(turns);
                options[key] = both
                    .into_iter()
                    .flat_map(json::past_lists)
                    .cloned()
                    .collect();
            }
        }
        if self.allows_writes && !self.starts_afresh && !self.column.config.contains_key("lock") {
            options["lock"] = "explore".into();
        }
        let mut test =
            json!({"vars": {&self.var: request}, "metadata": metadata, "options": options});
        let inherited = suite::assertions(&self.suite.default_test);
        if !inherited
            .iter()
            .any(|one| one["value"] == EXPECT && one["weight"] != 0)
        {
            test["assert"] = json!([{"type": "javascript", "value": EXPECT}]);
        }
        test
    }

    /// One conversation of the model with the server, and why it broke off, if another may do better.
    pub async fn explore(&self, brief: &str) -> (Trace, Result<Option<String>>) {
        let mut options = json!({"maxSteps": MAX_STEPS, "max_tool_calls": null, "user": null, "verify": null, "tool_choice": null});
        if !self.allows_writes {
            options["readOnly"] = true.into();
        }
        let raw = self.suite.with_defaults(&json!({"options": options}));
        let system = prompts::fill(prompts::EXPLORE, &[]);
        let messages =
            json!([{"role": "system", "content": system}, {"role": "user", "content": brief}]);
        let test = Test {
            prompt: messages.to_string(),
            assertions: None,
            ..self.column.test(&raw)
        };
        let response = self.call(test).await;
        let ended = self
            .refuse_to_go_on(&response, true)
            .map(|()| response.error);
        (response.metadata.trace, ended)
    }

    /// Plays the test's solution, or has the model try it.
    pub async fn run(&self, written: &Value, by_model: bool) -> Result<(Verdict, Trace)> {
        let mut raw = self.suite.with_defaults(written);
        if !by_model {
            raw["options"]["model"] = SOLUTION.into();
        }
        let mut test = self.column.test(&raw);
        test.prompt = self.rendered(&test.vars);
        let response = self.call(test.clone()).await;
        self.refuse_to_go_on(&response, false)?;
        let metadata = json::to_value(&response.metadata);
        let mut verdict = response.error.map_or(Verdict::Passed, Verdict::Undecided);
        for assertion in test.expects().into_iter().filter(|one| !one.is_optional) {
            let assertion = Assertion {
                metadata: metadata.clone(),
                ..assertion
            };
            let result = expect::expect(&assertion, &self.provider.secrets_of(&metadata));
            let is_broken =
                Findings::in_result(&result).is_some_and(|own| own.has(CheckState::Broken));
            let reason = json::str_of(&result["reason"]).to_owned();
            match verdict {
                _ if is_broken => verdict = Verdict::Failed(reason),
                Verdict::Passed if result["pass"] != true => verdict = Verdict::Undecided(reason),
                _ => {}
            }
        }
        Ok((verdict, response.metadata.trace))
    }

    async fn call(&self, test: Test) -> Response {
        let response = self.provider.call(test, self.interrupt.clone()).await;
        let usage = &response.metadata.trace.usage;
        if let Some(cost) = usage.model.plus(usage.user).cost {
            *self.cost.lock().get_or_insert_default() += cost;
        }
        response
    }

    /// A mistake in the config is the suite's in a conversation, and may be the draft's in a test.
    fn refuse_to_go_on(&self, response: &Response, has_only_the_suites_config: bool) -> Result<()> {
        let trace = &response.metadata.trace;
        let error = response.error.as_deref().unwrap_or_default();
        let again = "run the same command again to go on.";
        Err(match (trace.stop_reason, trace.fault) {
            (StopReason::Aborted, _) => Failure::config("it was interrupted")
                .hint(format!("What was proven is saved. You can {again}")),
            (StopReason::Budget, _) => Failure::config(error.lines().next().unwrap_or_default())
                .hint(format!(
                    "What was proven is saved. Raise --max-cost, or {again}"
                )),
            (_, Some(Fault::Api)) => {
                Failure::api(format!("{} cannot be asked: {error}", self.model))
                    .hint(format!("Once it answers, {again}"))
            }
            (_, Some(Fault::Config | Fault::Run)) if has_only_the_suites_config => {
                Failure::config(error)
            }
            _ => return Ok(()),
        })
    }

    /// As promptfoo would, which leaves a late var to the provider.
    fn rendered(&self, vars: &Object) -> String {
        let mut vars = vars.clone();
        let keep = |vars: &Object, value: &mut Value| {
            drop(Scope::new(vars, &|_| None, Unknown::Keep).fill(value))
        };
        let mut request = vars[&self.var].take();
        keep(&vars, &mut request);
        vars[&self.var] = request;
        let messages = json::parse(&self.prompt).ok().filter(Value::is_array);
        let mut prompt = messages.unwrap_or_else(|| self.prompt.as_str().into());
        keep(&vars, &mut prompt);
        json::as_text(&prompt).into_owned()
    }
}

/// The column's, with the explorer as its model, and the server's own words.
fn config_of(column: &Column, settings: &Settings) -> Result<Object> {
    let mut config = column.config.clone();
    let has_client = config.shift_remove("client").is_some();
    config.retain(|key, _| !text::is_among("recording overlay output budget toolSearch", key));
    let own = config
        .get("model")
        .and_then(Value::as_str)
        .filter(|model| !has_client && ![SOLUTION, "none"].contains(model));
    match (&settings.model, own) {
        (None, None) => {
            return Err(Failure::config("no model is named to explore the server")
                .hint("Pass --model with a strong one, such as anthropic:claude-sonnet-5-5."));
        }
        // No key goes to another host.
        (Some(model), own) if Some(model.as_str()) != own => {
            config.retain(|key, _| !config::is_of_the_model(key));
            config.insert("model".into(), model.as_str().into());
        }
        _ => {}
    }
    let budget = settings.max_cost.map(|cost| json!({"cost": cost}));
    config.extend(
        budget
            .or(column.config.get("budget").cloned())
            .map(|budget| ("budget".into(), budget)),
    );
    Ok(config)
}

/// The one var of the prompt that `defaultTest` does not give.
fn var_of(prompt: &str, given: &Object, is_late: impl Fn(&str) -> bool) -> Result<String> {
    let mut names: Vec<_> = template::names_in(prompt)
        .filter(|name| *name != "env" && !is_late(name))
        .collect();
    names.dedup();
    if names.len() > 1 {
        names.retain(|name| !given.contains_key(*name));
    }
    match names[..] {
        [name] => Ok(name.to_owned()),
        _ => Err(Failure::config(
            "the suite's first prompt does not have exactly one var for the request",
        )
        .hint("Write `prompts: ['{{message}}']`, or give its other vars in `defaultTest`.")),
    }
}
