//! The message that sends the model off to explore.

use serde_json::Value;

use super::stage::Stage;
use crate::intents::tests_file::defuse;
use crate::model::prompts;
use crate::text;

pub fn for_more(stage: &Stage, count: usize, uncovered: &[String], tests: &[Value]) -> String {
    let mut parts = vec![format!("Write {}.", text::count(count, "test"))];
    if stage.is_narrowed {
        parts.push(format!(
            "Each must call one of: {}.",
            text::list(&stage.aims, 60)
        ));
    }
    if !uncovered.is_empty() {
        parts.push(format!(
            "No test's solution calls these tools yet: {}.",
            text::list(uncovered, 60)
        ));
    }
    let mut requests: Vec<_> = tests
        .iter()
        .filter_map(|test| stage.request_of(test))
        .collect();
    requests.sort();
    requests.dedup();
    if !requests.is_empty() {
        let line = |request: &String| format!("\n- {}", text::clip(&text::one_line(request), 200));
        let lines: String = requests.iter().take(100).map(line).collect();
        parts.push(format!("These requests are taken, so write others:{lines}"));
    }
    with_scene(stage, &parts)
}

pub fn for_repair(stage: &Stage, refused: &[(Value, String)]) -> String {
    let each = refused
        .iter()
        .map(|(draft, why)| format!("{draft}\nReason: {why}"));
    with_scene(
        stage,
        &Vec::from_iter([sentence("repair")].into_iter().chain(each)),
    )
}

/// The provider fills in the late vars' values. What the parts quote must not be read as a template.
fn with_scene(stage: &Stage, parts: &[String]) -> String {
    let scene = match (stage.allows_writes, stage.starts_afresh) {
        (false, _) => "read-only",
        (true, true) => "fresh",
        (true, false) => "lasting",
    };
    let mut brief = format!("{}\n\n{}", sentence(scene), defuse(&parts.join("\n\n")));
    if !stage.late.is_empty() {
        brief +=
            "\n\nThese differ from run to run. In a test, write the name in place of its value:";
        brief.extend(
            stage
                .late
                .iter()
                .map(|name| format!("\n- <<{name}>> is now {{{{{name}}}}}")),
        );
    }
    brief
}

fn sentence(name: &str) -> String {
    let all = prompts::fill(prompts::EXPLORE_SCENE, &[]);
    let own = all
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    own.expect("each has a line").to_owned()
}
