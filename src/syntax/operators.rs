//! Reads a matcher as a suite writes it: literals, templates and `$operators`.

use regex::Regex;
use serde_json::Value;

use super::matcher::Matcher;
use super::range::Range;
use super::template::{Scope, Unknown};
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::text;

const OPERATORS: &str = "$regex $ieq $contains $mentions $oneOf $not $eq $gt $gte $lt $lte $approx $unordered $exists $from";

impl Matcher {
    /// With a `scope`, strings are templates.
    pub fn new(value: &Value, scope: Option<Scope>) -> Result<Self> {
        let matcher = read(value, scope)?;
        if !matcher.sources().is_empty() {
            return Err(Failure::config("`$from` cannot stand here")
                .hint("It is for the `args` of a call that a rule is about."));
        }
        Ok(matcher)
    }

    /// For the arguments of a call that the model made, which may use `$from`.
    pub fn of_arguments(value: &Value, scope: Scope) -> Result<Self> {
        read(value, Some(scope))
    }
}

fn read(value: &Value, scope: Option<Scope>) -> Result<Matcher> {
    Ok(match (value, scope) {
        (Value::String(template), Some(scope)) => read_template(template, scope)?,
        (Value::Array(items), _) => Matcher::List(
            items
                .iter()
                .map(|item| read(item, scope))
                .collect::<Result<_>>()?,
        ),
        (Value::Object(object), _) if object.keys().any(|key| key.starts_with('$')) => {
            Matcher::All(read_operators(object, scope)?)
        }
        (Value::Object(object), _) => Matcher::Object(
            object
                .iter()
                .map(|(key, item)| {
                    let key =
                        scope.map_or_else(|| Ok(key.clone()), |scope| scope.fill_text(key))?;
                    Ok((key, read(item, scope)?))
                })
                .collect::<Result<_>>()?,
        ),
        (scalar, _) => Matcher::Equal(scalar.clone()),
    })
}

fn read_template(template: &str, scope: Scope) -> Result<Matcher> {
    if let Some(var) = scope.own_structure(template) {
        return read(var, Some(scope.with_unknown(Unknown::KeepAllButLate)));
    }
    let matcher = match scope.whole(template)? {
        Some(var) => Matcher::of_given(&var),
        None => Matcher::Equal(scope.fill_text(template)?.into()),
    };
    Ok(match scope.pending_in(&template.into()) {
        Some(_) => Matcher::Pending,
        None => matcher,
    })
}

/// The bounds of one map are one range.
fn read_operators(object: &Object, scope: Option<Scope>) -> Result<Vec<Matcher>> {
    let mut all = Vec::new();
    let mut bounds = Vec::new();
    for (name, operand) in object {
        let takes_a_value = Range::OPERATORS.contains(&name.as_str())
            || text::is_among("$approx $eq $ieq $mentions $regex", name);
        if takes_a_value && scope.is_some_and(|scope| scope.pending_in(operand).is_some()) {
            filled(operand, scope)?;
            all.push(Matcher::Pending);
        } else if Range::OPERATORS.contains(&name.as_str()) {
            bounds.push((name.as_str(), filled(operand, scope)?));
        } else {
            all.push(read_operator(name, operand, scope)?);
        }
    }
    if !bounds.is_empty() {
        all.push(Matcher::Range(Range::between(&bounds)?));
    }
    Ok(all)
}

