//! Scores a catalog with no model. Each rule has a file in rules/.

mod rules;
pub mod siblings;
mod words;

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use crate::catalog::{Tool, schema};
use crate::failure::{Failure, Result};
use crate::trace::Warning;
use crate::{json, text};
use siblings::Pair;

/// A server as lint sees it.
#[derive(Default)]
pub struct Catalog {
    pub tools: Vec<Tool>,
    pub instructions: String,
    /// What was noticed while talking to the server.
    pub warnings: Vec<Warning>,
    /// The tools came in a model API's form, which has no place for annotations.
    pub is_from_model_api: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Info,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Aspect {
    Description,
    Parameters,
    Schema,
    Annotations,
}

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub rule: &'static str,
    pub severity: Severity,
    /// Where, and why it matters.
    pub message: String,
    pub fix: String,
    /// Points off its aspect's 3.
    #[serde(skip)]
    cost: u8,
}

impl Finding {
    fn new(
        severity: Severity,
        cost: u8,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            rule: "",
            severity,
            message: message.into(),
            fix: fix.into(),
            cost,
        }
    }

    fn error(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Error, 3, message, fix)
    }

    fn warning(cost: u8, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Warning, cost, message, fix)
    }

    fn info(cost: u8, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Info, cost, message, fix)
    }
}

pub struct Rule {
    pub id: &'static str,
    aspect: Aspect,
    of_tool: fn(&Subject) -> Vec<Finding>,
    of_catalog: fn(&Catalog) -> Vec<Finding>,
}

impl Rule {
    const fn new(id: &'static str, aspect: Aspect, of_tool: fn(&Subject) -> Vec<Finding>) -> Self {
        Self {
            id,
            aspect,
            of_tool,
            of_catalog: |_| Vec::new(),
        }
    }
}

/// One tool, with what rules need to know of the others.
struct Subject<'a> {
    tool: &'a Tool,
    /// Its schema and every schema inside that, each with its JSON pointer.
    schemas: Vec<(String, &'a serde_json::Value)>,
    /// The tools that it is easily taken for.
    siblings: Vec<&'a Tool>,
    namesakes: &'a [&'a Tool],
    tool_names: &'a [&'a str],
    /// Every name of a tool or a parameter in the catalog, and every choice of an `enum`.
    vocabulary: &'a HashSet<&'a str>,
}

#[derive(Serialize)]
pub struct Graded {
    pub name: String,
    pub scores: BTreeMap<Aspect, u8>,
    pub overall: f64,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Report {
    pub tools: Vec<Graded>,
    pub siblings: Vec<Pair>,
    /// About the catalog as a whole.
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn count(&self, severity: Severity) -> usize {
        self.tools
            .iter()
            .flat_map(|tool| &tool.findings)
            .chain(&self.findings)
            .filter(|finding| finding.severity == severity)
            .count()
    }
}

pub fn rule_ids() -> impl Iterator<Item = &'static str> + Clone {
    rules::ALL.iter().map(|rule| rule.id)
}

/// Runs every rule but those in `off`.
pub fn lint(catalog: &Catalog, off: &[String]) -> Result<Report> {
    if let Some(unknown) = off.iter().find(|id| !rule_ids().any(|known| known == *id)) {
        return Err(
            Failure::config(format!("there is no lint rule `{unknown}`"))
                .hint(text::suggest(unknown, rule_ids())),
        );
    }
    let rules: Vec<_> = rules::ALL
        .iter()
        .filter(|rule| !off.iter().any(|id| id == rule.id))
        .filter(|rule| !(catalog.is_from_model_api && rule.aspect == Aspect::Annotations))
        .collect();
    let tools = &catalog.tools;
    let pairs = siblings::find(&catalog.tools);
    let mut siblings = vec![Vec::new(); tools.len()];
    for pair in pairs
        .iter()
        .filter(|pair| pair.risk == siblings::Risk::High)
    {
        siblings[pair.indices.0].push(&tools[pair.indices.1]);
        siblings[pair.indices.1].push(&tools[pair.indices.0]);
    }
    let walks: Vec<_> = tools
        .iter()
        .map(|tool| schema::walk(tool.schema()))
        .collect();
    let mut by_name: HashMap<&str, Vec<&Tool>> = HashMap::new();
    for tool in tools {
        by_name.entry(tool.name()).or_default().push(tool);
    }
    let tool_names: Vec<_> = by_name.keys().copied().collect();
    let mut vocabulary: HashSet<&str> = by_name.keys().copied().collect();
    for (_, node) in walks.iter().flatten() {
        vocabulary.extend(
            json::entries(&node["properties"])
                .map(|(name, _)| name.as_str())
                .chain(json::strings(&node["enum"])),
        );
    }

    let grade = |((tool, schemas), siblings): ((&Tool, _), _)| {
        let subject = Subject {
            tool,
            schemas,
            siblings,
            namesakes: &by_name[tool.name()],
            tool_names: &tool_names,
            vocabulary: &vocabulary,
        };
        let mut scores = BTreeMap::from(
            [
                Aspect::Description,
                Aspect::Parameters,
                Aspect::Schema,
                Aspect::Annotations,
            ]
            .map(|aspect| (aspect, 3u8)),
        );
        let mut findings = Vec::new();
        for rule in &rules {
            let found = (rule.of_tool)(&subject);
            let cost = found.iter().map(|finding| finding.cost).max().unwrap_or(0);
            scores
                .entry(rule.aspect)
                .and_modify(|score| *score = score.saturating_sub(cost));
            findings.extend(found.into_iter().map(|finding| Finding {
                rule: rule.id,
                ..finding
            }));
        }
        findings.sort_by_key(|finding| finding.severity);
        Graded {
            name: tool.name().to_owned(),
            overall: f64::from(scores.values().sum::<u8>()) / 4.0,
            scores,
            findings,
        }
    };
    let of_catalog = rules.iter().flat_map(|rule| {
        (rule.of_catalog)(catalog)
            .into_iter()
            .map(|finding| Finding {
                rule: rule.id,
                ..finding
            })
    });
    Ok(Report {
        tools: tools.iter().zip(walks).zip(siblings).map(grade).collect(),
        findings: of_catalog.collect(),
        siblings: pairs,
    })
}
