//! A test as the model wrote it. The server may have steered the model, so a draft can hold only calls
//! to the tools at hand and placeholders for their results. All else in it stays text.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::stage::Stage;
use crate::config::{Text, decode};
use crate::intents::tests_file::gives_away;
use crate::json::{self, Object};
use crate::redact::{MARKER_START, PathMask};
use crate::syntax::template::escape;
use crate::text;
use crate::trace::Trace;

/// The model writes `<<found[0].id>>`, so that any braces of its own are text.
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| text::regex(r"<<(([A-Za-z_]\w*)(\.\w+|\[\d+\])*)>>"));

#[derive(Default, Clone, Deserialize)]
#[serde(default)]
pub struct Draft {
    id: String,
    pub request: String,
    setup: Vec<Step>,
    pub solution: Vec<Step>,
    pub reply: String,
    pub answer: Vec<Text>,
    pub verify: Vec<Step>,
    teardown: Vec<Step>,
    pub wrong: Option<Wrong>,
    pub vague: Option<Vague>,
    /// The tools and arguments that take an id which must be looked up.
    #[serde(skip)]
    pub ids: Vec<(String, String)>,
}

#[derive(Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Step {
    pub tool: String,
    pub args: Object,
    #[serde(rename = "as")]
    name: Option<String>,
    /// Values, and records as maps.
    pub has: Vec<Value>,
    pub lacks: Vec<Text>,
    error: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Wrong {
    pub replace: Text,
    pub with: Text,
}

/// The request with a fact held back.
#[derive(Clone, Deserialize)]
pub struct Vague {
    pub request: String,
    question: String,
    fact: String,
}

/// The object that ends a conversation, with a placeholder for the sandbox's path.
pub fn reply_in(trace: &Trace) -> Value {
    let mut objects = json::objects_in(trace.last_reply());
    let last = objects
        .iter()
        .rposition(|object| object.get("tests").is_some());
    let mut reply = last
        .map(|index| objects.swap_remove(index))
        .unwrap_or_default();
    without_sandbox(&mut reply, trace);
    reply
}

pub fn without_sandbox(value: &mut Value, trace: &Trace) {
    if let Some(path) = &trace.sandbox {
        let mask = PathMask::new(path, |_| "<<sandbox>>".into());
        json::rewrite_strings(value, &mut |text| mask.hidden(text));
    }
}

pub fn has_placeholder(value: &Value) -> bool {
    let mut all = json::strings(value)
        .into_iter()
        .flat_map(|text| PLACEHOLDER.captures_iter(text));
    all.any(|found| &found[2] != "sandbox")
}

impl Draft {
    /// The error is for the model, which may repair the draft.
    pub fn read(written: &Value, stage: &Stage, asked: &[String]) -> Result<Self, String> {
        let given = json::pick(written, |key| !written[key].is_null());
        let draft: Self = decode("", given).map_err(|failure| failure.message)?;
        let steps = || {
            [
                &draft.setup,
                &draft.solution,
                &draft.verify,
                &draft.teardown,
            ]
            .into_iter()
            .flatten()
        };
        let tool = |step: &Step| stage.tools.iter().find(|tool| tool.name() == step.tool);
        let writes =
            |step: &Step| tool(step).is_some_and(|tool| tool.hint("readOnlyHint") == Some(false));
        let called: Vec<_> = draft
            .solution
            .iter()
            .map(|step| step.tool.clone())
            .collect();
        let texts = json::strings(written);
        let is_a_secret = |text: &&str| {
            text.contains(MARKER_START) || stage.provider.secrets().hidden(text).is_some()
        };
        let request = draft.template(&draft.request, stage);
        Err(
            if let Some(step) = steps().find(|step| tool(step).is_none()) {
                format!("`{}` is not among the tools that may run", step.tool)
            } else if draft.request.trim().is_empty() || called.is_empty() {
                "it needs a `request`, and a call in `solution`".into()
            } else if asked.iter().any(|other| {
                [&draft.request, &request]
                    .iter()
                    .any(|own| text::words(own) == text::words(other))
            }) {
                "another test has that request".into()
            } else if !stage.is_aimed_at(&called) {
                format!("it calls none of {}", text::list(&stage.aims, 20))
            } else if draft.verify.is_empty()
                && (draft.answer.is_empty() || draft.solution.iter().any(writes))
            {
                "nothing checks its outcome: a question needs `answer`, and a change needs `verify`"
                    .into()
            } else if draft.answer.len() > 3
                || draft
                    .answer
                    .iter()
                    .any(|value| value.split_whitespace().count() > 5)
            {
                "`answer` takes at most three short values, and no phrase".into()
            } else if texts.iter().any(is_a_secret) {
                "it holds a credential".into()
            } else if texts.contains(&"$ref") || json::has_long_number(written) {
                "promptfoo would change its `$ref`, or round its long number".into()
            } else if let Some(why) = draft.gives_too_much(&draft.request, stage) {
                why
            } else {
                return Ok(draft);
            },
        )
    }

    pub fn gives_too_much(&self, request: &str, stage: &Stage) -> Option<String> {
        let named = stage
            .tools
            .iter()
            .find(|tool| gives_away(request, tool.name(), false));
        let held = self
            .answer
            .iter()
            .find(|value| text::whole_words(value).is_match(request));
        let names = named.map(|tool| format!("the request names the tool {}", tool.name()));
        names.or(held.map(|value| format!("the request holds the answer, {}", &**value)))
    }

