//! The description is most of what a model has to choose by.

use crate::lint::{Aspect, Finding, Rule, Subject, words};

pub const RULE: Rule = Rule::new("description-thin", Aspect::Description, check);

fn check(Subject { tool, .. }: &Subject) -> Vec<Finding> {
    let fix = "Say what the tool does, what it returns, and when to use it.";
    let description = tool.description().trim();
    let name = words::terms(tool.name());
    let news = words::terms(description)
        .into_iter()
        .filter(|term| !name.contains(term) && words::action_of_word(term).is_none())
        .count();
    // Scripts without spaces have few "words" however much they say.
    let is_long = description.chars().filter(|c| !c.is_ascii()).count() > 12;
    let length = description.split_whitespace().count();
    vec![match news {
        _ if description.is_empty() => Finding::warning(
            3,
            "there is no description, so a model has only the name to go by",
            fix,
        ),
        _ if ["TODO", "TBD", "FIXME", "Lorem ipsum"]
            .iter()
            .any(|stub| description.starts_with(stub)) =>
        {
            Finding::warning(3, "the description is a placeholder", fix)
        }
        _ if is_long => return Vec::new(),
        // A long name says a good deal by itself.
        0 if length > 4 => Finding::info(
            1,
            format!("the description, \"{description}\", says no more than the name"),
            fix,
        ),
        0 => Finding::warning(
            2,
            format!("the description, \"{description}\", only repeats the name"),
            fix,
        ),
        _ if length <= 3 => Finding::warning(
            2,
            format!("the description, \"{description}\", is too short to choose by"),
            fix,
        ),
        _ => return Vec::new(),
    }]
}

#[cfg(test)]
super::cases!(
    ["no description", "only repeats the name"],
    [{}, {"name": "get_user", "description": "Fetch the users."}],
    [{"description": "Lend a book for 21 days."}, {"description": "指定した本を二十一日間貸し出します"}]
);
