//! Every prompt that the product sends. The words are in prompts/.

use crate::json::Object;
use crate::syntax::range::iso_date;
use crate::syntax::template::{Scope, Unknown};

// These two have a text for each version of their `Convention`, the oldest first.
pub const SYSTEM: &[&str] = &[include_str!("../../prompts/system.txt")];
pub const USER: &[&str] = &[include_str!("../../prompts/user.txt")];

pub const USER_OPENING: &str = include_str!("../../prompts/user-opening.txt");
pub const USER_FORM: &str = include_str!("../../prompts/user-form.txt");
pub const JUDGE: &str = include_str!("../../prompts/judge.txt");
pub const JUDGE_CHOICE: &str = include_str!("../../prompts/judge-choice.txt");
pub const JUDGE_ARGUMENTS: &str = include_str!("../../prompts/judge-arguments.txt");
pub const JUDGE_COMPLETION: &str = include_str!("../../prompts/judge-completion.txt");
pub const JUDGE_WORK: &str = include_str!("../../prompts/judge-work.txt");
pub const JUDGE_USER: &str = include_str!("../../prompts/judge-user.txt");
pub const EXPLORE: &str = include_str!("../../prompts/explore.txt");
pub const EXPLORE_SCENE: &str = include_str!("../../prompts/explore-scene.txt");
pub const INTENTS: &str = include_str!("../../prompts/intents.txt");
pub const INTENTS_SLOTS: &str = include_str!("../../prompts/intents-slots.txt");
pub const REWRITE: &str = include_str!("../../prompts/rewrite.txt");

const TODAY: &str = include_str!("../../prompts/today.txt");

/// The sentence that tells a model an ISO date.
pub fn today(date: &str) -> String {
    let weekday = iso_date(date).map(|date| date.format("%A").to_string());
    fill(
        TODAY,
        &[("weekday", &weekday.unwrap_or_default()), ("date", date)],
    )
}

/// The prompt with its `{{blanks}}` filled. Line ends do not depend on how git checked it out.
pub fn fill(prompt: &str, blanks: &[(&str, &str)]) -> String {
    let vars: Object = blanks
        .iter()
        .map(|(name, text)| (name.to_string(), (*text).into()))
        .collect();
    Scope::new(&vars, &|_| None, Unknown::Refuse)
        .fill_text(&prompt.trim_end().replace("\r\n", "\n"))
        .expect("our prompts have only the blanks that we fill")
}
