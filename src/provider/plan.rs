//! Checks a suite against the live catalog, and estimates what a run would use. It calls no model.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use serde_json::Value;

use super::resolved::ResolvedTest;
use super::survey::{Survey, Surveys};
use super::{Provider, Test, idle, ignored, old_output};
use crate::catalog::estimate_tokens;
use crate::client::Launch;
use crate::config::{Action, Config, Phase};
use crate::expect::{Assertion, Known, Rules};
use crate::failure::{Failure, Result};
use crate::host::{self, CatalogInputs, ToolCatalog};
use crate::model::wire::WireCatalog;
use crate::recording::Recorder;
use crate::report::summary::NO_CATEGORY;
use crate::suite::{self, Column, Suite};
use crate::syntax::template::{self, Scope, Unknown};
use crate::trace::{ToolSchema, Usage};
use crate::{json, model::prompts, text};

/// Guesses, in tokens and turns, at what no file says.
const REPLY: u64 = 80;
const RESULT: u64 = 200;
const SIMULATED_TURNS: u32 = 3;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub providers: Vec<Estimate>,
    /// What would stop a test, each with the tests that it stops.
    pub problems: Vec<Problem>,
    pub notes: BTreeSet<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    pub label: String,
    pub tests: usize,
    pub categories: BTreeMap<String, usize>,
    pub requests: u64,
    pub tokens: u64,
    pub cost: Option<f64>,
    /// The tests that an assistant passes by calling nothing and saying "Done."
    pub passed_by_doing_nothing: Vec<String>,
}

#[derive(Serialize)]
pub struct Problem {
    pub message: String,
    pub tests: BTreeSet<String>,
}

struct Planner<'a> {
    provider: Provider,
    column: &'a Column,
    /// The suite's first, unless it is a script.
    prompt: Option<&'a str>,
    seen: &'a mut Surveys,
    tokens: HashMap<String, u64>,
    notes: &'a mut BTreeSet<String>,
}

/// `progress` is called once for each test of each provider.
pub async fn plan(suite: &Suite, runs_setup: bool, progress: impl Fn()) -> Plan {
    let mut plan = Plan::default();
    let mut seen = Surveys::new(runs_setup);
    let mut problems: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    plan.notes.extend(
        suite
            .unread
            .iter()
            .map(|source| format!("{source} was not checked: only promptfoo can read it")),
    );
    if suite.tests.is_empty() {
        problems.insert("there are no tests to check".into(), BTreeSet::new());
    }
    for key in ["stubs", "setup", "teardown"] {
        let of_all = &suite.default_test["options"][key];
        let drops_one = |test: &Value| {
            let own = &test["options"][key];
            !own.is_null()
                && !json::items(of_all)
                    .iter()
                    .all(|one| json::items(own).contains(one))
        };
        if suite.tests.iter().any(drops_one) {
            plan.notes.insert(format!("promptfoo drops the `{key}` of `defaultTest` for a test that has its own. Those in the provider's config are kept"));
        }
    }
    let prompts = suite.prompts();
    if prompts.is_empty() {
        problems.insert(
            "`prompts` is an empty list, so no test would run".into(),
            BTreeSet::new(),
        );
    }
    let runs =
        prompts.len() * suite.raw["evaluateOptions"]["repeat"].as_u64().unwrap_or(1) as usize;
    for column in &suite.columns {
        let provider = Provider::new(column.config.clone());
        let mut planner = Planner {
            provider,
            column,
            prompt: prompts.first().and_then(Option::as_deref),
            seen: &mut seen,
            tokens: HashMap::new(),
            notes: &mut plan.notes,
        };
        let mut estimate = Estimate {
            label: column.label.clone(),
            ..Estimate::default()
        };
        let mut total = Usage::default();
        for (index, test) in (suite.tests.iter().enumerate()).filter(|(_, test)| column.runs(test))
        {
            estimate.tests += 1;
            let category = test["metadata"]
                .get("category")
                .map_or(NO_CATEGORY.into(), json::as_text);
            *estimate
                .categories
                .entry(category.into_owned())
                .or_default() += 1;
            let name = test["metadata"].get("id").or(test.get("description"));
            let name = name.map_or_else(
                || format!("test {}", index + 1),
                |name| json::as_text(name).into(),
            );
            match planner.check(test).await {
                Ok((usage, needs_nothing)) => {
                    total = std::iter::repeat_n(usage, runs).fold(total, Usage::plus);
                    estimate
                        .passed_by_doing_nothing
                        .extend(needs_nothing.then_some(name));
                }
                Err(failure) => {
                    let message = planner.provider.hidden(failure).message;
                    problems.entry(message).or_default().insert(name);
                }
            }
            progress();
        }
        plan.providers.push(Estimate {
            requests: total.num_requests,
            tokens: total.total,
            cost: total.cost,
            ..estimate
        });
    }
    Plan {
        problems: problems
            .into_iter()
            .map(|(message, tests)| Problem { message, tests })
            .collect(),
        ..plan
    }
}

