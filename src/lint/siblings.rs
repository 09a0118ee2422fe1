//! Finds the tools that a model may take for one another.

use std::collections::HashMap;

use serde::Serialize;

use super::words::{self, Action};
use crate::catalog::Tool;

/// How many tools on either side of one, among those that share a word, are considered. It keeps
/// the search linear when thousands of tools share words.
const REACH: usize = 40;
const PER_TOOL: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Low,
    Medium,
    High,
}

#[derive(Debug, Clone, Serialize)]
pub struct Pair {
    pub a: String,
    pub b: String,
    /// From 0 to 1.
    pub overlap: f64,
    pub risk: Risk,
    #[serde(skip)]
    pub indices: (usize, usize),
}

/// The overlap is the cosine of the tools' words, with rare words and the name weighing more. It is
/// halved for tools whose names have different kinds of verb. The closest pairs come first.
pub fn find(tools: &[Tool]) -> Vec<Pair> {
    let mut ids: HashMap<String, usize> = HashMap::new();
    let mut vectors: Vec<Vec<(usize, f64)>> = tools.iter().map(|tool| vector(tool, &mut ids)).collect();
    let mut users = vec![Vec::new(); ids.len()];
    vectors
        .iter()
        .enumerate()
        .for_each(|(index, vector)| vector.iter().for_each(|(term, _)| users[*term].push(index)));
    for vector in &mut vectors {
        vector.iter_mut().for_each(|(term, weight)| {
            *weight *= (1.0 + tools.len() as f64 / users[*term].len().max(2) as f64).ln()
        });
        let length = vector.iter().map(|(_, weight)| weight * weight).sum::<f64>().sqrt();
        vector.iter_mut().for_each(|(_, weight)| *weight /= length);
    }
    let actions: Vec<_> = tools.iter().map(|tool| words::action(tool.name())).collect();

    let (mut pairs, mut dense, mut seen_by) =
        (Vec::new(), vec![0.0; ids.len()], vec![usize::MAX; tools.len()]);
    for (index, vector) in vectors.iter().enumerate() {
        vector.iter().for_each(|(term, weight)| dense[*term] = *weight);
        seen_by[index] = index;
        let mut near = Vec::new();
        for list in vector.iter().map(|(term, _)| &users[*term]) {
            let at = list.partition_point(|other| *other < index);
            for &other in &list[at.saturating_sub(REACH)..list.len().min(at + REACH)] {
                if std::mem::replace(&mut seen_by[other], index) != index {
                    let cosine: f64 = vectors[other].iter().map(|(term, weight)| dense[*term] * weight).sum();
                    let differ = actions[index].zip(actions[other]).is_some_and(|(a, b)| a != b);
                    near.extend(pair(
                        tools,
                        index.min(other),
                        index.max(other),
                        if differ { cosine / 2.0 } else { cosine },
                    ));
                }
            }
        }
        near.sort_by(|a: &(f64, _), b| b.0.total_cmp(&a.0));
        pairs.extend(near.into_iter().take(PER_TOOL));
        vector.iter().for_each(|(term, _)| dense[*term] = 0.0);
    }
    pairs.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    pairs.dedup_by_key(|(_, indices)| *indices);
    let named = |(overlap, (a, b)): (f64, (usize, usize))| {
        let risk = if overlap >= 0.7 {
            Risk::High
        } else if overlap >= 0.55 {
            Risk::Medium
        } else {
            Risk::Low
        };
        Pair { a: tools[a].name().into(), b: tools[b].name().into(), overlap, risk, indices: (a, b) }
    };
    pairs.into_iter().map(named).collect()
}

fn pair(tools: &[Tool], a: usize, b: usize, overlap: f64) -> Option<(f64, (usize, usize))> {
    let overlap = (overlap * 100.0).round() / 100.0;
    (overlap >= 0.45 && tools[a].name() != tools[b].name()).then_some((overlap, (a, b)))
}

/// Verbs that all mean "read" count as one word. A model goes mostly by how a description starts.
fn vector(tool: &Tool, ids: &mut HashMap<String, usize>) -> Vec<(usize, f64)> {
    let mut weights: std::collections::BTreeMap<usize, f64> = Default::default();
    let of_name = words::terms(tool.name()).into_iter().map(|term| (term, 1.5));
    for (term, weight) in
        words::terms(tool.description()).into_iter().take(30).map(|term| (term, 1.0)).chain(of_name)
    {
        let term = if words::action_of_word(&term) == Some(Action::Read) { "read".into() } else { term };
        let next = ids.len();
        weights.insert(*ids.entry(term).or_insert(next), weight);
    }
    weights.into_iter().collect()
}
