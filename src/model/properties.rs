//! Seeded properties: any catalog comes out acceptable to each API and maps back, and any reply can
//! be read.

use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use regex::Regex;
use serde_json::{Value, json};

use super::codec::{self, Prompt, Reader, Request};
use super::dialect::{Api, Dialect};
use super::endpoint::Endpoint;
use super::message::{Ids, Message, ToolResult};
use super::wire::WireCatalog;
use crate::catalog::{Tool, schema};
use crate::json;

fn config() -> Config {
    Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

fn dialects() -> Vec<Dialect> {
    let plain = [Api::Chat, Api::Responses, Api::Anthropic, Api::Ollama].map(Dialect::of);
    let chat = Dialect {
        openai: false,
        ..plain[0]
    };
    [
        &plain[..],
        &[
            chat,
            Dialect {
                gemini: true,
                ..chat
            },
            Dialect {
                ollama: true,
                ..plain[2]
            },
        ],
    ]
    .concat()
}

fn name() -> impl Strategy<Value = String> {
    prop_oneof![
        "[ab][._/ -][ab]",
        "[a-z]{60,66}[.12]",
        "[0-9$é書<\\[]{1,4}",
        "(items|properties|\\$ref|type|required)"
    ]
}

fn any_schema() -> impl Strategy<Value = Value> {
    let references = [
        "#",
        "#/$defs/A",
        "#/$defs/B",
        "#/$defs/none",
        "#/anyOf/0",
        "other.json#/x",
    ];
    let leaf = prop_oneof![
        prop::sample::select(vec![
            json!(true),
            json!(false),
            json!({}),
            json!(null),
            json!({"type": "array"}),
            json!({"type": ["array", "null"]})
        ]),
        Just(json!({"type": "integer", "minimum": 1, "exclusiveMinimum": true, "required": true})),
        prop::sample::select(references.to_vec()).prop_map(|reference| json!({"$ref": reference})),
    ];
    let node = leaf.prop_recursive(3, 24, 3, |inner| {
        let several = prop::collection::vec(inner.clone(), 1..3);
        prop_oneof![
            3 => prop::collection::btree_map(name(), inner.clone(), 0..4)
                .prop_map(|properties| json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties})),
            1 => inner.prop_map(|items| json!({"type": "array", "items": items})),
            2 => (prop::sample::select(vec!["anyOf", "oneOf", "allOf", "items"]), several).prop_map(|(key, list)| json!({key: list})),
        ]
    });
    (node.clone(), node.clone(), node).prop_map(|(mut root, a, b)| {
        if root.is_object() {
            root["$defs"] = json!({"A": a, "B": b});
        }
        root
    })
}

/// The vendors' rules, written out again so that they do not share a mistake with the adapter.
fn refusal(root: &Value, dialect: Dialect) -> Option<String> {
    let is_openai = matches!(dialect.api, Api::Chat | Api::Responses);
    if root["type"] != "object" || (is_openai && !root["properties"].is_object()) {
        return Some("the root is no object".into());
    }
    if let Some(keyword) = ["anyOf", "oneOf", "allOf", "$ref", "enum", "not"]
        .iter()
        .find(|keyword| root.get(keyword).is_some())
    {
        return Some(format!("{keyword} at the root"));
    }
    let punctuation = if dialect.gemini { "_" } else { "_.-" };
    let is_bad_key = |key: &String| {
        key.len() > 64
            || !key
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
    };
    schema::walk(root).into_iter().find_map(|(path, node)| {
        let why = match node {
            Value::Bool(_)
                if (dialect.openai || dialect.api == Api::Anthropic) && !dialect.ollama =>
            {
                return None;
            }
            _ if !node.is_object() => "no schema",
            _ if is_openai && schema::has_type(node, "array") && node["items"].is_null() => {
                "an array without items"
            }
            _ if dialect.ollama
                && ["oneOf", "const"]
                    .iter()
                    .any(|keyword| node.get(keyword).is_some()) =>
            {
                "what Ollama drops"
            }
            _ if node["items"].is_array()
                || node["exclusiveMinimum"].is_boolean()
                || node["required"].is_boolean() =>
            {
                "an old draft"
            }
            _ if node["$ref"].as_str().is_some_and(|r| {
                dialect.ollama || dialect.gemini || root.pointer(&r[1..]).is_none()
            }) =>
            {
                "a lost $ref"
            }
            _ if (dialect.gemini || dialect.api == Api::Anthropic)
                && json::entries(&node["properties"]).any(|(key, _)| is_bad_key(key)) =>
            {
                "a bad key"
            }
            _ => return None,
        };
        Some(format!("{why} at {path}"))
    })
}

/// Arguments with every property that the schema lists directly, at every depth.
fn arguments_for(schema: &Value) -> Value {
    json::entries(&schema["properties"])
        .map(|(key, inner)| (key.clone(), json!([arguments_for(inner)])))
        .collect()
}

fn contains(whole: &Value, part: &Value) -> bool {
    json::entries(part).all(|(key, inner)| {
        whole
            .get(key)
            .is_some_and(|own| contains(&own[0], &inner[0]))
    })
}

