//! Made-up conversations for the tables of cases in rules/.
//!
//! The catalog has `search {query, limit, filter: {year, format}}`, `lend {card, title}` and
//! `withdraw {subject, dry_run}`, on the servers `north` and `south`. A conversation starts with a request from the user, which is
//! turn 1, unless it starts with a `history`. The model ends a turn that has no last reply with "Done."

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Assertion, expect};
use crate::failure::StopReason;
use crate::json;
use crate::redact::Secrets;
use crate::trace::{
    Call, Event, Outcome, PossibleOutcomes, Primitive, ToolSchema, Trace, Usage, Warning,
    WarningCode,
};

pub enum Happening {
    User(&'static str),
    Assistant(&'static str),
    Call { call: Call, is_in_same_step: bool },
    Written(Call),
    Refusal,
    History(&'static [&'static str]),
    Verify(Call),
    Warning(WarningCode),
    Blocking(&'static str),
    Tokens(u64),
}

/// A call that the model wrote as text.
pub fn written(name: &str, input: Value) -> Happening {
    Happening::Written(Call {
        name: name.into(),
        input,
        ..Call::default()
    })
}

/// The API marks the latest step as refused.
pub fn refusal() -> Happening {
    Happening::Refusal
}

/// Messages that the prompt gave: the user's, the assistant's, and so on.
pub fn history(messages: &'static [&'static str]) -> Happening {
    Happening::History(messages)
}

/// `readOnly` blocks this tool.
pub fn blocking(tool: &'static str) -> Happening {
    Happening::Blocking(tool)
}

/// A request to the model that used so many tokens. An API that counts none gives 0.
pub fn tokens(total: u64) -> Happening {
    Happening::Tokens(total)
}

/// The user's next turn.
pub fn user(text: &'static str) -> Happening {
    Happening::User(text)
}

pub fn assistant(text: &'static str) -> Happening {
    Happening::Assistant(text)
}

/// A call that succeeds, in a step of its own.
pub fn call(name: &str, input: Value) -> Happening {
    let call = Call {
        name: name.into(),
        input,
        outcome: Outcome::Ok,
        ..Call::default()
    };
    Happening::Call {
        call,
        is_in_same_step: false,
    }
}

/// A `verify` step that succeeds.
pub fn verified(name: &str, output: &str) -> Happening {
    let call = Call {
        name: name.into(),
        input: json!({}),
        ..Call::default()
    };
    Happening::Verify(call).returning(output)
}

pub fn warning(code: WarningCode) -> Happening {
    Happening::Warning(code)
}

impl Happening {
    pub fn returning(self, output: &str) -> Self {
        self.change(|call| call.set_result(Outcome::Ok, false, output))
    }

    pub fn failing(self, error: &str) -> Self {
        self.change(|call| call.set_result(Outcome::ToolError, true, error))
    }

    /// It never reached the server.
    pub fn stopped(self, outcome: Outcome) -> Self {
        self.change(|call| call.set_result(outcome, outcome != Outcome::NotExecuted, "Not run."))
    }

    pub fn stubbed(self, output: &str) -> Self {
        self.change(|call| call.set_result(Outcome::Stubbed, false, output))
    }

    /// The result's `structuredContent`.
    pub fn with_data(self, data: Value) -> Self {
        self.change(|call| call.set_structured(Some(data)))
    }

    pub fn cut(self) -> Self {
        self.change(|call| call.truncated = true)
    }

    pub fn on(self, server: &str) -> Self {
        self.change(|call| call.server = Some(server.into()))
    }

    pub fn against_schema(self, error: &str) -> Self {
        self.change(|call| call.schema_errors.push(error.into()))
    }

    /// In the same reply as the call before it.
    pub fn in_same_step(self) -> Self {
        let Self::Call { call, .. } = self else {
            panic!("only a call has a step")
        };
        Self::Call {
            call,
            is_in_same_step: true,
        }
    }

