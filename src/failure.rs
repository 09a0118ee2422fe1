//! Why a run broke, whose fault that is, and what to do next.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Config,
    Server,
    Api,
    Model,
    User,
    Recording,
    Run,
    Client,
}

impl Fault {
    pub fn name(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Server => "server",
            Self::Api => "api",
            Self::Model => "model",
            Self::User => "user",
            Self::Recording => "recording",
            Self::Run => "run",
            Self::Client => "client",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    #[default]
    Answered,
    Selected,
    UserDone,
    MaxTurns,
    Refused,
    StepsOnly,
    MaxSteps,
    MaxTokens,
    Budget,
    Aborted,
    Failed,
}

/// A broken run. A model's mistake is never one of these: it is a value in the trace.
#[derive(Debug, Clone)]
pub struct Failure {
    pub fault: Fault,
    pub stop: StopReason,
    pub message: String,
    pub hint: Option<String>,
}

impl Failure {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self {
            fault,
            stop: StopReason::Failed,
            message: message.into(),
            hint: None,
        }
    }

    pub fn config(message: impl Into<String>) -> Self {
        Self::new(Fault::Config, message)
    }

    pub fn server(message: impl Into<String>) -> Self {
        Self::new(Fault::Server, message)
    }

    pub fn api(message: impl Into<String>) -> Self {
        Self::new(Fault::Api, message)
    }

    pub fn bug(what: &str) -> Self {
        Self::new(
            Fault::Run,
            format!("promptfoo-mcp-eval itself failed: {what}"),
        )
        .hint("This is a bug of ours, not of the model or the server. Please report it.")
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    pub fn stopping(self, stop: StopReason) -> Self {
        Self { stop, ..self }
    }

    /// Says where the failure happened, ahead of its message.
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self {
            message: format!("{place}: {}", self.message),
            ..self
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if let Some(hint) = &self.hint {
            write!(f, "\n{hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Failure {}

/// An error and its causes on one line.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut line = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string)
    {
        if !line.contains(&cause) {
            line = if line.is_empty() {
                cause
            } else {
                format!("{line}: {cause}")
            };
        }
    }
    line
}
