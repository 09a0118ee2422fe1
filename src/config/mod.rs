//! The provider's config: plain data, read from what promptfoo hands over.

mod client;
pub(crate) mod client_file;
mod client_filter;
mod decode;
mod env;
mod layers;
mod mcp;
mod merge;
mod model;
mod past;
pub(crate) mod roles;
pub(crate) mod sampling;
mod scenario;
pub(crate) mod skills;
mod solution;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use client::Client;
pub use decode::{Text, decode, keys_of};
pub use env::Env;
pub use layers::{ignored_options, is_of_the_model, own_options, resolve};
pub use mcp::{Auth, AuthKind, Grant, Mcp, Placement, Server};
pub use merge::{merged, shared_lists, with_options};
pub use model::ModelConfig;
pub use past::Past;
pub use roles::Role;
pub use sampling::Sampling;
pub use scenario::{Action, AllowedCall, Phase, Step, Steps, Stub, Today};
pub use skills::Skill;
pub use solution::{SolutionStep, Turn};

use crate::json;
use crate::trace::{ResultView, ToolOrder};

/// The `model` of a provider that plays each test's solution.
pub const SOLUTION: &str = "solution";

/// A provider's `config`. The model's keys sit beside these.
#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Config {
    #[serde(skip)]
    pub model: ModelConfig,
    /// A real client that plays the assistant in place of our own loop, or any ACP agent by its
    /// `command`.
    pub client: Option<Client>,
    /// A client reaches the servers through our proxy, and so gets all that they list.
    #[serde(skip)]
    pub is_proxied: bool,
    /// The MCP servers under test.
    #[schemars(extend("x-roles" = ["late", "listing"]))]
    pub mcp: Option<Mcp>,
    /// A fixed catalog in the form of MCP, OpenAI, Anthropic, Gemini or Bedrock. Beside `mcp`, it stands
    /// for the user's other servers.
    #[schemars(extend("x-roles" = ["data", "listing"]))]
    pub tools: Option<Value>,
    /// `false` asks the model once and runs nothing. The default is `true` with `mcp`.
    #[schemars(extend("x-roles" = ["scene"]))]
    pub execute: Option<bool>,
    /// The system prompt. A system message in the prompt wins. With tools, the default is a short one of
    /// ours.
    #[schemars(extend("x-roles" = ["late", "prose", "scene"]))]
    pub system: Option<String>,
    /// The Responses API's system prompt. It comes before the prompt's own system message.
    #[schemars(extend("x-roles" = ["late", "prose"]))]
    pub instructions: Option<String>,
    /// Gemini's system prompt, as text or as `{parts}`. It comes before the prompt's own system message.
    #[schemars(extend("x-roles" = ["late", "prose"]))]
    pub system_instruction: Option<Value>,
    /// Azure's system prompt. It replaces the prompt's own system message.
    #[schemars(extend("x-roles" = ["late", "prose"]))]
    pub system_prompt: Option<String>,
    /// The placeholders of those four that name no var.
    #[serde(skip)]
    pub unset_vars: Vec<String>,
    /// The role of a plain-text prompt. The default is `user`.
    pub prompt_role: PromptRole,
    /// The most model requests in one user turn. The default is 30.
    pub max_steps: Option<NonZeroU32>,
    /// The most calls in one user turn.
    #[serde(rename = "max_tool_calls")]
    pub max_tool_calls: Option<usize>,
    #[serde(skip)]
    pub user: Option<User>,
    /// The test's output: the last reply, the whole conversation, or an OpenAI `tool_calls` array.
    pub output: Option<Output>,
    /// Whether each test has its own server process or HTTP session. The default is `test`.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub isolation: Isolation,
    /// A folder copied afresh for each test. `{{sandbox}}` is the copy's path.
    #[schemars(extend("x-roles" = ["scene", "listing"]))]
    pub sandbox: Option<PathBuf>,
    /// Calls and commands run before the conversation, unseen by the model.
    #[schemars(extend("x-roles" = ["late", "scene"]))]
    pub setup: Vec<Step>,
    /// Steps run after the conversation, for the `verify` rule.
    #[schemars(extend("x-roles" = ["late"]))]
    pub verify: Vec<Step>,
    /// Steps run last, however the test ended.
    #[schemars(extend("x-roles" = ["late", "scene"]))]
    pub teardown: Vec<Step>,
    /// One right way through the test. No model sees it, and `model: solution` plays it.
    #[schemars(with = "Option<Vec<SolutionStep>>", extend("x-roles" = ["data", "plumbing"]))]
    pub solution: Option<Value>,
    /// Tests with the same name here run one at a time.
    #[schemars(extend("x-roles" = ["scene"]))]
    pub lock: Option<Text>,
    /// A date such as '2027-01-04', or `true` for the real one. The model and the simulated user are
    /// told it, and it is the var `today`.
    pub today: Today,
    /// Answers given in the server's place, or added to its own.
    #[schemars(extend("x-roles" = ["late", "data", "scene"]))]
    pub stubs: Vec<Stub>,
    /// `true` blocks every tool that lacks `readOnlyHint`. `{allow}` lets some calls through.
    #[schemars(extend("x-roles" = ["late", "scene"]))]
    pub read_only: bool,
    #[serde(skip)]
    pub allowed: Vec<AllowedCall>,
    /// Names, descriptions and instructions that the model reads in place of the server's.
    #[schemars(extend("x-roles" = ["data", "plumbing"]))]
    pub overlay: Option<Overlay>,
    /// The order in which the model reads the tools. The default is `listed`.
    pub tool_order: ToolOrder,
    #[serde(skip)]
    pub shuffle_seed: String,
    /// `true` lists only the tools' names, and the model has to search for a tool before it calls it.
    #[schemars(extend("x-roles" = ["scene"]))]
    pub tool_search: bool,
    /// Agent Skills that the model may read: each a folder with a SKILL.md, or a folder of those.
    #[serde(rename = "skills")]
    #[schemars(extend("x-roles" = ["scene"]))]
    pub skill_folders: Vec<PathBuf>,
    #[serde(skip)]
    pub skills: Vec<Skill>,
    /// What the model reads of a result that has both text and `structuredContent`. The default is
    /// `text`.
    #[schemars(extend("x-roles" = ["scene"]))]
    pub result_view: ResultView,
    /// `true` lets the model list and read the servers' resources.
    #[schemars(extend("x-roles" = ["scene"]))]
    pub resources: bool,
    /// `true` lets the model list and get the servers' prompts.
    #[schemars(extend("x-roles" = ["scene"]))]
    pub prompts: bool,
    /// Records model replies, and plays them back.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub recording: Option<Recording>,
    /// `{cost, tokens}`: the US dollars and the tokens that this provider may spend in the whole run.
    #[schemars(extend("x-roles" = ["plumbing"]))]
    pub budget: Option<Budget>,
    /// A folder that gets each request and reply as it was sent. `MCP_EVAL_DUMP` overrides it.
    pub dump: Option<PathBuf>,
    /// The folder that paths are relative to. promptfoo sets it.
    #[schemars(extend("x-roles" = ["plumbing", "listing"]))]
    pub base_path: PathBuf,
}