    fn change(mut self, change: impl FnOnce(&mut Call)) -> Self {
        let (Self::Call { call, .. } | Self::Verify(call)) = &mut self else {
            panic!("only a call has a result")
        };
        change(call);
        self
    }
}

fn catalog() -> Vec<ToolSchema> {
    let text = json!({"type": "string"});
    let dry_run = json!({"type": "boolean", "default": false});
    let filter = json!({"type": "object", "properties": {"year": {"type": "integer"}, "format": {"enum": ["book", "film"]}}});
    let tools = [
        (
            "search",
            json!({"query": text, "limit": {"type": "integer"}, "filter": filter}),
        ),
        ("lend", json!({"card": text, "title": text})),
        ("withdraw", json!({"subject": text, "dry_run": dry_run})),
    ];
    let tool = |(name, properties): (&str, Value)| ToolSchema {
        name: name.into(),
        input_schema: json!({"type": "object", "properties": properties}),
    };
    tools.into_iter().map(tool).collect()
}

/// The response's metadata after this conversation.
pub fn metadata(conversation: Vec<Happening>) -> Value {
    let mut trace = Trace::new();
    trace.catalog.tools = catalog().into_iter().map(|tool| tool.name).collect();
    trace.catalog.servers = vec!["north".into(), "south".into()];
    for server in ["north", "south"] {
        trace
            .catalog
            .by_server
            .insert(server.into(), trace.catalog.tools.clone());
    }
    trace.catalog.resources = vec!["books://rules".into()];
    trace.catalog.prompts = vec!["welcome".into()];
    trace.tool_schemas = Some(Arc::new(catalog()));
    let mut step = 0;
    let mut outcomes = PossibleOutcomes::default();
    let has_history = matches!(conversation.first(), Some(Happening::History(_)));
    let request = (!has_history).then(|| user("Help me with my books"));
    for happening in request.into_iter().chain(conversation) {
        match happening {
            Happening::History(messages) => {
                for pair in messages.chunks(2) {
                    trace.events.push(Event::User {
                        text: pair[0].into(),
                        turn: 0,
                    });
                    trace.events.push(Event::assistant(pair[1], 0));
                }
            }
            Happening::Written(call) => trace.written_calls.push(Call {
                turn: trace.turns,
                step: step + 1,
                ..call
            }),
            Happening::Refusal => trace.events.push(Event::Refusal {
                turn: trace.turns,
                step,
            }),
            Happening::Blocking(tool) => outcomes.0.extend([(tool.into(), vec![Outcome::Blocked])]),
            Happening::User(text) => {
                if trace.turns > 0 {
                    reply_if_due(&mut trace);
                }
                trace.turns += 1;
                step = 0;
                trace.events.push(Event::User {
                    text: text.into(),
                    turn: trace.turns,
                });
            }
            Happening::Assistant(text) => trace.events.push(Event::assistant(text, trace.turns)),
            Happening::Call {
                call,
                is_in_same_step,
            } => {
                step += u32::from(!is_in_same_step);
                trace.add_call(
                    Primitive::Tool,
                    Call {
                        turn: trace.turns,
                        step,
                        ..call
                    },
                );
            }
            Happening::Tokens(total) => trace.add_request(
                0,
                Usage {
                    total,
                    ..Usage::default()
                },
            ),
            Happening::Verify(call) => trace.verify.push(call),
            Happening::Warning(code) => trace.warn([Warning::new(code, json::name_of(code))]),
        }
    }
    if trace
        .tool_calls
        .last()
        .is_some_and(|call| call.outcome == Outcome::NotExecuted)
    {
        trace.stop_reason = StopReason::Selected;
    } else {
        reply_if_due(&mut trace);
    }
    trace.possible_outcomes = Some(outcomes);
    trace.finish(&Secrets::default());
    json::to_value(trace)
}

fn reply_if_due(trace: &mut Trace) {
    if !matches!(
        trace.events.last(),
        Some(Event::Assistant { .. } | Event::Refusal { .. })
    ) {
        trace.events.push(Event::assistant("Done.", trace.turns));
    }
}

/// promptfoo's `GradingResult`. The test has two vars: `two` is `"2"`, and `both` is
/// `["search", "lend"]`.
pub fn grade(rules: Value, conversation: Vec<Happening>) -> Value {
    let vars = [
        ("two".to_owned(), "2".into()),
        ("both".to_owned(), json!(["search", "lend"])),
    ]
    .into_iter()
    .collect();
    let assertion = Assertion {
        config: rules,
        vars,
        metadata: metadata(conversation),
        ..Assertion::default()
    };
    expect(&assertion, &Secrets::default())
}

/// What a case should give, with some words of its reason.
#[derive(Debug)]
pub enum Expected {
    Holds,
    Broken(&'static str),
    Unproven(&'static str),
}

#[track_caller]
pub fn assert_case(rule: &str, value: Value, conversation: Vec<Happening>, expected: Expected) {
    let result = grade(json!({rule: value}), conversation);
    let findings = &result["metadata"]["mcpEval"];
    let says = |words| json::str_of(&result["reason"]).contains(words);
    let is_right = match expected {
        Expected::Holds => result["pass"] == true,
        Expected::Broken(words) => findings["failed"] == true && says(words),
        Expected::Unproven(words) => findings["unusable"] == true && says(words),
    };
    assert!(
        is_right,
        "{rule}: {value}\nshould give {expected:?}\nbut gave {result:#}"
    );
}

/// A rule's table of cases. Each is `VALUE, [CONVERSATION] => EXPECTED;`, with the rule's value as
/// JSON.
macro_rules! cases {
    ($($value:tt, [$($happening:expr),* $(,)?] => $expected:expr;)+) => {
        #[test]
        #[allow(unused_imports)]
        fn cases() {
            use serde_json::json;
            use $crate::expect::testing::{Expected::*, *};
            use $crate::trace::{Outcome, WarningCode};

            let rule = module_path!().rsplit("::").next().unwrap();
            $(assert_case(rule, json!($value), vec![$($happening),*], $expected);)+
        }
    };
}
pub(super) use cases;
