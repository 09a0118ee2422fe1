//! The mistakes that words can cause.

use std::fmt;

use super::run::Run;
use crate::expect::{Selection, WrongArgument};
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mistake<'a> {
    Argument(&'a WrongArgument),
    Choice(&'a Selection),
    Unwanted(&'a str),
}

pub fn mistakes_of(run: &Run) -> Vec<Mistake<'_>> {
    if !run.broke_a_rule || run.handicap.is_some() {
        return Vec::new();
    }
    let mut mistakes: Vec<_> = run.wrong_arguments.iter().map(Mistake::Argument).collect();
    // A tool that the rules need too was a step on the way, unless it had to come later.
    let is_on_the_way = |tool: &String| {
        let is_required = |glob: &String| text::glob_matches(glob, tool);
        run.required_tools.iter().any(is_required) && !run.has_broken("first")
    };
    mistakes.extend(
        run.selection
            .iter()
            .filter(|one| {
                one.expected != one.selected && !one.selected.as_ref().is_some_and(is_on_the_way)
            })
            .map(Mistake::Choice),
    );
    mistakes.extend(
        run.unwanted_tools
            .iter()
            .map(|tool| Mistake::Unwanted(tool)),
    );
    mistakes
}

/// Which words to look at.
impl fmt::Display for Mistake<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument(wrong) => write!(f, "look at `{}` of {}", wrong.argument, wrong.tool),
            Self::Unwanted(tool) => write!(f, "{tool} was chosen where it must not be"),
            Self::Choice(Selection { expected, selected }) => match (expected, selected) {
                (Some(expected), Some(selected)) => {
                    write!(f, "{selected} was chosen over {expected}")
                }
                (Some(expected), None) => write!(f, "{expected} was not chosen"),
                (None, selected) => write!(
                    f,
                    "{} was chosen where nothing fits",
                    selected.as_deref().unwrap_or_default()
                ),
            },
        }
    }
}