impl Config {
    /// With `model: none`, only the steps run.
    pub fn is_steps_only(&self) -> bool {
        self.model.model.as_deref() == Some("none")
    }

    pub fn plays_solution(&self) -> bool {
        self.model.model.as_deref() == Some(SOLUTION)
    }

    /// A client has its own ways with a catalog and with results, and a solution reads neither.
    pub fn has_our_loop(&self) -> bool {
        !self.is_proxied && !self.plays_solution()
    }

    pub fn steps(&self) -> Steps {
        Steps {
            setup: self.setup.clone(),
            verify: self.verify.clone(),
            teardown: self.teardown.clone(),
            of_the_test: [0; 2],
        }
    }

    pub fn executes(&self) -> bool {
        self.execute.unwrap_or(self.mcp.is_some())
    }

    /// `execute: false` asks the model once, so there are no later turns.
    pub fn asks_once(&self) -> bool {
        self.execute == Some(false)
    }

    pub fn has_simulated_user(&self) -> bool {
        !self.asks_once() && self.user.iter().any(|user| user.instructions.is_some())
    }

    /// What the test's output is. `None` is the calls if there are any, and else the reply.
    pub fn output_with(&self, has_simulated_user: bool) -> Option<Output> {
        let has_script = self
            .user
            .as_ref()
            .is_some_and(|user| !user.turns.is_empty())
            && !self.asks_once();
        match self.output {
            Some(output) => Some(output),
            None if has_simulated_user || has_script => Some(Output::Transcript),
            None => self.executes().then_some(Output::Text),
        }
    }

