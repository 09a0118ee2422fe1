//! The ends of a turn that are the model's fault: it went on too long.

use crate::config::Config;
use crate::failure::{Failure, Fault, Result, StopReason};
use crate::text;

/// Before the calls of this step are run. The model would never read those of its last step.
pub fn check(config: &Config, step: u32, calls_made: usize) -> Result<()> {
    if step >= config.max_steps() {
        return Err(out_of_steps(config));
    }
    match config.max_tool_calls.filter(|max| calls_made > *max) {
        Some(max) => Err(endless(text::count(max, "call"), "`max_tool_calls`")),
        None => Ok(()),
    }
}

pub fn out_of_steps(config: &Config) -> Failure {
    endless(
        text::count(config.max_steps() as usize, "step"),
        "`maxSteps`",
    )
}

pub fn cut_off() -> Failure {
    let hint = "Raise `max_tokens` (on Ollama, perhaps `num_ctx` too), \
                unless the transcript shows the model rambling.";
    Failure::new(
        Fault::Model,
        "the model's reply was cut off by its token limit",
    )
    .stopping(StopReason::MaxTokens)
    .hint(hint)
}

pub fn endless(limit: String, setting: &str) -> Failure {
    Failure::new(
        Fault::Model,
        format!("the model had not answered after {limit} in one turn"),
    )
    .stopping(StopReason::MaxSteps)
    .hint(format!(
        "Look in the transcript for a loop, or raise {setting}."
    ))
}
