//! Has a model use a live server, and keeps those of its tests that are solvable and can fail.

mod brief;
mod draft;
mod findings;
mod proof;
mod stage;

use std::collections::BTreeSet;

use futures::StreamExt;
use serde::Serialize;
use serde_json::Value;

use crate::failure::Result;
use crate::intents::store::Store;
use crate::{json, text};
use draft::Draft;
pub use findings::Finding;
use proof::Proof;
pub use stage::{Settings, Stage};

/// What the id of each test starts with. A later run knows its own by that.
const PREFIX: &str = "explore:";
/// A model writes this many well in one reply.
const AT_A_TIME: usize = 5;
/// So many rounds in a row that keep nothing end the search.
const PATIENCE: usize = 2;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The tests that this run kept.
    pub tests: Vec<Kept>,
    /// With those that the file already had.
    pub total: usize,
    pub dropped: Vec<Dropped>,
    /// The tools that no test's solution or rule calls.
    pub uncovered: Vec<String>,
    pub findings: Vec<Finding>,
    pub cost: Option<f64>,
    /// Why it ended early.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Kept {
    pub id: String,
    pub request: String,
    /// Those of its solution's calls, in order.
    pub tools: Vec<String>,
    /// Why a fresh model did not solve it.
    pub review: Option<String>,
}

#[derive(Serialize)]
pub struct Dropped {
    pub request: String,
    pub why: String,
}

pub struct Explorer<'a> {
    stage: &'a Stage<'a>,
    store: Store,
    /// The suite's, and those in the file.
    tests: Vec<Value>,
    wanted: usize,
    log: findings::Log,
    outcome: Outcome,
    progress: fn(String),
}

impl<'a> Explorer<'a> {
    pub fn new(
        stage: &'a Stage<'a>,
        store: Store,
        wanted: usize,
        progress: fn(String),
    ) -> Result<Self> {
        let stored = store.items()?;
        let is_ours = |test: &&Value| {
            json::str_of(&test["metadata"]["id"]).starts_with(PREFIX)
                && stage.is_aimed_at(&tools_of(test))
        };
        Ok(Self {
            outcome: Outcome {
                total: stored.iter().filter(is_ours).count(),
                ..Outcome::default()
            },
            tests: [stage.suite.tests.clone(), stored].concat(),
            log: findings::Log::default(),
            stage,
            store,
            wanted,
            progress,
        })
    }

    /// What was kept and found stays so when this fails.
    pub async fn run(&mut self) -> Result<()> {
        let mut fruitless = 0;
        while self.outcome.total < self.wanted && fruitless < PATIENCE {
            let before = self.outcome.total;
            let count = AT_A_TIME.min(self.wanted - before);
            self.say("Exploring the server");
            let drafts = self
                .ask(brief::for_more(
                    self.stage,
                    count,
                    &self.uncovered(),
                    &self.tests,
                ))
                .await?;
            let refused = self
                .prove(drafts.into_iter().take(2 * AT_A_TIME).collect())
                .await?;
            if !refused.is_empty() && self.outcome.total < self.wanted {
                self.repair(refused).await?;
            }
            fruitless = if self.outcome.total > before {
                0
            } else {
                fruitless + 1
            };
        }
        Ok(())
    }

    pub fn finish(mut self) -> Outcome {
        self.outcome.uncovered = self.uncovered();
        let working: Vec<_> = self
            .outcome
            .tests
            .iter()
            .flat_map(|test| test.tools.clone())
            .collect();
        (self.outcome.findings).extend(self.log.tools_that_never_worked(&working));
        self.outcome.cost = self.stage.cost();
        self.outcome
    }

    /// Each draft has one more chance.
    async fn repair(&mut self, mut refused: Vec<(Value, String)>) -> Result<()> {
        self.say(&format!("Repairing {}", text::count(refused.len(), "test")));
        let mut drafts = self.ask(brief::for_repair(self.stage, &refused)).await?;
        drafts.truncate(refused.len());
        refused.retain(|(old, _)| drafts.iter().all(|new| new["id"] != old["id"]));
        refused.extend(self.prove(drafts).await?);
        for (draft, why) in refused {
            let request = json::str_of(&draft["request"]).to_owned();
            self.say(&format!("Dropped: {}", text::clip(&request, 80)));
            self.outcome.dropped.push(Dropped { request, why });
        }
        Ok(())
    }

