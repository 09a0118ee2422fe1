//! What every codec needs to build a request.

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::tool_choice::ToolChoice;
use crate::config::{ModelConfig, Sampling};
use crate::failure::Result;
use crate::json;
use crate::model::dialect::Dialect;
use crate::model::message::Message;
use crate::model::wire::{WireCatalog, WireTool};
use crate::model::workarounds::Workarounds;
use crate::trace::{Warning, WarningCode};

#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub catalog: &'a WireCatalog,
}

/// Where in a conversation a request comes.
#[derive(Debug, Default, Clone, Copy)]
pub struct RequestContext {
    /// After results: a forced tool choice no longer holds, or the turn could never end.
    pub mid_turn: bool,
    /// The catalog is not the one that earlier turns were written against.
    pub catalog_changed: bool,
}

/// All that a request is made from.
pub struct Request<'a> {
    /// The API's name for the model.
    pub model: &'a str,
    pub dialect: Dialect,
    /// The key and the user's own headers.
    pub headers: &'a HeaderMap,
    pub config: &'a ModelConfig,
    pub prompt: Prompt<'a>,
    pub context: RequestContext,
    pub workarounds: Workarounds,
}

pub struct Encoded {
    pub body: Value,
    pub headers: HeaderMap,
    pub warnings: Vec<Warning>,
}

impl Request<'_> {
    /// A request with the model's name and the user's headers.
    pub fn start(&self) -> Encoded {
        Encoded {
            body: json!({"model": self.model}),
            headers: self.headers.clone(),
            warnings: Vec::new(),
        }
    }

    /// `None` when there are none, since the APIs refuse an empty list.
    pub fn tools(&self, encode: fn(&WireTool) -> Value) -> Option<Vec<Value>> {
        let tools = &self.prompt.catalog.tools;
        (!tools.is_empty()).then(|| tools.iter().map(encode).collect())
    }

    /// The user's `tool_choice`, where it applies to this request.
    pub fn tool_choice(&self) -> Result<Option<ToolChoice>> {
        let catalog = self.prompt.catalog;
        let Some(given) = self
            .config
            .tool_choice
            .as_ref()
            .filter(|_| !catalog.tools.is_empty())
        else {
            return Ok(None);
        };
        let choice = ToolChoice::read(given, catalog)?;
        Ok((!(self.context.mid_turn && choice.is_forced())).then_some(choice))
    }

    /// OpenAI's reasoning models refuse `max_tokens` and any temperature.
    pub fn is_for_reasoning_model(&self) -> bool {
        let name = self.model.rsplit('/').next().unwrap_or_default().as_bytes();
        matches!(
            name,
            [b'o', b'1'..=b'9', ..] | [b'g', b'p', b't', b'-', b'5'..=b'9', ..]
        )
    }

    pub fn takes_default_temperature(&self) -> bool {
        !self.workarounds.no_temperature
            && self.config.omit_defaults != Some(true)
            && !self.is_for_reasoning_model()
    }

    /// Adds the sampling settings. `place` is given a setting's [main name](Sampling::main_name),
    /// and returns its dotted path in the body, or `None` when the API has no such setting.
    pub fn add_settings(&self, encoded: &mut Encoded, place: impl Fn(&str) -> Option<String>) {
        for (key, mut value) in self.config.sampling.given() {
            if key == "parallel_tool_calls" && self.prompt.catalog.tools.is_empty() {
                continue;
            }
            let Some(path) = place(Sampling::main_name(&key)) else {
                let id = self.config.model.as_deref().unwrap_or_default();
                encoded.ignore(format!(
                    "`{key}` has no place in the API of {id}, so it was not sent"
                ));
                continue;
            };
            if key == "stop" && value.is_string() {
                value = json!([value]);
            }
            for step in path.rsplit('.') {
                value = json!({step: value});
            }
            json::merge(&mut encoded.body, value);
        }
    }
}

impl Encoded {
    /// Warns of a setting that is not sent.
    pub fn ignore(&mut self, message: impl Into<String>) {
        self.warnings
            .push(Warning::new(WarningCode::SettingIgnored, message));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Tool;
    use crate::config::keys_of;
    use crate::model::codec;
    use crate::model::dialect::Api;

    const APIS: [Api; 4] = [Api::Chat, Api::Responses, Api::Anthropic, Api::Ollama];

    fn encode(api: Api, config: &ModelConfig) -> Encoded {
        let dialect = Dialect::of(api);
        let catalog = WireCatalog::new(
            &[Tool {
                server: None,
                listed: json!({"name": "a"}),
            }],
            dialect,
        )
        .unwrap();
        let request = Request {
            model: "m",
            dialect,
            headers: &HeaderMap::new(),
            config,
            prompt: Prompt {
                system: "",
                messages: &[Message::user("Hi")],
                catalog: &catalog,
            },
            context: RequestContext::default(),
            workarounds: Workarounds::default(),
        };
        (codec::of(api).encode)(&request).unwrap()
    }

    #[test]
    fn every_setting_has_a_place_in_some_api() {
        let samples = [json!(1), json!("x"), json!(true), json!({}), json!([])];
        for key in keys_of::<Sampling>() {
            let sampling = samples
                .iter()
                .find_map(|sample| serde_json::from_value(json!({&key: sample})).ok());
            let config = ModelConfig {
                sampling: sampling.unwrap(),
                ..ModelConfig::default()
            };
            assert!(
                APIS.iter()
                    .any(|api| encode(*api, &config).warnings.is_empty()),
                "{key}"
            );
        }
    }

    #[test]
    fn every_api_sends_the_tools_unless_passthrough_has_its_own() {
        let passthrough = [("tools".to_owned(), json!(["own"]))].into_iter().collect();
        let config = ModelConfig {
            passthrough,
            ..ModelConfig::default()
        };
        for api in APIS {
            assert!(encode(api, &ModelConfig::default()).body["tools"][0].is_object());
            assert_eq!(encode(api, &config).body["tools"], json!(["own"]));
        }
    }
}
