//! Our own proposer: a model that reads the evidence, and rewrites the catalog as an overlay.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, OVERLAY, RESULTS};
use super::outcome::{Method, Outcome, Stop};
use super::referee::Referee;
use super::words::Words;
use super::{Goal, objection, trial};
use crate::config::{Budget, Overlay, decode};
use crate::failure::Result;
use crate::lint::Severity;
use crate::model::message::Message;
use crate::model::{Model, prompts};
use crate::record::Cause;
use crate::report::results::Results;
use crate::report::run::Run;
use crate::trace::Usage;
use crate::{json, text};

const PROPOSAL: &str = "proposal.json";
/// Replies for one rewrite, and rewrites in a row that are not kept.
const TRIES: usize = 3;
/// The catalog may double, and grow by this many tokens a tool besides.
const GROWTH: usize = 100;

pub struct Rewriter<'a> {
    pub referee: &'a Referee<'a>,
    pub model: &'a Model,
    pub method: Method,
    pub keeps_names: bool,
    pub target: f64,
    pub max_iterations: usize,
    pub budget: Budget,
}

/// It is stored, so that none is paid for twice.
#[derive(Serialize, Deserialize)]
struct Proposal {
    /// All of the words, or why the last reply was refused.
    overlay: Result<Overlay, String>,
    reason: String,
    usage: Usage,
}

