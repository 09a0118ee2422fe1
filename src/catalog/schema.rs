//! Walks a JSON Schema. Only keywords that hold schemas are entered, so a property that is itself
//! named `items` or `$ref`, or an `enum` value that looks like a schema, is never mistaken for one.

use std::collections::HashMap;

use serde_json::Value;

pub const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
pub const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// Keywords whose value maps names to schemas.
const NAMED: [&str; 5] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "$defs",
    "definitions",
];
/// Keywords whose value is a schema or a list of them.
const DIRECT: [&str; 15] = [
    "items",
    "prefixItems",
    "additionalItems",
    "unevaluatedItems",
    "contains",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];

/// The schemas directly inside `schema`, each with its path from there.
pub fn children(schema: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in crate::json::entries(schema) {
        match value {
            Value::Object(named) if NAMED.contains(&keyword.as_str()) => {
                found.extend(named.iter().map(|(name, child)| {
                    (
                        format!("{keyword}/{}", name.replace('~', "~0").replace('/', "~1")),
                        child,
                    )
                }));
            }
            _ if !DIRECT.contains(&keyword.as_str()) => {}
            Value::Array(list) => found.extend(
                list.iter()
                    .enumerate()
                    .map(|(i, child)| (format!("{keyword}/{i}"), child)),
            ),
            child => found.push((keyword.clone(), child)),
        }
    }
    found
}

/// The schemas directly inside `schema`, each with the keyword that holds it.
pub fn children_mut(schema: &mut Value) -> Vec<(&str, &mut Value)> {
    let mut found = Vec::new();
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        let keyword = keyword.as_str();
        match (value, NAMED.contains(&keyword), DIRECT.contains(&keyword)) {
            (Value::Object(named), true, _) => {
                found.extend(named.values_mut().map(|child| (keyword, child)))
            }
            (Value::Array(list), _, true) => {
                found.extend(list.iter_mut().map(|child| (keyword, child)))
            }
            (child, _, true) => found.push((keyword, child)),
            _ => {}
        }
    }
    found
}

/// `schema` and every schema inside it, each with its JSON pointer. The root's path is empty.
pub fn walk(schema: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    let mut pending = vec![(String::new(), schema)];
    while let Some((path, schema)) = pending.pop() {
        pending.extend(
            children(schema)
                .into_iter()
                .rev()
                .map(|(step, child)| (format!("{path}/{step}"), child)),
        );
        found.push((path, schema));
    }
    found
}

/// Changes `schema`, then every schema inside the result.
pub fn rewrite(schema: &mut Value, change: &mut impl FnMut(&mut Value)) {
    change(schema);
    for (_, child) in children_mut(schema) {
        rewrite(child, change);
    }
}

/// Levels of schemas within schemas; a flat object of strings has 2.
pub fn depth(schema: &Value) -> usize {
    1 + children(schema)
        .into_iter()
        .map(|(_, child)| depth(child))
        .max()
        .unwrap_or(0)
}

/// The most schemas that one value may have to be checked against, through unions and `$ref`s. A
/// validator's time grows with it, and a few references can make it astronomical.
pub fn fan_out(root: &Value) -> usize {
    fn count(
        node: &Value,
        root: &Value,
        known: &mut HashMap<*const Value, usize>,
        depth: usize,
    ) -> usize {
        if depth > crate::limits::JSON_DEPTH {
            return usize::MAX;
        }
        if let Some(count) = known.get(&std::ptr::from_ref(node)) {
            return *count;
        }
        known.insert(node, 1);
        let direct = ["not", "if", "then", "else"]
            .iter()
            .filter_map(|keyword| node.get(keyword));
        let branches = UNIONS
            .iter()
            .flat_map(|keyword| crate::json::items(&node[keyword]));
        let inner = branches
            .chain(direct)
            .chain(node["$ref"].as_str().and_then(|to| resolve(root, to)));
        let total = inner.fold(1usize, |total, inner| {
            total.saturating_add(count(inner, root, known, depth + 1))
        });
        known.insert(node, total);
        total
    }
    let mut known = HashMap::new();
    walk(root)
        .into_iter()
        .map(|(_, node)| count(node, root, &mut known, 0))
        .max()
        .unwrap_or(0)
}

/// What a local `$ref` points to. Nothing is ever fetched.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let own_id = root["$id"].as_str().unwrap_or_default();
    let fragment = reference
        .strip_prefix(own_id)
        .unwrap_or(reference)
        .strip_prefix('#')?;
    if !fragment.is_empty() && !fragment.starts_with('/') {
        return walk(root)
            .into_iter()
            .map(|(_, schema)| schema)
            .find(|schema| schema["$anchor"] == fragment);
    }
    root.pointer(&percent_encoding::percent_decode_str(fragment).decode_utf8_lossy())
        .filter(|target| target.is_object() || target.is_boolean())
}

/// llama.cpp turns a schema into a grammar, and for that needs a `pattern` to span the whole text.
pub fn has_unanchored_pattern(schema: &Value) -> bool {
    schema["pattern"]
        .as_str()
        .is_some_and(|pattern| !pattern.starts_with('^') || !pattern.ends_with('$'))
}

pub fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || crate::json::items(&schema["type"])
            .iter()
            .any(|item| item == name)
}
