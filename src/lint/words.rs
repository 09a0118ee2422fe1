//! The words in names and descriptions.

use serde_json::Value;

use super::Subject;
use crate::catalog::schema;
use crate::json::{self, str_of};
use crate::text;

const FILLER: &str = "a an and are as at be by can for from given has have if in into is it its of on one or specific specified that the \
    their this to tool use used using when which will with you your";

/// Verbs that mean one kind of action. Tools of different kinds are seldom confused.
const ACTIONS: [(Action, &str); 4] = [
    (
        Action::Read,
        "get read fetch retrieve show view list search find lookup look \
         query browse describe check",
    ),
    (Action::Create, "create add new insert make post send"),
    (
        Action::Change,
        "update edit modify set change write patch move rename",
    ),
    (
        Action::Destroy,
        "delete remove drop destroy purge erase wipe truncate",
    ),
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Read,
    Create,
    Change,
    Destroy,
}

/// The words that carry meaning, without plural or -ing.
pub fn terms(text: &str) -> Vec<String> {
    static IS_FILLER: std::sync::LazyLock<std::collections::HashSet<&str>> =
        std::sync::LazyLock::new(|| FILLER.split_whitespace().collect());
    let singular = |word: String| match word.strip_suffix("ies") {
        Some(stem) => format!("{stem}y"),
        None if word.len() > 6 && word.ends_with("ing") => word.trim_end_matches("ing").to_owned(),
        None if word.len() > 3 && !word.ends_with("ss") => word.trim_end_matches('s').to_owned(),
        None => word,
    };
    text::words(text)
        .into_iter()
        .filter(|word| !IS_FILLER.contains(word.as_str()))
        .map(singular)
        .collect()
}

pub fn action_of_word(word: &str) -> Option<Action> {
    ACTIONS
        .iter()
        .find(|(_, verbs)| verbs.split(' ').any(|verb| verb == word))
        .map(|(action, _)| *action)
}

/// What a tool does, by the first verb in its name. "Post" and "set" are as often nouns, as in
/// `post_get` or `data_set_info`, so they count only at the start and with no other verb.
pub fn action(name: &str) -> Option<Action> {
    let words = text::words(name);
    let is_sure = |word: &&String| {
        !["post", "set", "patch", "change", "new", "check"].contains(&word.as_str())
    };
    words
        .iter()
        .filter(is_sure)
        .chain(words.first())
        .find_map(|word| action_of_word(word))
}

/// A property of a tool's schema, at any depth.
pub struct Parameter<'a> {
    pub name: &'a str,
    pub is_top_level: bool,
    pub is_required: bool,
    /// Its schema, then what that refers to or chooses among.
    forms: Vec<&'a Value>,
}

impl<'a> Parameter<'a> {
    pub fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.forms.iter().find_map(|form| form.get(name))
    }

    pub fn description(&self) -> &'a str {
        self.keyword("description").map_or("", str_of).trim()
    }

    pub fn has_type(&self, name: &str) -> bool {
        self.forms.iter().any(|form| schema::has_type(form, name))
    }
}

impl<'a> Subject<'a> {
    pub fn parameters(&self) -> Vec<Parameter<'a>> {
        let root = self.tool.schema();
        let mut all = Vec::new();
        for (path, node) in &self.schemas {
            for (name, own) in json::entries(&node["properties"]) {
                let direct = std::iter::once(own).chain(
                    schema::UNIONS
                        .iter()
                        .flat_map(|keyword| json::items(&own[keyword])),
                );
                let forms = direct.flat_map(|form| {
                    std::iter::once(form).chain(
                        form["$ref"]
                            .as_str()
                            .and_then(|to| schema::resolve(root, to)),
                    )
                });
                let is_required = json::items(&node["required"])
                    .iter()
                    .any(|required| required == name);
                all.push(Parameter {
                    name,
                    is_top_level: path.is_empty(),
                    is_required,
                    forms: forms.collect(),
                });
            }
        }
        all
    }

    /// Each description that a model reads, with where it is.
    pub fn prose(&self) -> Vec<(String, &'a str)> {
        let inner = self.schemas.iter().filter_map(|(path, node)| {
            Some((
                format!("the description at inputSchema{path}"),
                node["description"].as_str()?,
            ))
        });
        std::iter::once(("the description".to_owned(), self.tool.description()))
            .chain(inner)
            .collect()
    }
}

/// "`a`, `b`", for a message.
pub fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    text::list(names.into_iter().map(|name| format!("`{name}`")), 8)
}
