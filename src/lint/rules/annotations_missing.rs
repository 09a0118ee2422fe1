//! Clients decide from annotations what may run without asking. Without them they must assume the
//! worst.

use crate::lint::{Aspect, Finding, Rule, Subject};

pub const RULE: Rule = Rule::new("annotations-missing", Aspect::Annotations, check);

fn check(Subject { tool, .. }: &Subject) -> Vec<Finding> {
    let message = "the annotations have no `readOnlyHint` or `destructiveHint`, so clients \
         must treat the tool as destructive";
    vec![
        match (tool.hint("readOnlyHint"), tool.hint("destructiveHint")) {
            (None, None) => Finding::warning(
                if tool.listed["annotations"].is_object() {
                    2
                } else {
                    3
                },
                message,
                "Set `readOnlyHint`, and for a tool that writes, `destructiveHint`.",
            ),
            (Some(false), None) => Finding::info(
                1,
                "the tool writes and has no `destructiveHint`, so clients treat it as destructive",
                "Set `destructiveHint`, to false if it only adds.",
            ),
            _ => return Vec::new(),
        },
    ]
}

#[cfg(test)]
super::cases!(["no `readOnlyHint`", "writes and has no"], [{}, {"annotations": {"readOnlyHint": false}}], [{"annotations": {"readOnlyHint": true}}]);
