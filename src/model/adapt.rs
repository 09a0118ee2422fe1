//! Changes a schema only as far as one API needs. Arguments are still checked against the original.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::dialect::{self, Dialect};
use crate::catalog::schema::{self, DEFINITIONS, UNIONS};
use crate::json::{self, Object};
use crate::limits;

#[derive(Debug, Default)]
pub struct Adapted {
    pub schema: Value,
    /// The original of each renamed property.
    pub keys: HashMap<String, String>,
    pub changes: BTreeSet<String>,
}

/// The error completes the sentence "the schema of X ...".
pub fn adapt(original: &Value, dialect: Dialect) -> Result<Adapted, String> {
    let mut adapted = Adapted::default();
    let mut root = if original.is_object() {
        original.clone()
    } else {
        json!({})
    };

    // A reference into the schema's own body would break when that body is rearranged.
    let fragile = |reference: &str| {
        !DEFINITIONS.iter().any(|name| {
            reference
                .strip_prefix(&format!("#/{name}/"))
                .is_some_and(|rest| !rest.contains('/'))
        })
    };
    let all = schema::walk(original);
    let references = || all.iter().filter_map(|(_, schema)| schema["$ref"].as_str());
    let rearranged = || {
        needs_flattening(original) || all.iter().any(|(_, schema)| is_rearranged(schema, dialect))
    };
    if references().next().is_some()
        && (!dialect.follows_refs() || (references().any(fragile) && rearranged()))
    {
        remove(&mut root, &DEFINITIONS);
        Inliner {
            root: original,
            open: vec![original],
            budget: limits::REF_EXPANSION,
        }
        .inline(&mut root, 1)?;
        adapted.note("`$ref`s are inlined");
    }
    if needs_flattening(&root) {
        root = flatten(&root, &root, &mut Vec::new(), &mut {
            limits::REF_EXPANSION
        })?
        .into();
        remove(&mut root, &["enum", "const", "not"]);
        adapted.note("the root's `$ref`, `allOf`, `anyOf` or `oneOf` is merged into one object");
    }
    if root["type"] != "object" {
        root["type"] = "object".into();
        adapted.note("the root gets `type: object`");
    }
    if !root["properties"].is_object()
        && (dialect.needs_properties() || root.get("properties").is_some())
    {
        root["properties"] = json!({});
        adapted.note("the root gets empty `properties`");
    }
    schema::rewrite(&mut root, &mut |node| {
        adapted.drop_dangling_reference(node, original);
        if dialect.ollama {
            adapted.respell_for_ollama(node);
        }
        adapted.modernise(node);
        adapted.fill_gaps(node, dialect);
        adapted.rename_keys(node, dialect);
    });
    Ok(Adapted {
        schema: root,
        ..adapted
    })
}

fn needs_flattening(root: &Value) -> bool {
    UNIONS
        .iter()
        .chain(&["$ref", "enum", "const", "not"])
        .any(|keyword| root.get(keyword).is_some())
}

fn is_rearranged(schema: &Value, dialect: Dialect) -> bool {
    schema["items"].is_array()
        || json::entries(&schema["properties"]).any(|(key, _)| !dialect.accepts_key(key))
}

fn remove(schema: &mut Value, keywords: &[&str]) {
    if let Some(object) = schema.as_object_mut() {
        object.retain(|key, _| !keywords.contains(&key.as_str()));
    }
}

fn spend(budget: &mut usize, value: &Value) -> Result<(), String> {
    fn size(value: &Value) -> usize {
        1 + json::items(value)
            .iter()
            .chain(json::entries(value).map(|(_, item)| item))
            .map(size)
            .sum::<usize>()
    }
    let past = || {
        format!(
            "grows past the `$ref` expansion limit of {} values",
            limits::REF_EXPANSION
        )
    };
    *budget = budget.checked_sub(size(value)).ok_or_else(past)?;
    Ok(())
}

struct Inliner<'a> {
    root: &'a Value,
    /// The targets being expanded, so that a cycle is cut where it closes.
    open: Vec<&'a Value>,
    budget: usize,
}

