//! What we change in a request after an endpoint has refused a part of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::json::Object;
use crate::trace::{Warning, WarningCode};

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Workarounds {
    pub no_temperature: bool,
    pub other_limit_name: bool,
    pub small_limit: bool,
    /// Some clouds take a marker on a tool, and none on the request itself.
    pub no_cache_marker_on_the_body: bool,
    pub no_cache_markers: bool,
    /// The digest of each image in a request that was refused, with the complaint. Another may be taken.
    pub refused_images: BTreeMap<String, String>,
    /// Keys of the model's own replies that are not sent back.
    pub unwanted_keys: BTreeSet<String>,
    pub no_encrypted_reasoning: bool,
    pub no_stream_usage: bool,
    pub must_stream: bool,
    /// The vendors' own fields of a given history are left out.
    pub plain_history: bool,
    /// The user's settings, by their main names.
    pub changes: BTreeMap<&'static str, Change>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// `None` leaves the setting out.
    pub value: Option<Value>,
    pub complaint: String,
}

impl Workarounds {
    /// `given` with the changes, and a warning for each.
    pub fn settings(&self, given: &Object, id: &str) -> (Object, Vec<Warning>) {
        let mut settings = given.clone();
        let mut warnings = Vec::new();
        for (name, Change { value, complaint }) in &self.changes {
            let (code, what) = match value {
                Some(value) => {
                    settings.insert((*name).into(), value.clone());
                    (WarningCode::SettingAdapted, format!("was sent as {value}"))
                }
                None => {
                    settings.shift_remove(*name);
                    (WarningCode::SettingIgnored, "was left out".into())
                }
            };
            warnings.push(Warning::new(
                code,
                format!("`{name}` {what}, since {id} answered: {complaint}"),
            ));
        }
        (settings, warnings)
    }
}
