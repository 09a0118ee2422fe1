//! One test, as promptfoo hands it over.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Env;
use crate::expect::{self, Assertion, Rules};
use crate::json::{self, Object};
use crate::record::TestInfo;
use crate::recording::{Convention, Recorder};
use crate::syntax::late_vars::LateVars;
use crate::{files, text};

/// What promptfoo tells a provider about one test.
#[derive(Default, Clone, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Test {
    pub prompt: String,
    /// The prompt before promptfoo rendered it, unless a function made it.
    pub template: Option<String>,
    pub vars: Object,
    /// The vars that have placeholders, before promptfoo filled those in.
    pub written_vars: Object,
    pub options: Object,
    pub env: Env,
    /// The provider's label.
    pub label: Option<String>,
    pub description: Option<String>,
    /// The test's own metadata.
    pub metadata: Object,
    pub repeat_index: u32,
    pub traceparent: Option<String>,
    /// Return the catalog in OpenAI's form too.
    pub wants_tools: bool,
    /// The test's assertions, as `{type, value, transform, weight}` with each part as text. An `expect` of
    /// ours also has its `config`.
    pub assertions: Option<Vec<Value>>,
    /// No judge will read the result, so it need not repeat the catalog's words.
    pub has_no_judge: bool,
    /// Set when the provider is the grader of another test.
    pub grading: Option<Grading>,
}

/// What a grader needs to find its recording, though the text that it grades differs on every run.
#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct Grading {
    /// Names the question and the conversation. Only our own judges have one.
    pub key: Option<String>,
    /// The provider that is graded, where there is no `key`.
    pub column: Option<String>,
    /// The `recording.volatile` of the test that is graded.
    pub volatile: Vec<String>,
    /// The named results of that test.
    pub fixtures: Object,
    /// The prompt without the test's date, if it has one.
    pub undated: Option<String>,
}

impl Test {
    /// Without those that promptfoo adds, which differ on every run.
    pub(super) fn own_vars(&self) -> Value {
        json::pick(&self.vars.clone().into(), |name| !name.starts_with("__"))
    }

    /// For people.
    pub fn title(&self) -> String {
        self.description
            .clone()
            .unwrap_or_else(|| text::clip(&self.prompt, 200).into_owned())
    }

    /// What this test is known by across repeats and runs.
    pub fn key(&self) -> String {
        let test =
            json!({"description": self.description, "vars": self.vars, "metadata": self.metadata});
        TestInfo::of(&test).id.family
    }

    /// Each `expect` of ours, with no response to look at yet.
    pub fn expects(&self) -> Vec<Assertion> {
        let all = self.assertions.iter().flatten();
        let ours = all.filter(|one| json::str_of(&one["value"]).ends_with(":expect"));
        let configs: Vec<_> = ours.clone().map(|one| one["config"].clone()).collect();
        let assertion = |one: &Value| Assertion {
            config: one["config"].clone(),
            configs: configs.clone(),
            expected: self.metadata.get("expected").cloned().unwrap_or_default(),
            vars: self.vars.clone(),
            env: self.env.clone(),
            is_optional: one["weight"] == 0,
            ..Assertion::default()
        };
        // The test's own code may call `expect` on its `metadata.expected`.
        let has_rules =
            (self.metadata.get("expected")).is_some_and(|own| Rules::are_in(&expect::parsed(own)));
        let in_code = json!({});
        ours.chain((has_rules && configs.is_empty()).then_some(&in_code))
            .map(assertion)
            .collect()
    }

    pub(super) fn private_strings(&self, late: &LateVars) -> Vec<String> {
        let first = self.expects().into_iter().next();
        first
            .map(|one| one.private_strings(late))
            .unwrap_or_default()
    }

    /// The user's own code in an assertion, with the vars that it names.
    pub(super) fn code_of(&self, assertion: &Value, folder: &Path) -> Option<String> {
        let (kind, value) = (
            json::str_of(&assertion["type"]),
            json::str_of(&assertion["value"]),
        );
        let is_code = text::is_among("javascript python ruby", kind.trim_start_matches("not-"));
        if !is_code || value.starts_with("package:") {
            return None;
        }
        let code = match value.strip_prefix("file://") {
            Some(path) => {
                let without_function = path.rsplit_once(':').map_or(path, |(file, _)| file);
                let read = |path| files::read_text(&folder.join(path));
                read(path).or_else(|_| read(without_function)).ok()?
            }
            None => value.to_owned(),
        };
        let vars = json::pick(&self.vars.clone().into(), |name| {
            text::mentions(&code, name)
        });
        Some(format!("{code}\n{vars}"))
    }

    /// All that the suite says of it.
    pub(super) fn as_written(&self) -> String {
        json::to_text((
            &self.prompt,
            &self.vars,
            &self.options,
            &self.metadata,
            &self.assertions,
        ))
    }

    /// The same test without the date in a judge's prompt, if it has one. Recordings are named by that.
    pub(super) fn undated(&self) -> Option<Self> {
        let prompt = self.grading.as_ref()?.undated.clone()?;
        Some(Self {
            prompt,
            ..self.clone()
        })
    }

    /// The same test, with the prompt that its recording was made with.
    pub fn as_recorded(&self, recorder: &Recorder) -> Option<Self> {
        self.undated()
            .filter(|_| recorder.version(Convention::JudgePrompt) == 1)
    }
}
