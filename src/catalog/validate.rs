//! Checks arguments against a tool's schema.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Value, json};

use super::check::{self, Effect};
use super::schema;
use crate::json::{self, as_text};
use crate::syntax::matcher::Matcher;
use crate::{limits, text};

/// More than this many would only bury the first.
const MOST_VIOLATIONS: usize = 20;

/// One way in which arguments break their schema.
#[derive(Debug, PartialEq)]
pub struct Violation {
    pub message: String,
    /// The argument that is wrong or missing, such as `filter.year`. `None` for the arguments as a
    /// whole.
    pub argument: Option<String>,
}

impl From<ValidationError<'_>> for Violation {
    fn from(error: ValidationError) -> Self {
        let pointer = error.instance_path().as_str();
        if let Some(path) = pointer.strip_prefix('/') {
            return Self {
                message: format!("{pointer}: {error}"),
                argument: Some(path.replace('/', ".")),
            };
        }
        let argument = match error.kind() {
            ValidationErrorKind::Required { property } => Some(as_text(property).into_owned()),
            _ => None,
        };
        Self {
            message: error.to_string(),
            argument,
        }
    }
}

/// A compiled schema, or why it cannot be used.
pub struct Validator {
    compiled: Result<jsonschema::Validator, String>,
    schema: Value,
}

impl Validator {
    pub fn new(schema: &Value) -> Self {
        Self::with_options(schema, jsonschema::options())
    }

    /// For an `outputSchema`, whose formats the TypeScript SDK's clients check too.
    pub fn of_results(schema: &Value) -> Self {
        Self::with_options(schema, jsonschema::options().should_validate_formats(true))
    }

    fn with_options(schema: &Value, options: jsonschema::ValidationOptions) -> Self {
        let mut schema = if schema.is_null() {
            Value::Bool(true)
        } else {
            schema.clone()
        };
        // OpenAPI's keyword, which that SDK honours.
        schema::rewrite(&mut schema, &mut |node| {
            if node["nullable"] == true && node["type"].is_string() {
                node["type"] = json!([node["type"], "null"]);
            }
        });
        let lenient =
            |error: String| jsonschema::draft7::new(&forgiven(&schema)).map_err(|_| error);
        let compiled = options
            .build(&schema)
            .map_err(|error| error.to_string())
            .or_else(lenient);
        Self { compiled, schema }
    }

    /// What the schema finds wrong with a value. The error says why the schema cannot be used.
    pub fn check(&self, value: &Value) -> Result<Vec<Violation>, String> {
        let compiled = self.compiled.as_ref()?;
        if compiled.is_valid(value) {
            return Ok(Vec::new());
        }
        // To say why a union fails, the library collects the errors of all its branches, and of the
        // unions in those. That grows exponentially with the value's depth.
        let mut steps_left = limits::VALIDATION_STEPS;
        if self
            .visit(&self.schema, value, &mut Vec::new(), &mut steps_left)
            .is_none()
        {
            return Ok(vec![self.brief_violation(value)]);
        }
        Ok(compiled
            .iter_errors(value)
            .take(MOST_VIOLATIONS)
            .map(Violation::from)
            .collect())
    }

    /// Walks as the library would. `None` when the steps run out. `trail` has the schemas that led
    /// here without a step into the value.
    fn visit<'a>(
        &'a self,
        node: &'a Value,
        value: &Value,
        trail: &mut Vec<&'a Value>,
        steps_left: &mut usize,
    ) -> Option<()> {
        *steps_left = steps_left.checked_sub(1)?;
        if trail.iter().any(|outer| std::ptr::eq(*outer, node)) {
            return Some(());
        }
        trail.push(node);
        let reference = ["$ref", "$dynamicRef", "$recursiveRef"]
            .iter()
            .find_map(|keyword| node[keyword].as_str());
        if let Some(reference) = reference {
            let target = schema::resolve(&self.schema, reference).unwrap_or(&self.schema);
            self.visit(target, value, trail, steps_left)?;
        }
        for (path, child) in schema::children(node) {
            let (keyword, name) = path.split_once('/').unwrap_or((&path, ""));
            let inside: Vec<_> = match keyword {
                "$defs" | "definitions" | "propertyNames" => Vec::new(),
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else"
                | "dependentSchemas" => {
                    self.visit(child, value, trail, steps_left)?;
                    Vec::new()
                }
                "properties" => Vec::from_iter(value.pointer(&format!("/{name}"))),
                _ if child.is_boolean() => Vec::new(),
                _ => json::items(value)
                    .iter()
                    .chain(json::entries(value).map(|(_, item)| item))
                    .collect(),
            };
            for item in inside {
                self.visit(child, item, &mut Vec::new(), steps_left)?;
            }
        }
        trail.pop();
        Some(())
    }

    /// Names and types can be checked in one pass, and are what is usually wrong.
    fn brief_violation(&self, value: &Value) -> Violation {
        let flaws = check::flaws(
            Some(&Matcher::exactly(value)),
            &[],
            &[("the tool", &self.schema)],
        );
        let detail = flaws
            .iter()
            .find(|flaw| flaw.effect != Effect::Rounded)
            .map_or(String::new(), |flaw| format!(": {}", flaw.failure.message));
        Violation {
            message: format!(
                "the arguments do not fit the schema{}",
                text::clip(&detail, 300)
            ),
            argument: None,
        }
    }
}