    /// One conversation of the model with the server. Returns its drafts.
    async fn ask(&mut self, brief: String) -> Result<Vec<Value>> {
        let (trace, ended) = self.stage.explore(&brief).await;
        let reply = draft::reply_in(&trace);
        let found = self.log.add(&trace, json::items(&reply["problems"]));
        self.store.add_notes(found.iter().map(Finding::to_string))?;
        self.outcome.findings.extend(found);
        match ended? {
            Some(why) => self.say(&format!("That round broke off: {why}")),
            None if json::items(&reply["tests"]).is_empty() => self.say("The model wrote no test"),
            None => {}
        }
        Ok(json::items(&reply["tests"]).to_vec())
    }

    /// Keeps what is proven, and returns the rest with the reasons.
    async fn prove(&mut self, drafts: Vec<Value>) -> Result<Vec<(Value, String)>> {
        let (stage, mut refused, mut stop) = (self.stage, Vec::new(), None);
        let mut asked: Vec<_> = self
            .tests
            .iter()
            .filter_map(|test| stage.request_of(test))
            .collect();
        let mut ready = Vec::new();
        for written in drafts {
            match Draft::read(&written, stage, &asked) {
                Ok(_) if self.outcome.total + ready.len() >= self.wanted => {}
                Ok(draft) => {
                    asked.push(draft.request.clone());
                    ready.push((written, draft));
                }
                Err(why) => refused.push((written, why)),
            }
        }
        let mut room = self.wanted - self.outcome.total - ready.len();
        let mut proving = Vec::new();
        for (written, mut draft) in ready {
            draft.vague = draft.vague.take().filter(|_| room > 0);
            room -= usize::from(draft.vague.is_some());
            proving.push(async move { (written, proof::prove(draft, stage).await) });
        }
        // Those under way are awaited after a failure too, so that their `teardown` runs.
        let mut proofs = futures::stream::iter(proving).buffer_unordered(stage.at_once);
        while let Some((written, proof)) = proofs.next().await {
            match proof {
                Ok(Proof::Refused(why)) => refused.push((written, why)),
                Ok(Proof::Kept(tests, failure)) => {
                    stop = stop.or(failure);
                    if let Err(failure) = self.keep(tests) {
                        stop = stop.or(Some(failure));
                    }
                }
                Err(failure) => stop = stop.or(Some(failure)),
            }
        }
        stop.map_or(Ok(refused), Err)
    }

    fn keep(&mut self, tests: Vec<Value>) -> Result<()> {
        for mut test in tests {
            let name = format!("{PREFIX}{}", json::str_of(&test["metadata"]["id"]));
            let mut ids = std::iter::once(name.clone()).chain((2..).map(|n| format!("{name}-{n}")));
            let id = ids.find(|id| {
                self.tests
                    .iter()
                    .all(|other| other["metadata"]["id"] != **id)
            });
            let id = id.expect("the numbers never end");
            test["metadata"]["id"] = id.as_str().into();
            self.store.add_tests(std::slice::from_ref(&test))?;
            self.outcome.total += 1;
            let review = test["metadata"]["review"].as_str().map(str::to_owned);
            self.say(&format!(
                "Kept {id}{}",
                if review.is_some() { ", for review" } else { "" }
            ));
            let request = self.stage.request_of(&test).unwrap_or_default();
            self.outcome.tests.push(Kept {
                id,
                request,
                tools: tools_of(&test),
                review,
            });
            self.tests.push(test);
        }
        Ok(())
    }

    /// A test that runs nothing covers nothing.
    fn uncovered(&self) -> Vec<String> {
        let running = self
            .tests
            .iter()
            .filter(|test| test["options"]["execute"] != false);
        let mut covered = BTreeSet::new();
        for test in running {
            covered.extend(tools_of(test));
            let required = json::strings(&test["metadata"]["expected"]["must_call"]);
            covered.extend(required.into_iter().map(str::to_owned));
        }
        self.stage
            .aims
            .iter()
            .filter(|tool| !covered.contains(*tool))
            .cloned()
            .collect()
    }

    fn say(&self, message: &str) {
        (self.progress)(format!(
            "[{}/{}] {message}",
            self.outcome.total, self.wanted
        ));
    }
}

fn tools_of(test: &Value) -> Vec<String> {
    let steps = json::items(&test["options"]["solution"]).iter();
    steps
        .filter_map(|step| step["tool"].as_str().map(str::to_owned))
        .collect()
}
