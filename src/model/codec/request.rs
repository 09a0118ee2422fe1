//! What every codec needs to build a request.

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::tool_choice::ToolChoice;
use crate::config::ModelConfig;
use crate::failure::{Failure, Result};
use crate::json::{self, Object};
use crate::model::endpoint::Endpoint;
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
    pub endpoint: &'a Endpoint,
    pub config: &'a ModelConfig,
    /// The endpoint's, under the workarounds.
    pub settings: &'a Object,
    pub prompt: Prompt<'a>,
    pub context: RequestContext,
    pub workarounds: &'a Workarounds,
}

pub struct Encoded {
    pub body: Value,
    pub headers: HeaderMap,
    pub warnings: Vec<Warning>,
}

impl Request<'_> {
    /// A request with the model's name and the user's headers.
    pub fn start(&self) -> Result<Encoded> {
        Ok(Encoded {
            body: json!({"model": self.endpoint.model}),
            headers: self
                .endpoint
                .headers
                .as_ref()
                .map_err(Failure::clone)?
                .clone(),
            warnings: Vec::new(),
        })
    }

    pub fn setting(&self, name: &str) -> &Value {
        self.settings.get(name).unwrap_or(&Value::Null)
    }

    pub fn wants_stream(&self) -> bool {
        self.config.stream == Some(true) || self.workarounds.must_stream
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
            .settings
            .get("tool_choice")
            .filter(|_| !catalog.tools.is_empty())
        else {
            return Ok(None);
        };
        let choice = ToolChoice::read(given, catalog)?;
        Ok(if self.context.mid_turn {
            choice.mid_turn()
        } else {
            Some(choice)
        })
    }

    pub fn takes_default_temperature(&self) -> bool {
        let is_ruled_out = [
            self.config.omit_defaults,
            self.config.is_claude_opus47_or_later,
        ]
        .contains(&Some(true));
        !self.workarounds.no_temperature && !is_ruled_out && !self.endpoint.is_reasoning_model
    }

    /// Adds the sampling settings. `place` is given a setting's main name,
    /// and returns its dotted path in the body, or `None` when the API has no such setting.
    pub fn add_settings(&self, encoded: &mut Encoded, place: impl Fn(&str) -> Option<String>) {
        for (key, mut value) in self.settings.clone() {
            if key == "tool_choice"
                || (key == "parallel_tool_calls" && self.prompt.catalog.tools.is_empty())
            {
                continue;
            }
            let Some(path) = place(&key) else {
                let id = &self.endpoint.id;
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
    use crate::config::{Sampling, keys_of};
    use crate::model::codec;
    use crate::model::dialect::{Api, Dialect};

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
        let endpoint = Endpoint::sample(dialect, config);
        let request = Request {
            endpoint: &endpoint,
            settings: &endpoint.settings,
            config,
            prompt: Prompt {
                system: "",
                messages: &[Message::user("Hi")],
                catalog: &catalog,
            },
            context: RequestContext::default(),
            workarounds: &Workarounds::default(),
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
