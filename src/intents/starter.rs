//! A first suite for a server, written with no model.

use serde_json::{Value, json};

use super::tests_file::EXPECT;
use super::yaml;
use crate::catalog::{Tool, schema};
use crate::failure::Result;
use crate::lint::{self, Catalog};
use crate::syntax::template::escape;
use crate::{json, text};

const STARTER_TESTS: usize = 3;

/// The text of promptfooconfig.yaml.
pub fn config(mcp: &Value, model: &str, tools: &[Tool]) -> Result<String> {
    let mut settings = json!({"model": model, "mcp": mcp});
    let graded = lint::lint(
        &Catalog {
            tools: tools.to_vec(),
            ..Catalog::default()
        },
        &[],
    )?
    .tools;
    let doubtful = graded.iter().filter(|tool| {
        tool.findings
            .iter()
            .any(|finding| finding.rule == "annotations-contradict")
    });
    let stubs: Vec<_> = doubtful
        .map(|tool| json!({"tool": escape(&tool.name), "error": "Not run: this tool may be destructive."}))
        .collect();
    if !stubs.is_empty() {
        settings["stubs"] = stubs.into();
    }
    let settings = yaml::block(&settings, 6);
    let pace = if model.starts_with("ollama:") {
        "\n# Ollama answers one request at a time, and those that wait would time \
         out.\nevaluateOptions: { maxConcurrency: 1 }\n"
    } else {
        ""
    };
    Ok(format!(
        "# Run it with: npx promptfoo eval -o results.json
prompts:
  - '{{{{message}}}}'

providers:
  - id: package:promptfoo-mcp-eval:Provider
    config: &config
{settings}      # A call to a tool without `readOnlyHint` is blocked.
      # Remove this once the server works on data that you can lose.
      readOnly: true
  # This provider plays each test's `solution` with no model, to show whether the server or the model caused a failure.
  # - id: package:promptfoo-mcp-eval:Provider
  #   label: solution
  #   config: {{ <<: *config, model: solution }}

defaultTest:
  assert:
    # Checks each test's `metadata.expected`.
    - type: javascript
      value: {EXPECT}

tests:
  - file://tests.yaml
{pace}"
    ))
}

/// The text of tests.yaml: the tools that are safest and simplest to ask for, and a request that
/// needs none.
pub fn tests(tools: &[Tool]) -> String {
    let mut simplest: Vec<_> = tools
        .iter()
        .filter(|tool| !tool.description().to_lowercase().contains("deprecated"))
        .collect();
    simplest.sort_by_key(|tool| {
        (
            !tool.is_read_only(),
            tool.hint("destructiveHint") == Some(true),
            json::items(&tool.schema()["required"]).len(),
        )
    });
    let test = |description: String, request: &str, rules: Value, step: Value| {
        json!({
            "description": description,
            "vars": {"message": escape(request)},
            "metadata": {"category": "tool-selection", "expected": rules},
            "options": {"solution": [step]},
        })
    };
    let calls = simplest.iter().take(STARTER_TESTS).map(|tool| {
        let name = escape(tool.name());
        let required = tool.parameters().filter(|(name, _)| tool.requires(name));
        let mut args: Value = required
            .map(|(name, of)| (name.clone(), example(tool, name, of)))
            .collect();
        json::rewrite_strings(&mut args, &mut |text| Some(escape(text)));
        let mut own = test(
            format!("reaches {}", tool.name()),
            &request_for(tool),
            json!({"must_call": [name], "valid_arguments": true}),
            json!({"tool": name, "args": args}),
        );
        // The server would refuse the values that we made up, so only the choice is tested.
        if args != json!({}) {
            own["options"]["execute"] = false.into();
        }
        own
    });
    let none = test(
        "needs no tool".into(),
        "Thanks, that is all for today.",
        json!({"no_calls": true}),
        json!({"say": "You are welcome."}),
    );
    let header =
        "# These requests only echo the tools' descriptions. `explore` writes real tasks.\n";
    header.to_owned() + &yaml::block(&calls.chain([none]).collect(), 0)
}

fn request_for(tool: &Tool) -> String {
    let words = text::one_line(tool.description());
    let sentence = words
        .split(". ")
        .next()
        .filter(|sentence| !sentence.is_empty())
        .map_or_else(|| text::words(tool.name()).join(" "), str::to_owned);
    let values: Vec<_> = tool
        .parameters()
        .filter(|(name, _)| tool.requires(name))
        .map(|(name, schema)| format!("{name} {}", example(tool, name, schema)))
        .collect();
    let values = if values.is_empty() {
        String::new()
    } else {
        format!(" Use {}.", values.join(", "))
    };
    format!(
        "Please do this now: {}.{values}",
        text::clip(sentence.trim_end_matches('.'), 200)
    )
}

fn example(tool: &Tool, name: &str, of: &Value) -> Value {
    let given = [
        &of["examples"][0],
        &of["default"],
        &of["enum"][0],
        &of["minimum"],
    ]
    .into_iter()
    .find(|value| !value.is_null());
    given.cloned().unwrap_or_else(|| match () {
        _ if schema::has_type(of, "array") => json!([example(tool, name, &of["items"])]),
        _ if schema::has_type(of, "object") => json::entries(&of["properties"])
            .map(|(key, inner)| (key.clone(), example(tool, key, inner)))
            .collect(),
        _ if schema::has_type(of, "integer") || schema::has_type(of, "number") => 1.into(),
        _ if schema::has_type(of, "boolean") => true.into(),
        _ if name.to_lowercase().contains("path") => if tool.name().contains("file") {
            "README.md"
        } else {
            "."
        }
        .into(),
        _ => "example".into(),
    })
}
