//! Ollama shows a model only a property's type, description and choices. Bounds, defaults and
//! formats are dropped.

use crate::json;
use crate::lint::words::Parameter;
use crate::lint::{Aspect, Finding, Rule, Subject};
use crate::text;

pub const RULE: Rule = Rule::new("constraint-in-keyword", Aspect::Parameters, check);

fn check(subject: &Subject) -> Vec<Finding> {
    let unsaid = |parameter: &Parameter| {
        let prose =
            format!("{} {}", parameter.description(), subject.tool.description()).to_lowercase();
        let is_news = |keyword: &&str| {
            parameter.keyword(keyword).is_some_and(|value| {
                let value_text = json::as_text(value).to_lowercase();
                match *keyword {
                    // Nobody needs telling that a count starts at 0 or 1, or ends where its type
                    // does.
                    "minimum" | "maximum" => {
                        value
                            .as_f64()
                            .is_some_and(|bound| bound.abs() > 1.0 && bound.abs() < 1e6)
                            && !prose.contains(&value_text)
                    }
                    "default" => {
                        !parameter.is_required
                            && !["null", "false", "", "[]", "{}", "0"].contains(&&*value_text)
                            && !prose.contains("default")
                    }
                    "format" => {
                        value_text.starts_with("date")
                            && !["iso", "yyyy", "rfc", "20"]
                                .iter()
                                .any(|sign| prose.contains(sign))
                    }
                    _ => !prose.contains(&value_text),
                }
            })
        };
        let keywords: Vec<_> = ["minimum", "maximum", "default", "format", "const"]
            .into_iter()
            .filter(is_news)
            .collect();
        (!keywords.is_empty()).then(|| format!("`{}` ({})", parameter.name, keywords.join(", ")))
    };
    let lost: Vec<_> = subject
        .parameters()
        .iter()
        .filter(|parameter| parameter.is_top_level)
        .filter_map(unsaid)
        .collect();
    let message = format!(
        "Ollama drops keywords of {} that no description repeats, so local models never see them",
        text::list(&lost, 8)
    );
    Vec::from_iter(
        (!lost.is_empty())
            .then(|| Finding::info(1, message, "Repeat them in the parameter's description.")),
    )
}

#[cfg(test)]
super::cases!(
    ["`n` (maximum, default)"],
    [{"inputSchema": {"properties": {"n": {"minimum": 1, "maximum": 6, "default": 3, "description": "How many"}}}}],
    [{"inputSchema": {"properties": {"n": {"minimum": 1, "maximum": 6, "default": 3, "description": "Up to 6 (default 3)"}, "f": {"default": false}}}}]
);