impl Inliner<'_> {
    fn inline(&mut self, node: &mut Value, depth: usize) -> Result<(), String> {
        let opened = self.open.len();
        if depth.max(opened) > limits::SCHEMA_DEPTH {
            return Err(format!(
                "is nested past the depth limit of {} once its `$ref`s are expanded",
                limits::SCHEMA_DEPTH
            ));
        }
        // Pydantic wraps a described reference in an `allOf`, which Ollama would drop.
        if let [only] = json::items(&node["allOf"])
            && only.as_object().is_some_and(|only| only.len() == 1)
            && let (Some(reference), None) = (only.get("$ref").cloned(), node.get("$ref"))
        {
            remove(node, &["allOf"]);
            node["$ref"] = reference;
        }
        if let Some(target) = node["$ref"]
            .as_str()
            .and_then(|reference| schema::resolve(self.root, reference))
        {
            remove(node, &["$ref"]);
            let cycle = self.open.iter().any(|open| std::ptr::eq(*open, target));
            spend(&mut self.budget, if cycle { &Value::Null } else { target })?;
            for (keyword, value) in json::entries(target) {
                let wanted = if cycle {
                    keyword == "type" || keyword == "description"
                } else {
                    !DEFINITIONS.contains(&keyword.as_str())
                };
                match node.get_mut(keyword) {
                    _ if !wanted => {}
                    Some(own) if keyword == "properties" => json::merge(own, value.clone()),
                    Some(_) => {}
                    None => node[keyword] = value.clone(),
                }
            }
            self.open.push(target);
            self.inline(node, depth)?;
        } else {
            for (_, child) in schema::children_mut(node) {
                self.inline(child, depth + 1)?;
            }
        }
        self.open.truncate(opened);
        Ok(())
    }
}

/// One object with the properties of every branch. It requires what all valid arguments must have.
fn flatten<'a>(
    node: &'a Value,
    root: &'a Value,
    open: &mut Vec<&'a Value>,
    budget: &mut usize,
) -> Result<Object, String> {
    if open.iter().any(|open| std::ptr::eq(*open, node)) || open.len() > limits::SCHEMA_DEPTH {
        return Ok(Object::new());
    }
    spend(budget, &node["properties"])?;
    open.push(node);
    let mut flat = Value::from(node.as_object().cloned().unwrap_or_default());
    remove(&mut flat, &["$ref", "allOf", "anyOf", "oneOf"]);
    let mut properties = node["properties"].as_object().cloned().unwrap_or_default();
    let mut required = json::items(&node["required"]).to_vec();
    let target = node["$ref"]
        .as_str()
        .and_then(|reference| schema::resolve(root, reference));
    let groups = target
        .into_iter()
        .chain(json::items(&node["allOf"]))
        .map(std::slice::from_ref);

    for alternatives in groups.chain([json::items(&node["anyOf"]), json::items(&node["oneOf"])]) {
        let branches = alternatives
            .iter()
            .map(|branch| flatten(branch, root, open, budget).map(Value::from));
        let branches = branches.collect::<Result<Vec<_>, _>>()?;
        let mut offered: Vec<(&String, Vec<&Value>)> = Vec::new();
        for (name, property) in branches
            .iter()
            .flat_map(|branch| json::entries(&branch["properties"]))
        {
            match offered.iter_mut().find(|(known, _)| *known == name) {
                Some((_, forms)) if forms.contains(&property) => {}
                Some((_, forms)) => forms.push(property),
                None => offered.push((name, vec![property])),
            }
        }
        for (name, forms) in offered {
            let mut property = if let [only] = forms[..] {
                only.clone()
            } else {
                json!({"anyOf": forms})
            };
            if let Some(own) = properties.get(name).filter(|own| own.is_object()) {
                json::merge(&mut property, own.clone());
            }
            properties.insert(name.clone(), property);
        }
        let in_all = |name: &&Value| {
            branches
                .iter()
                .all(|branch| json::items(&branch["required"]).contains(name))
        };
        let common: Vec<_> = branches
            .iter()
            .take(1)
            .flat_map(|first| json::items(&first["required"]))
            .filter(in_all)
            .collect();
        required.extend(
            common
                .into_iter()
                .filter(|name| !required.contains(name))
                .cloned()
                .collect::<Vec<_>>(),
        );

        // The choice between sets of required properties is lost above, so it is said in words.
        let sets: BTreeSet<_> = branches
            .iter()
            .map(|branch| json::to_text(json::items(&branch["required"])))
            .collect();
        if sets.len() > 1 && !sets.contains("[]") {
            let sets = sets.into_iter().collect::<Vec<_>>().join(" or ");
            flat["description"] = format!(
                "{} Give the properties {sets}.",
                json::str_of(&flat["description"])
            )
            .trim()
            .into();
        }
    }
    open.pop();
    flat["properties"] = properties.into();
    if !required.is_empty() {
        flat["required"] = required.into();
    }
    Ok(flat.as_object().cloned().unwrap_or_default())
}

