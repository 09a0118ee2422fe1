//! A model goes by the words and a client by the schema, so where they disagree a call fails, or
//! does something else than the model meant.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::json;
use crate::lint::words::Parameter;
use crate::lint::{Aspect, Finding, Rule, Subject};

pub const RULE: Rule = Rule::new("prose-contradicts", Aspect::Parameters, check);

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?i-u){pattern}")).expect("a valid pattern")
}

const NUMBER: &str = r"(-?\d+(?:,\d{3})*(?:\.\d+)?)";

static OPTIONAL: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(an? )?optional\b|[(\[]optional[)\],]|\. optional\.?$|\bif (omitted|not (provided|specified|given))\b",
    )
});
static REQUIRED: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^required[.:]|[(\[]required[)\]]|\. required\.?$"));
static DEFAULT: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"\bdefault(?:s to| is|:)? ?(?:[`'"]([\w.-]+)[`'"]|(true|false|-?\d+(?:\.\d+)?)(?:[).;]|,? |$))"#,
    )
});
static RANGE: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"(?:between |from |\(|^){NUMBER} ?(?:and|to|-) ?{NUMBER}\b"
    ))
});
static MAXIMUM: LazyLock<Regex> = LazyLock::new(|| {
    regex(&format!(
        r"\b(?:max(?:imum)?|at most|up to)(?: of| is|:)? {NUMBER}(?:[).;,]|$)"
    ))
});
static CHOICES: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"\b(?:one of|either|(?:valid|allowed|possible) values(?: are)?|options):? ((?:[`'"]?[\w-]+[`'"]?(?:,? or |,? and |, ))+[`'"]?[\w-]+[`'"]?)(?:[).;]|$)"#,
    )
});

fn check(subject: &Subject) -> Vec<Finding> {
    let mut found = Vec::new();
    for parameter in subject.parameters() {
        let checks = [presence, default, bounds, choices];
        for (words, schema) in checks.iter().filter_map(|check| check(&parameter)) {
            let message = format!(
                "the description of `{}` says {words}, but its schema says {schema}",
                parameter.name
            );
            found.push(Finding::warning(
                2,
                message,
                "Make both say what the server does.",
            ));
        }
    }
    found
}

/// What the words say, and what the schema says.
type Disagreement = Option<(String, String)>;

fn presence(parameter: &Parameter) -> Disagreement {
    let prose = parameter.description();
    if parameter.is_required && OPTIONAL.is_match(prose) && !parameter.has_type("null") {
        return Some(("that it is optional".into(), "that it is required".into()));
    }
    (!parameter.is_required && REQUIRED.is_match(prose))
        .then(|| ("that it is required".into(), "that it is optional".into()))
}

fn default(parameter: &Parameter) -> Disagreement {
    let declared = parameter
        .keyword("default")
        .filter(|value| value.is_string() || value.is_number() || value.is_boolean())?;
    let found = DEFAULT.captures(parameter.description())?;
    let said = found.get(1).or(found.get(2))?.as_str();
    // "30 seconds" may well stand for 30000.
    let has_unit = found[0].ends_with(' ') && !found[0].ends_with(", ") && declared.is_number();
    let is_same = said.eq_ignore_ascii_case(&json::as_text(declared))
        || number(said).is_some_and(|said| Some(said) == declared.as_f64());
    (!is_same && !has_unit).then(|| (format!("that the default is {said}"), declared.to_string()))
}

fn bounds(parameter: &Parameter) -> Disagreement {
    static CONDITION: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\b(if|when|unless|otherwise|depending)\b"));
    // A bound that holds only in some cases says nothing of the schema's, which covers them all.
    let sentences = parameter.description().split_inclusive(". ");
    let prose: &str =
        &String::from_iter(sentences.filter(|sentence| !CONDITION.is_match(sentence)));
    if RANGE.find_iter(prose).count() > 1 {
        return None;
    }
    let range = RANGE.captures(prose);
    let lowest = range.as_ref().and_then(|found| number(&found[1]));
    let highest = range
        .map(|found| found[2].to_owned())
        .or_else(|| Some(MAXIMUM.captures(prose)?[1].to_owned()));
    let differs = |keyword: &str, said: Option<f64>| {
        let declared = parameter.keyword(keyword).and_then(Value::as_f64)?;
        // Zod gives every integer the bounds of its type.
        let said = said.filter(|said| *said != declared && declared.abs() < 1e9)?;
        Some((
            format!("that the {keyword} is {said}"),
            declared.to_string(),
        ))
    };
    differs("maximum", highest.as_deref().and_then(number)).or_else(|| differs("minimum", lowest))
}

fn choices(parameter: &Parameter) -> Disagreement {
    let declared = parameter.keyword("enum")?;
    let found = CHOICES.captures(parameter.description())?;
    let is_listed = |word: &str| {
        json::items(declared)
            .iter()
            .any(|choice| json::as_text(choice).eq_ignore_ascii_case(word))
    };
    let mut said = found[1]
        .split([',', ' ', '`', '\'', '"'])
        .filter(|word| !["", "or", "and"].contains(word));
    let unlisted = said.find(|word| !is_listed(word))?;
    Some((
        format!("that it may be `{unlisted}`"),
        crate::text::clip(&declared.to_string(), 100).into_owned(),
    ))
}

fn number(text: &str) -> Option<f64> {
    text.replace(',', "").parse().ok()
}

#[cfg(test)]
super::cases!(
    ["`a` says that it is optional", "`b` says that it is required", "default is 10, but its schema says 20", "maximum is 100", "minimum is 0", "may be `oldest`"],
    [{"inputSchema": {"required": ["a"], "properties": {
        "a": {"description": "Optional. A card."},
        "b": {"description": "A title (required)"},
        "c": {"default": 20, "maximum": 50, "description": "How many (default 10, max 100)"},
        "d": {"minimum": 1, "description": "A number between 0 and 5"},
        "e": {"enum": ["new", "old"], "description": "One of: new, oldest."},
    }}}],
    [{"inputSchema": {"required": ["a"], "properties": {
        "a": {"description": "A title, with an optional year"},
        "b": {"description": "Required when `a` is empty"},
        "c": {"default": 10.0, "minimum": 1, "maximum": 1000, "description": "How many (1-1,000). Defaults to 10."},
        "f": {"maximum": 1000, "description": "The size (1-100 if percent)"},
        "d": {"default": 30000, "description": "In ms. Defaults to 30 seconds."},
        "e": {"enum": ["new", "old"], "default": "new", "description": "Either 'new' or 'old'. Default: 'new'"},
    }}}]
);
