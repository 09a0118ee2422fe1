//! What we tolerate in a live server, such as logs on stdout or endless pages, breaks stricter
//! clients.

use crate::lint::{Aspect, Catalog, Finding, Rule};
use crate::trace::WarningCode;

pub const RULE: Rule = Rule {
    of_catalog: check,
    ..Rule::new("server-output", Aspect::Schema, |_| Vec::new())
};

fn check(catalog: &Catalog) -> Vec<Finding> {
    let fix = |code| match code {
        WarningCode::StdoutNoise => "Write logs to stderr.",
        WarningCode::CursorRepeated => "Leave `nextCursor` out of the last page.",
        _ => "Correct the server's answer to that request.",
    };
    catalog
        .warnings
        .iter()
        .map(|warning| Finding::warning(0, &warning.message, fix(warning.code)))
        .collect()
}

#[test]
fn noise_on_stdout_is_a_finding() {
    let catalog = Catalog {
        warnings: vec![crate::trace::Warning::new(
            WarningCode::StdoutNoise,
            "ready",
        )],
        ..Catalog::default()
    };
    assert_eq!(check(&catalog)[0].fix, "Write logs to stderr.");
}
