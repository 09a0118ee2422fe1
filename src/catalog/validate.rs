//! Checks arguments against a tool's schema.

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind;
use serde_json::{Value, json};

use super::schema;
use crate::json::as_text;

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
pub struct Validator(Result<jsonschema::Validator, String>);

impl Validator {
    pub fn new(schema: &Value) -> Self {
        let schema = if schema.is_null() {
            &Value::Bool(true)
        } else {
            schema
        };
        let lenient = |error: String| jsonschema::draft7::new(&forgiven(schema)).map_err(|_| error);
        Self(
            jsonschema::validator_for(schema)
                .map_err(|error| error.to_string())
                .or_else(lenient),
        )
    }

    /// What the schema finds wrong with a value. The error says why the schema cannot be used.
    pub fn check(&self, value: &Value) -> Result<Vec<Violation>, String> {
        let errors = self.0.as_ref()?.iter_errors(value);
        Ok(errors.take(MOST_VIOLATIONS).map(Violation::from).collect())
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

    #[test]
    fn a_remote_ref_is_never_fetched() {
        let schema = json!({"properties": {"a": {"$ref": "http://127.0.0.1:1/a.json"}}});
        assert!(validate(&schema, &json!({"a": 1})).is_err());
    }
}
