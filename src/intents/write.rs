//! Has a model write the requests that should, and should not, trigger each tool.

use serde_json::{Value, json};

use super::tests_file::gives_away;
use crate::catalog::Tool;
use crate::failure::Result;
use crate::lint::siblings::{self, Risk};
use crate::model::Model;
use crate::model::message::Message;
use crate::{json, model::prompts, text};

const POSITIVE: [&str; 3] = ["direct", "implicit", "casual"];
const NEGATIVE: [&str; 2] = ["near_miss", "keyword_overlap"];
const ATTEMPTS: usize = 3;

/// One request that is wanted.
pub struct Slot {
    pub id: String,
    kind: &'static str,
    sibling: Option<String>,
}

/// The slots of each tool, in the order of `tools`.
pub fn slots(tools: &[Tool]) -> Vec<Vec<Slot>> {
    let own = |tool: &Tool| {
        POSITIVE
            .into_iter()
            .chain(NEGATIVE)
            .map(|kind| Slot {
                id: format!("{}:{kind}", tool.name()),
                kind,
                sibling: None,
            })
            .collect()
    };
    let mut slots: Vec<Vec<Slot>> = tools.iter().map(own).collect();
    for pair in siblings::find(tools)
        .iter()
        .filter(|pair| pair.risk >= Risk::Medium)
    {
        for (index, tool, other) in [
            (pair.indices.0, &pair.a, &pair.b),
            (pair.indices.1, &pair.b, &pair.a),
        ] {
            slots[index].push(Slot {
                id: format!("{tool}:not:{other}"),
                kind: "sibling",
                sibling: Some(other.clone()),
            });
        }
    }
    slots
}

impl Slot {
    fn key(&self) -> String {
        self.sibling
            .as_ref()
            .map_or_else(|| self.kind.to_owned(), |other| format!("not_{other}"))
    }

    fn brief(&self) -> String {
        let briefs = prompts::fill(
            prompts::INTENTS_SLOTS,
            &[("sibling", self.sibling.as_deref().unwrap_or_default())],
        );
        let brief = briefs
            .lines()
            .find_map(|line| line.strip_prefix(self.kind)?.strip_prefix(": "))
            .expect("each kind has a line");
        format!("- \"{}\": {brief}", self.key())
    }
}

/// The intents for these slots, in the form that `import` reads. A slot that the model could not
/// fill is left out.
pub async fn write(
    model: &Model,
    tool: &Tool,
    all: &[Tool],
    slots: &[&Slot],
) -> Result<Vec<Value>> {
    let is_sibling = |other: &Tool| {
        slots
            .iter()
            .any(|slot| slot.sibling.as_deref() == Some(other.name()))
    };
    let mut others: Vec<_> = all
        .iter()
        .filter(|other| other.name() != tool.name())
        .collect();
    others.sort_by_key(|other| !is_sibling(other));
    let line = |other: &&Tool| {
        format!(
            "- {}: {}",
            other.name(),
            text::clip(
                &text::one_line(other.description()),
                if is_sibling(other) { 400 } else { 60 }
            )
        )
    };
    let others = others
        .iter()
        .take(150)
        .map(line)
        .collect::<Vec<_>>()
        .join("\n");
    let briefs = slots
        .iter()
        .map(|slot| slot.brief())
        .collect::<Vec<_>>()
        .join("\n");
    let blanks = [
        ("tool", &*tool.words().to_string()),
        ("others", &others),
        ("slots", &briefs),
    ];
    let mut messages = vec![Message::user(prompts::fill(prompts::INTENTS, &blanks))];

    let mut requests: Vec<Option<String>> = vec![None; slots.len()];
    for _ in 0..ATTEMPTS {
        let (reply, _) = model.complete(&messages).await?;
        let written = json::objects_in(&reply).pop().unwrap_or_default();
        let mut complaints = Vec::new();
        for (index, slot) in slots.iter().enumerate() {
            let request = json::str_of(&written[slot.key()]).trim();
            let given_away = all.iter().find(|other| {
                gives_away(
                    request,
                    other.name(),
                    other.name() == tool.name() && !NEGATIVE.contains(&slot.kind),
                )
            });
            let complaint = match given_away {
                _ if requests[index].is_some() => continue,
                _ if request.is_empty() => "is missing".to_owned(),
                Some(other) => format!("has the name {} in it; use other words", other.name()),
                None if requests.iter().flatten().any(|earlier| earlier == request) => {
                    "repeats another request".to_owned()
                }
                None => {
                    requests[index] = Some(request.to_owned());
                    continue;
                }
            };
            complaints.push(format!("\"{}\" {complaint}.", slot.key()));
        }
        if complaints.is_empty() {
            break;
        }
        messages.extend([
            Message::assistant(reply),
            Message::user(format!(
                "{} Reply with a JSON object that has only these keys.",
                complaints.join(" ")
            )),
        ]);
    }
    let intent = |(slot, request): (&&Slot, Option<String>)| {
        Some(json!({
            "id": slot.id,
            "intent": request?,
            "expected_tool": (!NEGATIVE.contains(&slot.kind)).then(|| tool.name()),
            "type": slot.kind,
            "target_tool": tool.name(),
            "notes": format!("Model-written by {}", model.endpoint.id),
        }))
    };
    Ok(slots.iter().zip(requests).filter_map(intent).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_given_away_in_any_spelling() {
        assert!(gives_away(
            "Please Search books by Austen",
            "searchBooks",
            true
        ));
        assert!(gives_away("Run SEARCH_BOOKS.", "search_books", false));
        assert!(!gives_away("Search for books", "search_books", true));
        assert!(!gives_away("My dog will not fetch", "fetch", false));
    }
}
