//! The search behind `toolSearch`: BM25 over each tool's name, description and parameters.

use crate::catalog::Tool;
use crate::{json, text};

const MOST: usize = 5;
/// BM25's usual constants.
const K1: f64 = 1.2;
const B: f64 = 0.75;

/// The indices of the tools that the query names, and then of the best that share a word with it.
pub fn find(query: &str, tools: &[&Tool]) -> Vec<usize> {
    let documents: Vec<_> = tools.iter().map(|tool| terms_of(tool)).collect();
    let total = documents.len() as f64;
    let mean_length = documents.iter().map(Vec::len).sum::<usize>() as f64 / total;
    let mut scores = vec![0.0; documents.len()];
    for term in terms(query) {
        let counts: Vec<_> = documents
            .iter()
            .map(|all| all.iter().filter(|own| **own == term).count() as f64)
            .collect();
        let having = counts.iter().filter(|count| **count > 0.0).count() as f64;
        let rarity = (1.0 + (total - having + 0.5) / (having + 0.5)).ln();
        for ((score, count), document) in scores.iter_mut().zip(counts).zip(&documents) {
            let length = 1.0 - B + B * document.len() as f64 / mean_length;
            *score += rarity * count * (K1 + 1.0) / (count + K1 * length);
        }
    }
    let is_named = |index: &usize| text::mentions(query, tools[*index].name());
    let (mut found, mut rest): (Vec<_>, Vec<_>) = (0..tools.len()).partition(is_named);
    rest.retain(|index| scores[*index] > 0.0);
    rest.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    rest.truncate(MOST.saturating_sub(found.len()));
    found.extend(rest);
    found
}

fn terms_of(tool: &Tool) -> Vec<String> {
    let mut all = format!("{0} {0} {1}", tool.name(), tool.description());
    for (name, schema) in tool.parameters() {
        all += &format!(" {name} {}", json::str_of(&schema["description"]));
    }
    terms(&all)
}

fn terms(text: &str) -> Vec<String> {
    let singular = |word: String| {
        word.strip_suffix('s')
            .filter(|rest| rest.len() > 2)
            .unwrap_or(&word)
            .to_owned()
    };
    text::words(text).into_iter().map(singular).collect()
}
