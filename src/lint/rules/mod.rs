//! One rule a file. Each starts with why it exists, and ends with a case that it finds and one that
//! it lets pass.

mod annotations_contradict;
mod annotations_missing;
mod client_limit;
mod constraint_in_keyword;
mod constraint_in_prose;
mod description_thin;
mod hidden_characters;
mod name_duplicate;
mod name_refused;
mod parameter_undescribed;
mod pattern_unanchored;
mod pattern_unportable;
mod planted_instruction;
mod prose_contradicts;
mod required_with_default;
mod schema_refused;
mod server_output;
mod sibling_boundary;
mod token_waste;
mod tool_count;
mod unknown_reference;

use super::Rule;

pub const ALL: &[Rule] = &[
    name_refused::RULE,
    name_duplicate::RULE,
    schema_refused::RULE,
    pattern_unanchored::RULE,
    pattern_unportable::RULE,
    client_limit::RULE,
    tool_count::RULE,
    server_output::RULE,
    hidden_characters::RULE,
    planted_instruction::RULE,
    description_thin::RULE,
    sibling_boundary::RULE,
    unknown_reference::RULE,
    parameter_undescribed::RULE,
    prose_contradicts::RULE,
    constraint_in_prose::RULE,
    constraint_in_keyword::RULE,
    required_with_default::RULE,
    annotations_missing::RULE,
    annotations_contradict::RULE,
    token_waste::RULE,
];

/// The messages of one rule about these tools. A tool's name and schema may be left out.
#[cfg(test)]
fn messages(rule: &Rule, tools: serde_json::Value) -> String {
    let whole = |tool: &serde_json::Value| {
        let mut listed = serde_json::json!({"name": "shelf", "inputSchema": {"type": "object", "properties": {}}});
        crate::json::merge(&mut listed, tool.clone());
        crate::catalog::Tool {
            server: None,
            listed,
        }
    };
    let catalog = super::Catalog {
        tools: crate::json::items(&tools).iter().map(whole).collect(),
        ..Default::default()
    };
    let report = super::lint(&catalog, &[]).unwrap();
    let all = report
        .tools
        .into_iter()
        .flat_map(|tool| tool.findings)
        .chain(report.findings);
    all.filter(|finding| finding.rule == rule.id)
        .map(|finding| finding.message)
        .collect::<Vec<_>>()
        .join("\n")
}

/// A test that the rule says this about the first catalog, and nothing about the second.
#[cfg(test)]
macro_rules! cases {
    ($says:expr, $flawed:tt, $sound:tt) => {
        #[test]
        fn finds_the_flaw_and_no_other() {
            let said = super::messages(&RULE, serde_json::json!($flawed));
            assert!($says.iter().all(|words| said.contains(words)), "{said}");
            assert_eq!(super::messages(&RULE, serde_json::json!($sound)), "");
        }
    };
}
#[cfg(test)]
use cases;