impl Column {
    /// A test of the suite, as the provider would get it.
    pub fn test(&self, test: &Value) -> Test {
        let object = |key: &str| test[key].as_object().cloned().unwrap_or_default();
        Test {
            vars: object("vars"),
            written_vars: object("vars"),
            options: suite::options(test),
            env: self.env.clone(),
            metadata: object("metadata"),
            assertions: Some(suite::assertions(test).into_iter().cloned().collect()),
            ..Test::default()
        }
    }
}

impl Planner<'_> {
    /// What the test would use, and whether doing nothing passes it.
    async fn check(&mut self, raw: &Value) -> Result<(Usage, bool)> {
        let test = Test {
            template: self.prompt.map(str::to_owned),
            ..self.column.test(raw)
        };
        let resolved = self.provider.resolved(&test).await?;
        let rules = |one: &Assertion| one.rules_of(&one.config, &resolved.late).transpose();
        let expectations: Vec<_> = test
            .expects()
            .iter()
            .filter_map(rules)
            .collect::<Result<_>>()?;
        self.check_commands(&resolved, &test)?;
        let skips_setup = self.seen.skips_setup_of(&resolved);
        let Survey {
            resolved, catalogs, ..
        } = match self.provider.survey_of(resolved, &test, self.seen).await {
            Err(failure) if skips_setup => {
                self.notes.insert(format!("some tests were not checked against the catalog, and are in no estimate: {failure}"));
                return Ok(Default::default());
            }
            survey => survey?,
        };
        let config = &resolved.config;
        for (phase, _, step) in resolved.steps.all() {
            if let Action::Call { tool } = step.action() {
                let tool = host::tool_of_step(&catalogs, phase, tool, step)?;
                host::check_arguments_of_step(tool, phase, step, &resolved.late)?;
            }
        }
        if config.is_steps_only() {
            check_rules(&expectations, &ToolCatalog::default(), config)?;
            return Ok(Default::default());
        }
        let catalog = CatalogInputs::first(config, &catalogs).build()?;
        host::check_against(config, &catalog)?;
        let solution = config.solution.iter().flat_map(json::items);
        let of_solution = solution.filter(|step| step["tool"].is_string()).count();
        let calls = check_rules(&expectations, &catalog, config)?.max(of_solution as u64);
        if config.plays_solution() || config.solution.is_some() {
            test.with_scope(&resolved.late, |scope| {
                check_solution(config, &catalog, scope)
            })?;
        }
        let warnings = catalog.warnings.iter().chain(&resolved.warnings);
        self.notes
            .extend(warnings.map(|warning| warning.message.clone()));
        let scope = Scope::new(&test.vars, &|_| Some(String::new()), Unknown::Keep);
        let prompt = self.prompt.map_or_else(
            || Ok(json::strings(&raw["vars"]).join(" ")),
            |template| scope.fill_text(template),
        )?;
        scope.with_late(&resolved.late).finish_rendering(&prompt)?;
        let test = Test { prompt, ..test };
        let needs_nothing = idle::passes(&test, &expectations, &catalog, config);
        Ok((
            self.estimate(&test, config, &catalog, calls)?,
            needs_nothing,
        ))
    }

    fn estimate(
        &mut self,
        test: &Test,
        config: &Config,
        catalog: &ToolCatalog,
        calls: u64,
    ) -> Result<Usage> {
        if config.plays_solution() {
            return Ok(Usage::default());
        }
        if let Some(keys) = &config.client {
            let launch = Launch::new(keys, config, &test.env, self.provider.secrets())?;
            let missing = launch.ready().err().filter(|_| config.recording.is_none());
            self.notes
                .extend(missing.map(|failure| failure.to_string()));
            self.notes.insert(
                "tests through a client are in no estimate, since it has prompts of its own".into(),
            );
            return Ok(Usage::default());
        }
        let model = self.provider.model(config.model.clone(), test)?;
        ignored::check_instructions(config, &model)?;
        self.notes
            .extend(old_output::note_on_dropped_text(test, config));
        if let (Err(missing), None) = (model.ready(), &config.recording) {
            self.notes.insert(missing.to_string());
        }
        let wire = WireCatalog::new(&catalog.shown, model.endpoint.dialect)?;
        self.notes
            .extend(wire.warnings.iter().map(|warning| warning.message.clone()));
        let opening = [
            config
                .system
                .as_deref()
                .unwrap_or(prompts::SYSTEM[prompts::SYSTEM.len() - 1]),
            &catalog.instructions,
            &wire.words.to_string(),
            &test.prompt,
        ];
        let opening = opening.into_iter().map(|text| self.count(text)).sum();
        let (own, simulated) = guess(config, opening, calls);
        let mut usage = Usage {
            cost: model.cost(own),
            ..own
        };
        if let Some(user) = config.user.as_ref().filter(|_| simulated.num_requests > 0) {
            let simulator = self
                .provider
                .model(user.model.or_inherit(&config.model), test)
                .map_err(|failure| failure.within("`user`"))?;
            usage = usage.plus(Usage {
                cost: simulator.cost(simulated),
                ..simulated
            });
        }
        Ok(usage)
    }

    /// That each program is there. None is run.
    fn check_commands(&self, resolved: &ResolvedTest, test: &Test) -> Result<()> {
        for (phase, number, step) in resolved.steps.all() {
            if let Action::Run { program, .. } = step.action()
                && !template::names_in(program).any(|name| resolved.late.has(name))
            {
                let found = resolved.commands(test, Recorder::default()).find(program);
                found.map_err(|failure| failure.within(format!("step {number} of `{phase}`")))?;
            }
        }
        Ok(())
    }

    fn count(&mut self, text: &str) -> u64 {
        *self
            .tokens
            .entry(text.to_owned())
            .or_insert_with(|| estimate_tokens(text) as u64)
    }
}