fn any_json() -> impl Strategy<Value = Value> {
    let words = "tool_use function_call message text thinking length max_tokens incomplete c0 shelf.find {\"a\": {} \"{}\" [1]";
    let leaf = prop_oneof![
        prop::sample::select(vec![
            json!(null),
            json!(true),
            json!(-1),
            json!(u64::MAX),
            json!(""),
            json!({})
        ]),
        prop::sample::select(words.split(' ').collect::<Vec<_>>()).prop_map(Value::from),
    ];
    let keys = "type id call_id name arguments input function content text tool_calls refusal prompt_tokens input_tokens";
    leaf.prop_recursive(3, 30, 5, move |inner| {
        let key = prop::sample::select(keys.split(' ').collect::<Vec<_>>());
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..6)
                .prop_map(|entries| entries.into_iter().collect()),
        ]
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_names_come_out_legal_and_unique_and_lead_back(names in prop::collection::vec((name(), name()), 1..12)) {
        let tools: Vec<_> = names.iter().map(|(server, name)| Tool { server: Some(server.clone()), listed: json!({"name": name}) }).collect();
        let legal = Regex::new("^[a-zA-Z0-9_-]{1,64}$").unwrap();
        for dialect in dialects() {
            let catalog = WireCatalog::new(&tools, dialect).unwrap();
            for (index, tool) in catalog.tools.iter().enumerate() {
                prop_assert!(dialect.api == Api::Ollama || legal.is_match(&tool.name), "{}", tool.name);
                prop_assert!(!dialect.gemini || !tool.name.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
                prop_assert_eq!(catalog.find(&tool.name), Some(index));
            }
        }
    }

    #[test]
    fn any_schema_comes_out_acceptable_and_maps_back(original in any_schema()) {
        let tools = [Tool { server: None, listed: json!({"name": "a", "inputSchema": original}) }];
        for dialect in dialects() {
            let catalog = WireCatalog::new(&tools, dialect).unwrap();
            let tool = &catalog.tools[0];
            prop_assert_eq!(refusal(&tool.schema, dialect), None, "{:?} {}", dialect, tool.schema);
            prop_assert_eq!(tool.schema != original, !catalog.warnings.is_empty(), "a change, and only a change, is warned of");
            let mut arguments = arguments_for(&tool.schema);
            tool.map_back(&mut arguments);
            prop_assert!(contains(&arguments, &arguments_for(&original)), "{}", arguments);
        }
    }

    #[test]
    fn no_stream_can_make_a_codec_panic(pieces in prop::collection::vec((any_json(), any_json()), 0..5)) {
        let mut events = Vec::new();
        for (a, b) in &pieces {
            for kind in ["content_block_start", "content_block_delta", "message_delta", "response.completed"] {
                let choices = json!([{"delta": a, "finish_reason": "stop"}, {"delta": {"tool_calls": [a, b], "function_call": b, "reasoning_details": [b]}}]);
                events.push(json!({"type": kind, "content_block": a, "delta": b, "message": a, "response": b, "usage": b, "choices": choices, "done": true}));
            }
        }
        for dialect in dialects() {
            let reply = (codec::of(dialect.api).assemble)(&events);
            prop_assert!(reply.is_none_or(|reply| reply.is_object()));
        }
    }

    #[test]
    fn any_reply_is_read_or_refused_and_can_be_sent_back(items in prop::collection::vec(any_json(), 0..4), other in any_json(), typed in any::<bool>()) {
        let of_type = |kind: &str| items.iter().cloned().map(|mut item| {
            if typed && item.is_object() { item["type"] = kind.into(); }
            item
        }).collect::<Value>();
        let message = json!({"content": other, "tool_calls": items});
        let bodies = [
            json!({"choices": [{"message": message, "finish_reason": other}], "usage": other}),
            json!({"output": of_type("function_call"), "status": other, "usage": other}),
            json!({"content": of_type("tool_use"), "stop_reason": other, "usage": other}),
            json!({"message": message, "done_reason": other, "eval_count": other}),
        ];
        let catalog = WireCatalog::default();
        for (dialect, shaped) in dialects().into_iter().zip(bodies) {
            for body in [&shaped, &other] {
                let codec = codec::of(dialect.api);
                let mut reader = Reader { ids: &mut Ids::default(), catalog: &catalog, dialect, warnings: Vec::new() };
                let Ok(reply) = (codec.decode)(body, &mut reader) else { continue };
                let ids: HashSet<_> = reply.turn.calls.iter().map(|call| call.id.clone()).filter(|id| !id.is_empty()).collect();
                prop_assert_eq!(ids.len(), reply.turn.calls.len());
                let results = ids.iter().map(|id| ToolResult { id: id.clone(), name: "a".into(), parts: Vec::new(), is_error: false }).collect();
                let messages = [Message::user("hi"), Message::Assistant(reply.turn), Message::Results(results)];
                let request = Request {
                    endpoint: &Endpoint::sample(dialect, &Default::default()),
                    settings: &Default::default(),
                    config: &Default::default(),
                    prompt: Prompt { system: "", messages: &messages, catalog: &catalog },
                    context: Default::default(),
                    workarounds: &Default::default(),
                };
                let sent = (codec.encode)(&request).unwrap().body;
                let texts = json::strings(&sent);
                prop_assert!(ids.iter().all(|id| texts.iter().filter(|text| *text == id).count() >= 2), "each call is beside its result");
            }
        }
    }
}
