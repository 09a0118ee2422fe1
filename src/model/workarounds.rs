//! What we change in a request after an endpoint has refused one of our own defaults.

use serde_json::Value;

use crate::config::{ModelConfig, Sampling};

/// Defaults of ours that an endpoint has refused. A user's own setting is never among them.
#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Workarounds {
    pub no_temperature: bool,
    pub other_limit_name: bool,
    pub small_limit: bool,
    pub no_cache_markers: bool,
    pub no_images: bool,
}

impl Workarounds {
    /// The quirks that would answer this refusal of `body`, if it is about something that we chose.
    pub fn after_refusal(
        self,
        complaint: &str,
        body: &Value,
        config: &ModelConfig,
        has_images: bool,
    ) -> Option<Self> {
        let complaint = complaint.to_lowercase();
        let about = |words: &[&str]| words.iter().any(|word| complaint.contains(word));
        let own =
            |key: &str| config.passthrough.contains_key(key) || config.extra_body.contains_key(key);
        let given = config.sampling.given();
        let limit_given = given
            .keys()
            .any(|key| Sampling::main_name(key) == "max_tokens");
        let limit_named = about(&["max_tokens", "max_completion_tokens"]) && !own("max_tokens");
        let mut next = self;
        if about(&["temperature"])
            && body.get("temperature").is_some()
            && !given.contains_key("temperature")
            && !own("temperature")
        {
            next.no_temperature = true;
        } else if limit_named
            && limit_given
            && about(&[
                "unsupported",
                "not supported",
                "unknown",
                "unrecognized",
                "not permitted",
            ])
        {
            next.other_limit_name = true;
        } else if limit_named && !limit_given {
            next.small_limit = true;
        } else if about(&["cache_control"]) {
            next.no_cache_markers = true;
        } else if has_images
            && about(&["image", "vision", "multimodal"])
            && about(&["support", "missing data", "not a multimodal"])
        {
            next.no_images = true;
        }
        (next != self).then_some(next)
    }
}