fn check_solution(config: &Config, catalog: &ToolCatalog, scope: Scope) -> Result<()> {
    let mut late = scope.late.clone();
    let calls = config
        .solution(scope)?
        .into_iter()
        .flat_map(|turn| turn.calls);
    for (_, written) in calls {
        let step = written.filled(scope.with_late(&late))?;
        let name = step.tool.as_deref().unwrap_or_default();
        let names = || catalog.all().map(|(own, _)| own);
        match catalog.all().find(|(own, _)| *own == name) {
            Some((_, tool)) => host::check_arguments_of_step(tool, Phase::Solution, &step, &late)?,
            // A call may unlock it.
            None if step.unlisted => {}
            None => {
                return Err(Failure::config(format!(
                    "`solution` calls `{name}`, which is not on offer"
                ))
                .hint(text::suggest(name, names())));
            }
        }
        if let Some(name) = &step.name {
            late.add_pending(name);
        }
    }
    Ok(())
}

/// Returns how many calls it takes to keep them.
fn check_rules(expectations: &[Rules], catalog: &ToolCatalog, config: &Config) -> Result<u64> {
    let schemas: Vec<_> = catalog.definitions.iter().map(ToolSchema::from).collect();
    let outcomes = catalog.possible_outcomes(config);
    let known = Known {
        has_catalog: true,
        names: &catalog.names,
        schemas: Some(&schemas),
        outcomes: Some(&outcomes),
        calls: &[],
    };
    let mut calls = 0;
    for named in expectations.iter().flat_map(|rules| &rules.0) {
        named.check_config(config)?;
        for pattern in &named.patterns {
            known.check_names(pattern)?;
            if let Some(flaw) = known.flaws(pattern).into_iter().next() {
                return Err(flaw.failure);
            }
        }
        calls = calls.max(named.rule.calls_needed());
    }
    Ok(calls as u64)
}

/// The usage of the model and of the simulator. Each request sends all that came before it.
fn guess(config: &Config, opening: u64, calls: u64) -> (Usage, Usage) {
    let user = config
        .user
        .clone()
        .filter(|_| !config.asks_once())
        .unwrap_or_default();
    let scripted = 1 + user.turns.len() as u32;
    let simulated = if user.instructions.is_some() {
        user.max_turns()
            .saturating_sub(scripted)
            .min(SIMULATED_TURNS)
    } else {
        0
    };
    let growing = |requests: u64, first: u64, growth: u64| {
        let prompt = (0..requests).map(|index| first + index * growth).sum();
        let completion = requests * REPLY;
        Usage {
            prompt,
            completion,
            total: prompt + completion,
            num_requests: requests,
            ..Usage::default()
        }
    };
    let steps = u64::from(scripted + simulated) + if config.executes() { calls } else { 0 };
    (
        growing(steps, opening, REPLY + RESULT),
        growing(
            simulated.into(),
            prompts::USER.len() as u64 / 4 + REPLY,
            2 * REPLY,
        ),
    )
}
