//! What a schema says about one argument, however `$ref`s and unions spread that out.

use std::collections::HashSet;

use regex::Regex;
use serde_json::Value;

use super::schema::{UNIONS, has_type, resolve};
use crate::json;

/// The schemas of which a value must fit one. With none, nothing is known about it.
#[derive(Clone)]
pub struct Shape<'a> {
    root: &'a Value,
    alternatives: Vec<&'a Value>,
}

impl<'a> Shape<'a> {
    pub fn of(schema: &'a Value) -> Self {
        Self {
            root: schema,
            alternatives: vec![schema],
        }
    }

    pub fn unknown() -> Self {
        Self {
            root: &Value::Null,
            alternatives: Vec::new(),
        }
    }

    fn inner(&self, alternatives: Vec<&'a Value>) -> Self {
        Self {
            root: self.root,
            alternatives,
        }
    }

    fn target(&self, node: &Value) -> Option<&'a Value> {
        resolve(self.root, node["$ref"].as_str()?)
    }

    /// Every schema that may apply to the value itself, once each.
    fn nodes(&self) -> Vec<&'a Value> {
        let mut nodes = Vec::new();
        let mut seen = HashSet::new();
        let mut pending: Vec<_> = self.alternatives.iter().rev().copied().collect();
        while let Some(node) = pending.pop() {
            if seen.insert(std::ptr::from_ref(node)) {
                nodes.push(node);
                pending.extend(
                    ["else", "then"]
                        .iter()
                        .filter_map(|keyword| node.get(keyword)),
                );
                for keyword in UNIONS {
                    pending.extend(json::items(&node[keyword]).iter().rev());
                }
                pending.extend(self.target(node));
            }
        }
        nodes
    }

    /// The names of an object's properties.
    pub fn names(&self) -> Vec<&'a str> {
        let mut names = Vec::new();
        for node in self.nodes() {
            for (name, _) in json::entries(&node["properties"]) {
                if !names.contains(&name.as_str()) {
                    names.push(name.as_str());
                }
            }
        }
        names
    }

    /// `None` when the schema does not list the name.
    pub fn property(&self, name: &str) -> Option<Self> {
        let mut found = Vec::new();
        for node in self.nodes() {
            found.extend(node["properties"].get(name));
            for (pattern, schema) in json::entries(&node["patternProperties"]) {
                if Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(name)) {
                    found.push(schema);
                }
            }
        }
        (!found.is_empty()).then(|| self.inner(found))
    }

    /// What a property that is not listed holds, or `None` when the object has no such properties.
    ///
    /// JSON Schema allows more properties by default, but an author who lists some means those.
    pub fn other_property(&self) -> Option<Self> {
        let more = self
            .nodes()
            .into_iter()
            .map(|node| &node["additionalProperties"]);
        let more: Vec<_> = more
            .filter(|more| more.is_object() || **more == true)
            .collect();
        let is_free_form = self.allows(&|node| {
            let lists_names = json::entries(&node["properties"]).next().is_some();
            fits_type(node, "object") && !lists_names && node["additionalProperties"] != false
        });
        (is_free_form || !more.is_empty()).then(|| self.inner(more))
    }

    pub fn items(&self) -> Self {
        let mut found = Vec::new();
        for node in self.nodes() {
            found.extend(json::items(&node["prefixItems"]));
            found.extend(json::items(&node["items"]));
            found.extend(node.get("items").filter(|items| items.is_object()));
        }
        self.inner(found)
    }

    /// What a dot in a path steps into: an object, or each item of a list.
    pub fn past_lists(&self) -> Self {
        let mut shape = self.clone();
        // A list may hold itself, so the walk has to end somewhere.
        for _ in 0..4 {
            if !shape.declares("array") {
                break;
            }
            let mut inner = shape.items();
            if shape.declares("object") {
                inner.alternatives.extend(shape.alternatives);
                return inner;
            }
            shape = inner;
        }
        shape
    }

    pub fn default(&self) -> Option<&'a Value> {
        self.nodes()
            .into_iter()
            .find_map(|node| node.get("default"))
    }

    /// Empty when it has none.
    pub fn description(&self) -> &'a str {
        self.nodes()
            .into_iter()
            .find_map(|node| node["description"].as_str())
            .unwrap_or_default()
    }

    /// Whether the schema names this type.
    pub fn declares(&self, kind: &str) -> bool {
        self.nodes().iter().any(|node| has_type(node, kind))
    }

    /// Whether nothing in the schema rules this type out.
    pub fn allows_type(&self, kind: &str) -> bool {
        self.allows(&|node| fits_type(node, kind))
    }

    /// By its type and the `enum` alone. Bounds and patterns are left to the validator.
    pub fn allows_value(&self, value: &Value) -> bool {
        self.allows(&|node| {
            let is_listed = |choices: &[Value]| choices.iter().any(|one| json::equal(one, value));
            fits_type(node, type_of(value)) && choices_of(node).is_none_or(is_listed)
        })
    }

    /// Every value that it may have, when the schema lists them.
    pub fn choices(&self) -> Option<Vec<&'a Value>> {
        if self.allows(&|node| choices_of(node).is_none() && node["type"] != "null") {
            return None;
        }
        Some(
            self.nodes()
                .into_iter()
                .filter_map(choices_of)
                .flatten()
                .collect(),
        )
    }

    /// For a message: "text or a number".
    pub fn type_words(&self) -> String {
        let words = [
            ("string", "text"),
            ("integer", "a whole number"),
            ("number", "a number"),
            ("boolean", "true or false"),
            ("array", "a list"),
            ("object", "a map"),
        ];
        let declared = words.iter().filter(|(kind, _)| self.declares(kind));
        declared
            .map(|(_, words)| *words)
            .collect::<Vec<_>>()
            .join(" or ")
    }

    /// Whether some way through the unions has only schemas that `fit`.
    fn allows(&self, fits: &dyn Fn(&Value) -> bool) -> bool {
        self.alternatives.is_empty()
            || self
                .alternatives
                .iter()
                .any(|node| self.node_allows(node, fits, &mut Vec::new()))
    }

    fn node_allows(
        &self,
        node: &'a Value,
        fits: &dyn Fn(&Value) -> bool,
        trail: &mut Vec<&'a Value>,
    ) -> bool {
        if trail.iter().any(|outer| std::ptr::eq(*outer, node)) || !fits(node) {
            return false;
        }
        trail.push(node);
        let mut allows = |inner: &'a Value| self.node_allows(inner, fits, trail);
        let mut allowed = self.target(node).is_none_or(&mut allows)
            && json::items(&node["allOf"]).iter().all(&mut allows);
        for keyword in ["anyOf", "oneOf"] {
            let branches = json::items(&node[keyword]);
            allowed = allowed && (branches.is_empty() || branches.iter().any(&mut allows));
        }
        trail.pop();
        allowed
    }
}

fn fits_type(node: &Value, kind: &str) -> bool {
    let is_of_kind = |choices: &[Value]| choices.iter().any(|choice| type_of(choice) == kind);
    let is_declared = has_type(node, kind) || (kind == "integer" && has_type(node, "number"));
    (is_declared || node.get("type").is_none()) && choices_of(node).is_none_or(is_of_kind)
}

fn choices_of(node: &Value) -> Option<&[Value]> {
    match node.get("const") {
        Some(only) => Some(std::slice::from_ref(only)),
        None => node["enum"].as_array().map(Vec::as_slice),
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|n| n.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
