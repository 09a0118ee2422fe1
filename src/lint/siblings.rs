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

/// The closest pairs come first. The overlap starts from the cosine of the tools' words, with rare
/// words and the name weighing more; [`Name::overlap`] then allows for what the names say.
pub fn find(tools: &[Tool]) -> Vec<Pair> {
    let mut ids: HashMap<String, usize> = HashMap::new();
    let mut vectors: Vec<Vec<(usize, f64)>> =
        tools.iter().map(|tool| vector(tool, &mut ids)).collect();
    let mut users = vec![Vec::new(); ids.len()];
    for (index, vector) in vectors.iter().enumerate() {
        for (term, _) in vector {
            users[*term].push(index);
        }
    }
    for vector in &mut vectors {
        for (term, weight) in vector.iter_mut() {
            *weight *= (1.0 + tools.len() as f64 / users[*term].len().max(2) as f64).ln();
        }
        let length = vector
            .iter()
            .map(|(_, weight)| weight * weight)
            .sum::<f64>()
            .sqrt();
        for (_, weight) in vector {
            *weight /= length;
        }
    }
    let names: Vec<_> = tools.iter().map(|tool| Name::of(tool, &ids)).collect();

    let mut pairs = Vec::new();
    let mut dense = vec![0.0; ids.len()];
    let mut seen_by = vec![usize::MAX; tools.len()];
    for (index, vector) in vectors.iter().enumerate() {
        for (term, weight) in vector {
            dense[*term] = *weight;
        }
        seen_by[index] = index;
        let mut near = Vec::new();
        for list in vector.iter().map(|(term, _)| &users[*term]) {
            let at = list.partition_point(|other| *other < index);
            for &other in &list[at.saturating_sub(REACH)..list.len().min(at + REACH)] {
                if std::mem::replace(&mut seen_by[other], index) != index {
                    let cosine: f64 = vectors[other]
                        .iter()
                        .map(|(term, weight)| dense[*term] * weight)
                        .sum();
                    let overlap = names[index].overlap(&names[other], cosine);
                    near.extend(pair(tools, index.min(other), index.max(other), overlap));
                }
            }
        }
        near.sort_by(|a: &(f64, _), b| b.0.total_cmp(&a.0));
        pairs.extend(near.into_iter().take(PER_TOOL));
        for (term, _) in vector {
            dense[*term] = 0.0;
        }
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
        Pair {
            a: tools[a].name().into(),
            b: tools[b].name().into(),
            overlap,
            risk,
            indices: (a, b),
        }
    };
    pairs.into_iter().map(named).collect()
}

fn pair(tools: &[Tool], a: usize, b: usize, overlap: f64) -> Option<(f64, (usize, usize))> {
    let overlap = (overlap * 100.0).round() / 100.0;
    (overlap >= 0.45 && tools[a].name() != tools[b].name()).then_some((overlap, (a, b)))
}

/// What a tool's name says, with its words as ids.
struct Name {
    action: Option<Action>,
    terms: Vec<usize>,
    /// Those that the description uses too.
    explained: Vec<usize>,
    /// What it acts on: the nouns before any preposition. That is `pod` in `pods_list_in_namespace`.
    objects: Vec<usize>,
    has_preposition: bool,
    /// Whether its verb asks for many things (true) or for one (false).
    lists: Option<bool>,
}

impl Name {
    fn of(tool: &Tool, ids: &HashMap<String, usize>) -> Self {
        let own = words::terms(tool.name());
        let described = words::terms(tool.description());
        let id = |term: &String| ids[folded(term)];
        let all = crate::text::words(tool.name());
        let is_preposition = |word: &String| {
            ["in", "by", "for", "of", "from", "on", "to", "with"].contains(&word.as_str())
        };
        let head = all
            .split(is_preposition)
            .next()
            .unwrap_or_default()
            .join(" ");
        let is_noun = |term: &&String| words::action_of_word(term).is_none();
        Self {
            objects: words::terms(&head).iter().filter(is_noun).map(id).collect(),
            has_preposition: all.iter().any(is_preposition),
            action: words::action(tool.name()),
            terms: own.iter().map(id).collect(),
            explained: own
                .iter()
                .filter(|term| described.contains(term) && words::action_of_word(term).is_none())
                .map(id)
                .collect(),
            lists: own.iter().find_map(|term| match term.as_str() {
                "list" | "search" | "find" => Some(true),
                "get" | "read" | "fetch" => Some(false),
                _ => None,
            }),
        }
    }

    /// Names that share most of their words draw tools together. Different kinds of verb, the usual
    /// get-and-list pair, and a noun of its own on each side set them apart.
    fn overlap(&self, other: &Self, cosine: f64) -> f64 {
        let shared = self
            .terms
            .iter()
            .filter(|term| other.terms.contains(term))
            .count() as f64;
        let of_names = shared / (self.terms.len().max(other.terms.len()).max(1) as f64);
        let has_own_noun = |one: &Self, another: &Self| {
            one.explained
                .iter()
                .any(|term| !another.terms.contains(term))
        };
        let shares_only_a_place = (self.has_preposition || other.has_preposition)
            && !self.objects.is_empty()
            && !other.objects.is_empty()
            && !self.objects.iter().any(|noun| other.objects.contains(noun));
        let apart = match () {
            _ if self.action.zip(other.action).is_some_and(|(a, b)| a != b) => 0.4,
            _ if self.lists.zip(other.lists).is_some_and(|(a, b)| a != b) => 0.65,
            _ if shares_only_a_place
                || (has_own_noun(self, other) && has_own_noun(other, self)) =>
            {
                0.65
            }
            _ => 1.0,
        };
        cosine.max(0.5 * cosine + 0.5 * of_names).min(1.0) * apart
    }
}

/// Verbs that all mean "read" count as one word.
fn folded(term: &str) -> &str {
    if words::action_of_word(term) == Some(Action::Read) {
        "read"
    } else {
        term
    }
}

/// A model goes mostly by how a description starts.
fn vector(tool: &Tool, ids: &mut HashMap<String, usize>) -> Vec<(usize, f64)> {
    let mut weights: std::collections::BTreeMap<usize, f64> = Default::default();
    let of_name = words::terms(tool.name())
        .into_iter()
        .map(|term| (term, 1.5));
    for (term, weight) in words::terms(tool.description())
        .into_iter()
        .take(30)
        .map(|term| (term, 1.0))
        .chain(of_name)
    {
        let term = folded(&term).to_owned();
        let next = ids.len();
        weights.insert(*ids.entry(term).or_insert(next), weight);
    }
    weights.into_iter().collect()
}