fn read_operator(name: &str, operand: &Value, scope: Option<Scope>) -> Result<Matcher> {
    let takes = |what: &str| Failure::config(format!("`{name}` takes {what}"));
    let text = || match (operand, scope) {
        (Value::String(template), Some(scope)) if name == "$regex" => scope.fill_regex(template),
        (Value::String(template), Some(scope)) => scope.fill_text(template),
        (Value::String(_) | Value::Number(_), _) => Ok(json::as_text(operand).into_owned()),
        _ => Err(takes("text")),
    };
    Ok(match name {
        "$regex" => Matcher::Regex(Regex::new(&text()?).map_err(|error| {
            Failure::config(format!("`$regex` has a bad pattern: {error}"))
                .hint("To ignore case, start it with (?i).")
        })?),
        "$ieq" => Matcher::IgnoringCase(text()?),
        "$mentions" => {
            let mention = |value: &Value| {
                if json::entries(value).next().is_some() {
                    return Some(Matcher::Record(Matcher::of_given(value).into()));
                }
                let text = json::as_text(value);
                let is_usable = (value.is_string() || value.is_number()) && !text.trim().is_empty();
                is_usable.then(|| Matcher::Mentions(text.to_string(), text::whole_words(&text)))
            };
            let values = filled(operand, scope)?;
            let all: Option<Vec<_>> = json::past_lists(&values).into_iter().map(mention).collect();
            let all = all.filter(|all| !all.is_empty());
            Matcher::All(all.ok_or_else(|| takes("a text, a number or a map, or a list of those"))?)
        }
        "$eq" => Matcher::Equal(filled(operand, scope)?),
        "$approx" => Matcher::Range(Range::near(&filled(operand, scope)?)?),
        "$not" => match read(operand, scope)? {
            inner if inner.has_a_record() => {
                return Err(Failure::config(
                    "under `$not`, a map in `$mentions` would hold for any typo in its keys",
                )
                .hint("Name its list, as in `items: {$not: {$contains: MAP}}`."));
            }
            inner => Matcher::Not(inner.into()),
        },
        "$exists" => match &*json::as_text(&filled(operand, scope)?) {
            "true" => Matcher::Not(Matcher::Equal(Value::Null).into()),
            "false" => Matcher::Equal(Value::Null),
            _ => return Err(takes("true or false")),
        },
        "$contains" => match read(operand, scope)? {
            Matcher::Equal(empty) | Matcher::Var(empty) if empty == "" => {
                return Err(Failure::config("`$contains` of nothing cannot fail"));
            }
            part => Matcher::Contains(part.into()),
        },
        "$oneOf" => match read(operand, scope)? {
            Matcher::List(choices) if !choices.is_empty() => Matcher::OneOf(choices),
            Matcher::Pending => Matcher::Pending,
            _ => return Err(takes("a list of one or more values")),
        },
        "$unordered" => match read(operand, scope)? {
            Matcher::List(items) => Matcher::Unordered(items),
            Matcher::Pending => Matcher::Pending,
            _ => return Err(takes("a list")),
        },
        "$from" => Matcher::From {
            sources: names_in(&filled(operand, scope)?)
                .ok_or_else(|| takes("`user`, a tool's name, or a list of those"))?,
            given: Vec::new(),
        },
        _ => {
            return Err(
                Failure::config(format!("`{name}` is no operator")).hint(format!(
                    "{} Operators and plain keys cannot share a map; `$eq` takes \
                     any value as it is.",
                    text::suggest(name, OPERATORS.split(' '))
                )),
            );
        }
    })
}

fn filled(operand: &Value, scope: Option<Scope>) -> Result<Value> {
    let mut value = operand.clone();
    if let Some(scope) = scope {
        scope.fill(&mut value)?;
    }
    Ok(value)
}

/// One name, or a list of one or more.
fn names_in(value: &Value) -> Option<Vec<String>> {
    let names = json::past_lists(value).into_iter();
    names
        .map(|name| name.as_str().map(str::to_owned))
        .collect::<Option<Vec<_>>>()
        .filter(|names| !names.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::syntax::late_vars::LateVars;

    #[test]
    fn what_a_server_returned_is_never_an_operator_or_a_pattern() {
        let mut late = LateVars::default();
        late.set("made", json!({"title": "a.*", "filter": {"$regex": "."}}));
        let vars = Object::from_iter([("titled".into(), json!({"$regex": "^{{made.title}}"}))]);
        let scope = Scope::new(&vars, &|_| None, Unknown::RefuseAnyBraces).with_late(&late);
        for (pattern, hit, miss) in [
            (json!("{{made.filter}}"), json!({"$regex": "."}), json!("x")),
            (
                json!({"$regex": "^{{made.title}}$"}),
                json!("a.*"),
                json!("abc"),
            ),
            (json!("{{titled}}"), json!("a.* b"), json!("abc")),
        ] {
            let matcher = Matcher::new(&pattern, Some(scope)).unwrap();
            assert!(
                matcher.matches(&hit) && !matcher.matches(&miss),
                "{pattern}"
            );
        }
    }

    #[test]
    fn a_bad_operand_says_what_is_wanted() {
        for (pattern, says) in [
            (json!({"$gt": {}}), "Quote it"),
            (json!({"$lt": "soon"}), "an ISO date or time"),
            (json!({"$unordered": 1}), "takes a list"),
            (json!({"$exists": "maybe"}), "true or false"),
            (json!({"$from": []}), "a tool's name"),
            (json!({"id": {"$from": "user"}}), "cannot stand here"),
        ] {
            let failure = Matcher::new(&pattern, None).unwrap_err();
            assert!(failure.to_string().contains(says), "{pattern}: {failure}");
        }
    }
}