impl Adapted {
    fn note(&mut self, change: impl Into<String>) {
        self.changes.insert(change.into());
    }

    fn drop_dangling_reference(&mut self, node: &mut Value, root: &Value) {
        if let Some(reference) = node
            .get("$ref")
            .filter(|r| r.as_str().and_then(|r| schema::resolve(root, r)).is_none())
        {
            self.note(format!(
                "the `$ref` to {reference}, which is not in the schema, is dropped"
            ));
            remove(node, &["$ref"]);
        }
    }

    /// Ollama drops these keywords, and keeps others that say nearly the same.
    fn respell_for_ollama(&mut self, node: &mut Value) {
        if let Some(branches) = node.get("oneOf").cloned() {
            remove(node, &["oneOf"]);
            node["anyOf"] = [json::items(&node["anyOf"]), json::items(&branches)]
                .concat()
                .into();
            self.note("`oneOf` becomes `anyOf`");
        }
        if let Some(only) = node.get("const").cloned() {
            remove(node, &["const"]);
            node["enum"] = json!([only]);
            self.note("`const` becomes `enum`");
        }
    }

    /// Forms from older drafts, which the vendors check against 2020-12 and refuse.
    fn modernise(&mut self, node: &mut Value) {
        if node["items"].is_array() {
            node["prefixItems"] = node["items"].take();
            node["items"] = node
                .get("additionalItems")
                .filter(|rest| rest.is_object())
                .cloned()
                .unwrap_or(json!({}));
            remove(node, &["additionalItems"]);
            self.note("a list of `items` becomes `prefixItems`");
        }
        for (flag, bound) in [
            ("exclusiveMinimum", "minimum"),
            ("exclusiveMaximum", "maximum"),
        ] {
            let Some(exclusive) = node[flag].as_bool() else {
                continue;
            };
            remove(node, &[flag]);
            if exclusive && node[bound].is_number() {
                node[flag] = node[bound].take();
                remove(node, &[bound]);
            }
            self.note(format!("a boolean `{flag}` becomes a number"));
        }
        if node
            .get("properties")
            .is_some_and(|properties| !properties.is_object())
        {
            node["properties"] = json!({});
            self.note("`properties` that are no object become an empty one");
        }
        if node
            .get("required")
            .is_some_and(|required| !required.is_array())
        {
            remove(node, &["required"]);
            self.note("a `required` that is no list is dropped");
        }
    }

    fn fill_gaps(&mut self, node: &mut Value, dialect: Dialect) {
        if dialect.needs_items() && schema::has_type(node, "array") && node["items"].is_null() {
            node["items"] = json!({});
            self.note("an array gets `items`");
        }
        let open_or_closed =
            |keyword: &str| keyword.starts_with("additional") || keyword.starts_with("unevaluated");
        for (keyword, child) in schema::children_mut(node) {
            let accepted = child.is_boolean()
                && (dialect.accepts_boolean_schemas() || open_or_closed(keyword));
            if !child.is_object() && !accepted {
                self.note(format!("the schema `{child}` becomes an object"));
                *child = if *child == false {
                    json!({"not": {}})
                } else {
                    json!({})
                };
            }
        }
    }

    /// An alias depends on the key alone and carries its hash, so one table maps back at every
    /// depth.
    fn rename_keys(&mut self, node: &mut Value, dialect: Dialect) {
        let alias = |key: &str| {
            (!dialect.accepts_key(key))
                .then(|| dialect::plain(key, false, &format!("_{}", &json::digest(key)[..6])))
        };
        if let Some(Value::Object(properties)) = node.get_mut("properties") {
            for (key, mut property) in std::mem::take(properties) {
                let Some(alias) = alias(&key) else {
                    properties.insert(key, property);
                    continue;
                };
                if property.is_object() {
                    property["description"] = format!(
                        "Stands for `{key}`. {}",
                        json::str_of(&property["description"])
                    )
                    .trim()
                    .into();
                }
                self.note(format!("the property `{key}` is shown as `{alias}`"));
                self.keys.insert(alias.clone(), key);
                properties.insert(alias, property);
            }
        }
        for keyword in ["required", "dependentRequired"] {
            let Some(names) = node.get_mut(keyword) else {
                continue;
            };
            json::rewrite_strings(names, &mut |key| {
                let alias = alias(key)?;
                self.keys.insert(alias.clone(), key.into());
                Some(alias)
            });
        }
    }
}