/// The same for a schema that is used once, with only the messages.
pub fn validate(schema: &Value, value: &Value) -> Result<Vec<String>, String> {
    let violations = Validator::new(schema).check(value)?;
    Ok(violations
        .into_iter()
        .map(|violation| violation.message)
        .collect())
}

/// The schema without what lenient validators let pass: a pattern that only JavaScript reads, PHP's
/// `[]` for an empty object, draft 3's `required: true`.
fn forgiven(schema: &Value) -> Value {
    let mut copy = schema.clone();
    schema::rewrite(&mut copy, &mut |node| {
        if let Some(node) = node.as_object_mut() {
            node.retain(|keyword, value| match keyword.as_str() {
                "$schema" => false,
                "pattern" => jsonschema::draft7::new(&json!({"pattern": value})).is_ok(),
                "properties" => value.is_object(),
                "required" => value.is_array(),
                "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
                _ => true,
            });
        }
    });
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_violation_names_its_argument() {
        let schema = json!({
            "required": ["card"],
            "properties": {"filter": {"properties": {"year": {"type": "integer"}}}},
            "maxProperties": 0,
        });
        let found = Validator::new(&schema)
            .check(&json!({"filter": {"year": "x"}}))
            .unwrap();
        let mut arguments: Vec<_> = found.iter().map(|one| one.argument.as_deref()).collect();
        arguments.sort();
        assert_eq!(arguments, [None, Some("card"), Some("filter.year")]);
    }

    /// If this is not bounded, it never ends.
    #[test]
    fn a_wrong_leaf_deep_in_a_recursive_union_is_found() {
        for (union, closer) in [
            ("oneOf", "additionalProperties"),
            ("anyOf", "unevaluatedProperties"),
        ] {
            let kind = |number: usize| {
                let children = json!({"type": "array", "items": {"$ref": "#/$defs/node"}});
                let properties = json!({"children": children, "kind": {"pattern": format!("^k{number}$")}, "size": {"type": "integer"}});
                json!({"type": "object", "properties": properties, closer: false})
            };
            let kinds: Vec<_> = (0..20).map(kind).collect();
            let schema = json!({"properties": {"root": {"$ref": "#/$defs/node"}}, "$defs": {"node": {union: kinds}}});
            let tree = |size| {
                (0..30).fold(
                    json!({"kind": "k19", "size": size}),
                    |inner, _| json!({"children": [inner], "kind": "k19"}),
                )
            };
            assert_eq!(
                validate(&schema, &json!({"root": tree(json!(1))})),
                Ok(Vec::new())
            );
            let errors = validate(&schema, &json!({"root": tree(json!("big"))})).unwrap();
            assert!(
                errors[0].contains("do not fit the schema: `root.children."),
                "{errors:?}"
            );
        }
    }

    #[test]
    fn a_result_is_held_to_what_real_clients_check() {
        let schema = json!({"type": "string", "format": "date-time", "nullable": true});
        let fits = |value| {
            Validator::of_results(&schema)
                .check(&value)
                .unwrap()
                .is_empty()
        };
        let values = [
            Value::Null,
            json!("2027-01-05T10:00:00Z"),
            json!("2027-01-05T10:00:00"),
        ];
        assert_eq!(values.map(fits), [true, true, false]);
    }

    #[test]
    fn a_remote_ref_is_never_fetched() {
        let schema = json!({"properties": {"a": {"$ref": "http://127.0.0.1:1/a.json"}}});
        assert!(validate(&schema, &json!({"a": 1})).is_err());
    }
}
