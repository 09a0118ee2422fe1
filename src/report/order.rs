//! The tests whose results change with the order of the tools.

use std::collections::BTreeMap;

use serde::Serialize;

use super::permutation;
use super::results::Results;
use super::run::{Order, Run, Score, Setting};
use super::stats;
use crate::trace::ToolOrder;

/// One test on one model.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OrderEffect<'a> {
    pub test: &'a str,
    pub providers: Vec<&'a str>,
    /// One for each order that ran, and so one for each shuffle.
    pub orders: Vec<OrderScore>,
    /// The runs are too many for chance to explain it.
    pub is_significant: bool,
}

#[derive(Serialize)]
pub struct OrderScore {
    pub order: ToolOrder,
    pub passed: usize,
    pub runs: usize,
}

pub fn effects(results: &Results) -> Vec<OrderEffect<'_>> {
    if results
        .runs()
        .all(|run| run.setting.order.kind == ToolOrder::Listed)
    {
        return Vec::new();
    }
    let mut settings: BTreeMap<_, Vec<(&str, &Run)>> = BTreeMap::new();
    for column in &results.columns {
        for run in column.runs.iter().filter(|run| run.is_about_the_model()) {
            let Setting {
                model, words, rest, ..
            } = &run.setting;
            let alike = settings
                .entry((&run.test.id, model, words, rest))
                .or_default();
            alike.push((&column.label, run));
        }
    }
    let mut effects: Vec<_> = settings.values().filter_map(|runs| effect(runs)).collect();
    effects.sort_by_key(|effect| (effect.test, effect.providers.clone()));
    effects
}

/// `runs` differ only in their order. Each has the label of its column.
fn effect<'a>(runs: &[(&'a str, &'a Run)]) -> Option<OrderEffect<'a>> {
    let mut scores: BTreeMap<&Order, Score> = BTreeMap::new();
    for (_, run) in runs {
        let score = scores.entry(&run.setting.order).or_default();
        score.passed += usize::from(run.has_passed() == Some(true));
        score.judged += 1;
    }
    let by_rate = |a: &&Score, b: &&Score| a.rate().total_cmp(&b.rate());
    let worst = *scores.values().min_by(by_rate)?;
    let best = *scores.values().max_by(by_rate)?;
    // The two ends are picked from all the pairs, so each pair gets its share of the level.
    let pairs = scores.len() * (scores.len() - 1) / 2;
    let is_significant = pairs > 0
        && permutation::test(&[[worst, best]]).p_value * (pairs as f64) < stats::SIGNIFICANT;
    // Repeats that disagree in one order show that chance alone changes this test's result.
    let is_steady = |score: &Score| score.passed == 0 || score.passed == score.judged;
    let flips = worst.rate() < best.rate() && scores.values().all(is_steady);
    if !is_significant && !flips {
        return None;
    }
    let mut providers: Vec<_> = runs.iter().map(|(label, _)| *label).collect();
    providers.dedup();
    let score_of = |(order, score): (&Order, Score)| OrderScore {
        order: order.kind,
        passed: score.passed,
        runs: score.judged,
    };
    Some(OrderEffect {
        test: runs.iter().map(|(_, run)| run.test.name.as_str()).min()?,
        providers,
        orders: scores.into_iter().map(score_of).collect(),
        is_significant,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::json;
    use crate::report::testing::{repeats, results};

    /// Whether an effect is found, and if so whether it is significant.
    fn found(listed: &str, reversed: &str, difference: Value) -> Option<bool> {
        let mut rows = repeats("reversed", "t", reversed);
        for row in &mut rows {
            json::merge(
                row,
                json!({"response": {"metadata": {"catalog": {"order": "reversed"}}}}),
            );
            json::merge(row, difference.clone());
        }
        let results = results([repeats("listed", "t", listed), rows]);
        effects(&results)
            .first()
            .map(|effect| effect.is_significant)
    }

    #[test]
    fn an_effect_needs_orders_that_disagree_and_repeats_that_do_not() {
        for (listed, reversed, expected) in [
            ("+", "-", Some(false)),
            ("++++", "----", Some(true)),
            ("+++++++-", "-------+", Some(true)),
            ("+-", "--", None),
            ("++", "++", None),
            ("-", "-", None),
            ("+", "?", None),
        ] {
            assert_eq!(
                found(listed, reversed, json!({})),
                expected,
                "{listed} {reversed}"
            );
        }
    }

    #[test]
    fn another_model_prompt_or_wording_is_not_put_down_to_the_order() {
        let trace = |trace: Value| json!({"response": {"metadata": trace}});
        let same = trace(json!({"traceVersion": 1}));
        assert_eq!(found("+", "-", same), Some(false));
        for difference in [
            json!({"provider": {"id": "another"}}),
            json!({"prompt": {"label": "another"}}),
            trace(json!({"catalog": {"hash": "another"}})),
            trace(json!({"traceVersion": 1, "client": {"name": "codex", "version": "1"}})),
            trace(json!({"traceVersion": 1, "events": [{"type": "system", "text": "Be brief."}]})),
        ] {
            assert_eq!(found("+", "-", difference.clone()), None, "{difference}");
        }
    }
}