impl Rewriter<'_> {
    /// `own` is the suite's overlay.
    pub async fn run(&self, own: &Overlay) -> Result<Outcome> {
        let referee = self.referee;
        referee.start(own).await?;
        loop {
            let best = referee.best()?;
            let (overlay, results) = (
                best.read(OVERLAY)?.unwrap_or_default(),
                trial::results_in(&best)?,
            );
            if let Some(stop) = self.stop(&results)? {
                let is_kept = referee.folder.trials()?.iter().any(|trial| trial.keep);
                let objection = (!is_kept).then(|| "no rewrite was kept".into());
                let reason = best
                    .read::<Proposal>(PROPOSAL)?
                    .map(|kept| kept.reason)
                    .unwrap_or_default();
                let outcome = Outcome {
                    method: Some(self.method),
                    stop: Some(stop),
                    objection,
                    ..Outcome::default()
                };
                return referee.finish(&overlay, &reason, outcome).await;
            }
            let next = referee.next_iteration()?;
            let proposal = match next.read(PROPOSAL)? {
                Some(stored) => stored,
                None => {
                    self.propose(&overlay, &referee.write_evidence(&best, &results)?)
                        .await?
                }
            };
            next.write(PROPOSAL, &proposal)?;
            let trial = match &proposal.overlay {
                Ok(overlay) => {
                    next.write(
                        "suggestions.json",
                        referee.words.changes(overlay, &proposal.reason),
                    )?;
                    referee.try_out(overlay).await?
                }
                Err(why) => referee.refuse(format!("the rewrite was refused, since {why}"))?,
            };
            let number = referee.folder.trials()?.len();
            (referee.say)(format!("iteration {number}: {trial}"));
        }
    }

    /// `results` are those of the best words so far.
    fn stop(&self, results: &Results) -> Result<Option<Stop>> {
        let folder = &self.referee.folder;
        let trials = folder.trials()?;
        let is_for_the_rate = self.referee.claim.goal == Goal::PassRate;
        let words_may_help = |run: &Run| {
            run.cause().is_some_and(|cause| {
                !cause.is_beyond_the_model() && !matches!(cause, Cause::Handicap(_))
            })
        };
        let mut spent = Vec::new();
        for number in 0..=trials.len() {
            spent.extend(spent_in(&folder.iteration(number))?);
        }
        let tokens: f64 = spent.iter().filter_map(|[tokens, _]| *tokens).sum();
        let cost: f64 = spent.iter().filter_map(|[_, cost]| *cost).sum();
        let stops = [
            (
                Stop::Target,
                is_for_the_rate
                    && results
                        .columns
                        .iter()
                        .all(|column| objection::rate_of(column) >= self.target),
            ),
            (
                Stop::Plateau,
                is_for_the_rate && !results.runs().any(words_may_help),
            ),
            (
                Stop::Once,
                self.method == Method::Once && !trials.is_empty(),
            ),
            (
                Stop::Plateau,
                trials.iter().rev().take_while(|trial| !trial.keep).count() >= TRIES,
            ),
            (Stop::Budget, trials.len() >= self.max_iterations),
            (
                Stop::Budget,
                self.budget.tokens.is_some_and(|most| tokens >= most as f64)
                    || self.budget.cost.is_some_and(|most| cost >= most),
            ),
        ];
        Ok(stops
            .into_iter()
            .find_map(|(stop, is_so)| is_so.then_some(stop)))
    }

    /// Asks until a reply can be used, and tells the model each refusal.
    async fn propose(&self, best: &Overlay, evidence: &str) -> Result<Proposal> {
        let names = if self.keeps_names {
            "Keep every tool's name."
        } else {
            "You may give a tool a new `name`. That breaks the server's callers, so do it only where the name itself misleads."
        };
        let mut messages = vec![Message::user(prompts::fill(
            prompts::REWRITE,
            &[("names", names), ("evidence", evidence)],
        ))];
        let mut usage = Usage::default();
        loop {
            let (reply, used) = self.model.complete(&messages).await?;
            usage = usage.plus(used);
            let answer = json::objects_in(&reply).pop().unwrap_or_default();
            let overlay = self.vet(best, &answer);
            match &overlay {
                Err(why) if messages.len() < 2 * TRIES - 1 => {
                    messages.extend([
                        Message::assistant(reply),
                        Message::user(format!(
                            "That was refused: {why}. Reply with a corrected JSON object."
                        )),
                    ]);
                }
                _ => {
                    return Ok(Proposal {
                        overlay,
                        reason: json::str_of(&answer["reason"]).into(),
                        usage,
                    });
                }
            }
        }
    }

    /// The answer laid over the best words, unless it would cheat, mislead or bloat.
    fn vet(&self, best: &Overlay, answer: &serde_json::Value) -> Result<Overlay, String> {
        static IDENTIFIER: LazyLock<Regex> =
            LazyLock::new(|| text::regex(r"`([A-Za-z][\w.-]*)`|\b([a-z]+(?:_[a-z0-9]+)+)\b"));
        let (referee, own) = (self.referee, &self.referee.words);
        let why = |failure: crate::failure::Failure| text::one_line(&failure.to_string());
        let mut whole = json::to_value(best);
        json::merge(
            &mut whole,
            json::pick(answer, |key| {
                text::is_among("tools instructions", key) && !answer[key].is_null()
            }),
        );
        let overlay: Overlay = decode("", whole).map_err(why)?;
        own.check(&overlay).map_err(why)?;
        let [old, new] = [best, &overlay].map(|one| own.under(one));
        let names =
            |words: &Words| Vec::from_iter(words.tools().iter().map(|tool| tool.name().to_owned()));
        let was_tried = |number| {
            referee
                .folder
                .iteration(number)
                .read(OVERLAY)
                .is_ok_and(|tried| tried.as_ref() == Some(&overlay))
        };
        let (known, text) = (
            format!("{}\n{}\n{}", own.text(), old.text(), names(&new).join(" ")),
            new.text(),
        );
        let mut named = IDENTIFIER
            .captures_iter(&text)
            .filter_map(|found| found.get(1).or(found.get(2)));
        let most = 2 * own.tokens() + GROWTH * own.tools.len();
        let grave = |words: &Words| -> Result<HashSet<_>, String> {
            let findings = words
                .lint()
                .map_err(why)?
                .tools
                .into_iter()
                .flat_map(|tool| tool.findings);
            Ok(findings
                .filter(|one| one.severity == Severity::Error)
                .map(|one| one.message)
                .collect())
        };
        Err(if new == old {
            "it has no JSON object that changes anything".into()
        } else if (1..=referee.folder.trials().map_err(why)?.len()).any(was_tried) {
            "that text was tried, and did not help".into()
        } else if self.keeps_names && names(&new) != names(&old) {
            "it renames a tool".into()
        } else if new.all_instructions() != old.all_instructions() && own.instructions.len() != 1 {
            "only the instructions of a single server can be changed".into()
        } else if let Some(copied) = referee.objection_to_words(&overlay).map_err(why)? {
            copied
        } else if let Some(name) = named.find(|name| !text::mentions(&known, name.as_str())) {
            format!("it names `{}`, which is not in the catalog", name.as_str())
        } else if new.tokens() > most {
            format!(
                "it bloats the catalog to {} tokens; stay under {most}",
                new.tokens()
            )
        } else if let Some(finding) = grave(&new)?.difference(&grave(&old)?).min() {
            finding.clone()
        } else {
            return Ok(overlay);
        })
    }
}

/// The tokens and dollars of its rewrite, and of each run.
fn spent_in(iteration: &Folder) -> Result<Vec<[Option<f64>; 2]>> {
    let usage = iteration.read::<Proposal>(PROPOSAL)?.map(|own| own.usage);
    let mut spent = Vec::from_iter(usage.map(|own| [Some(own.total as f64), own.cost]));
    if iteration.0.join(RESULTS).exists() {
        let results = Results::read(&[iteration.0.join(RESULTS)])?;
        spent.extend(results.runs().map(|run| [run.tokens, run.cost]));
    }
    Ok(spent)
}