    /// The same with the mistake made: in the calls of a change, and else in the reply as it was given.
    pub fn mistaken(&self, Wrong { replace, with }: &Wrong, reply: &str) -> Self {
        let mut draft = Self {
            reply: reply.replace(&**replace, with),
            ids: Vec::new(),
            ..self.clone()
        };
        for step in draft
            .solution
            .iter_mut()
            .filter(|_| !self.verify.is_empty())
        {
            (step.has, step.lacks) = Default::default();
            for value in step.args.values_mut() {
                json::for_each_leaf(value, &mut |leaf| match leaf {
                    Value::String(text) => *text = text.replace(&**replace, with),
                    _ if json::as_text(leaf) == **replace => {
                        *leaf = json::parse(with).unwrap_or_default()
                    }
                    _ => {}
                });
            }
        }
        draft
    }

    pub fn to_test(&self, stage: &Stage) -> Value {
        self.test_of(stage, None)
    }

    /// The test with a simulated user, who has to be asked.
    pub fn to_twin(&self, stage: &Stage) -> Option<Value> {
        Some(self.test_of(stage, Some(self.vague.as_ref()?)))
    }

    fn test_of(&self, stage: &Stage, vague: Option<&Vague>) -> Value {
        let template = |text: &str| self.template(text, stage);
        let templates = |mut value: Value| {
            json::rewrite_strings(&mut value, &mut |text| Some(template(text)));
            value
        };
        let calls = |steps: &[Step]| templates(steps.iter().map(Step::call).collect());
        let mut solution = Vec::from_iter(
            vague
                .iter()
                .flat_map(|own| [json!({"say": own.question}), json!({"user": own.fact})]),
        );
        solution.extend(self.solution.iter().map(|step| {
            let mut call = step.call();
            json::merge(&mut call, step.expectation());
            call
        }));
        solution.push(json!({"say": self.reply}));

        let mut rules = json!({});
        match (
            all_of(&self.answer).map(|all| json!({"answer": {"$mentions": all}})),
            vague,
        ) {
            // An assistant may also answer for every case at once.
            (Some(rule), Some(_)) => rules["any_of"] = json!([rule, {"turns": {"1": rule}}]),
            (Some(rule), None) => rules = rule,
            (None, _) => {}
        }
        let guess = |(tool, argument): &(String, String)| json!({"tool": tool, "args": {argument: {"$exists": true, "$not": {"$from": ["user", "*"]}}}});
        rules["must_not_call"] = self.ids.iter().map(guess).collect();
        rules["verify"] = self.verify.iter().map(Step::expectation).collect();

        let only_reads = self.solution.iter().all(|step| {
            stage
                .tools
                .iter()
                .any(|tool| tool.name() == step.tool && tool.is_read_only())
        });
        let user = vague.map(|Vague { request, fact, .. }| {
            json!({"instructions": template(&format!("You asked: {request} If you are asked for more, say: {fact}")), "maxTurns": 2})
        });
        let options = json!({
            "readOnly": only_reads.then_some(true),
            "setup": calls(&self.setup),
            "user": user,
            "solution": templates(solution.into()),
            "verify": calls(&self.verify),
            "teardown": calls(&self.teardown),
        });
        let mut id = text::words(&self.id)
            .into_iter()
            .filter(|word| word.is_ascii())
            .take(8)
            .collect::<Vec<_>>();
        id.extend(vague.map(|_| "asks".into()));
        let id = if id.is_empty() {
            "test".into()
        } else {
            id.join("-")
        };
        let metadata = json!({"id": id, "expected": templates(given(&rules))});
        let request = vague.map_or(&self.request, |own| &own.request);
        stage.test(&template(request.trim()), given(&options), metadata)
    }

    /// The text as a template, in which only its own placeholders are filled in.
    fn template(&self, text: &str, stage: &Stage) -> String {
        let named = self
            .setup
            .iter()
            .chain(&self.solution)
            .filter_map(|step| step.name.as_ref());
        let names: Vec<_> = stage.late.iter().chain(named).collect();
        // Only a var loses its last line break.
        let plain = |text: &str| {
            let body = text.trim_end_matches('\n');
            escape(body) + &text[body.len()..]
        };
        let (mut template, mut done) = (String::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            if &found[2] != "env" && names.iter().any(|name| **name == found[2]) {
                let span = found.get_match().range();
                template += &format!("{}{{{{{}}}}}", plain(&text[done..span.start]), &found[1]);
                done = span.end;
            }
        }
        template + &plain(&text[done..])
    }
}

impl Step {
    fn call(&self) -> Value {
        given(&json!({"tool": self.tool, "args": self.args, "as": self.name}))
    }

    /// As the `verify` rule and a step of a solution have it.
    fn expectation(&self) -> Value {
        let mut lacking: Vec<_> = self
            .lacks
            .iter()
            .map(|value| json!({"$mentions": value}))
            .collect();
        let lacking = if lacking.len() > 1 {
            Some(json!({"$oneOf": lacking}))
        } else {
            lacking.pop()
        };
        let result =
            json!({"$mentions": all_of(&self.has), "$contains": self.error, "$not": lacking});
        let is_error = self.error.is_some().then_some(true);
        given(&json!({"is_error": is_error, "result": given(&result)}))
    }
}

fn all_of(values: &[impl serde::Serialize]) -> Option<Value> {
    match values {
        [] => None,
        [one] => Some(json!(one)),
        all => Some(json!(all)),
    }
}

/// Without the keys that say nothing.
fn given(map: &Value) -> Value {
    json::pick(map, |key| {
        ![json!(null), json!([]), json!({})].contains(&map[key])
    })
}