    /// The suite's system prompt, given the system message of the test's prompt.
    pub fn system_with(&self, in_prompt: Option<&str>) -> Option<String> {
        let mut parts = Vec::from_iter(self.instructions.as_deref());
        if let Some(instruction) = &self.system_instruction {
            parts.extend(instruction.as_str());
            let blocks = json::items(&instruction["parts"]);
            parts.extend(blocks.iter().filter_map(|block| block["text"].as_str()));
        }
        parts.extend(
            self.system_prompt
                .as_deref()
                .or(in_prompt)
                .or(self.system.as_deref()),
        );
        let is_given = !parts.is_empty();
        parts.retain(|part| !part.is_empty());
        is_given.then(|| parts.join("\n\n"))
    }

    pub fn max_steps(&self) -> u32 {
        self.max_steps.map_or(30, NonZeroU32::get)
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PromptRole {
    #[default]
    User,
    System,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    Text,
    Transcript,
    Calls,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    #[default]
    Test,
    Shared,
}

/// The user's later turns. The simulator's model keys sit beside these.
#[derive(Debug, Default, Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct User {
    #[serde(skip)]
    pub model: ModelConfig,
    /// Scripted messages, sent before the simulator speaks.
    pub turns: Vec<Text>,
    /// The simulator's brief. The default is the test's `instructions` var.
    pub instructions: Option<String>,
    /// The conversation so far, as `[{role, content}]` or `file://`. A var of this name wins.
    pub initial_messages: Option<Value>,
    /// The simulator stops at this many user turns in all. The default is 10.
    pub max_turns: Option<NonZeroU32>,
    /// Accepted for suites written for `promptfoo:simulated-user`. The model always gets the whole
    /// history.
    pub stateful: Option<bool>,
}

impl User {
    pub fn max_turns(&self) -> u32 {
        self.max_turns.map_or(10, NonZeroU32::get)
    }
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Overlay {
    /// The version of this format: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("const" = 1))]
    pub version: Option<u32>,
    /// Replaces the servers' instructions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// By the server's name for the tool.
    pub tools: BTreeMap<String, ToolOverlay>,
}

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ToolOverlay {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Descriptions by parameter; `filter.year` is a nested one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    /// The folder of recordings.
    pub dir: PathBuf,
    /// `MCP_EVAL_RECORDING` overrides it. The default is `auto`.
    #[serde(default)]
    pub mode: RecordingMode,
    /// Regular expressions for values that differ on every run. With a group, the value is the
    /// group.
    #[serde(default)]
    pub volatile: Vec<String>,
    #[schemars(skip)]
    pub past: Option<Past>,
}

impl Config {
    pub fn past(&self) -> Option<&Past> {
        self.recording.as_ref()?.past.as_ref()
    }
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RecordingMode {
    #[default]
    Auto,
    Record,
    Replay,
    Offline,
    Off,
}

#[derive(Debug, Default, Clone, Copy, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Budget {
    /// US dollars.
    pub cost: Option<f64>,
    pub tokens: Option<u64>,
}
