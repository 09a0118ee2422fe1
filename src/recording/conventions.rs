//! The prompts and defaults that a recording was made with. It replays under those, so a new release
//! can have better ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Each convention's version.
pub type MadeWith = BTreeMap<Convention, usize>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Convention {
    SystemPrompt,
    UserPrompt,
    /// Since 2, a judge is told the test's date.
    JudgePrompt,
    /// Since 2, the simulated user may misspell its marker.
    StopMarker,
    /// Since 2, no model is offered a tool that is only for an app.
    Catalog,
    /// Since 2, a client's `args` and `env` are compared.
    ClientSettings,
    /// Since 2, a call that the test forbids is not sent.
    Blocking,
    /// Since 2, a test's stubs and steps add to its provider's.
    AddedLists,
    /// Since 2, the strings of `must_not_leak` and the credentials in results are hidden.
    PrivateValues,
    /// Since 2, the settings that come from variables are compared.
    VariableSettings,
}

/// What a new recording is made with.
pub fn latest() -> MadeWith {
    use Convention::*;
    [
        (SystemPrompt, 1),
        (UserPrompt, 1),
        (JudgePrompt, 2),
        (StopMarker, 2),
        (Catalog, 2),
        (ClientSettings, 2),
        (Blocking, 2),
        (AddedLists, 2),
        (PrivateValues, 2),
        (VariableSettings, 2),
    ]
    .into()
}
