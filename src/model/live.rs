//! Asks the live API, and again with a workaround for each part of the request that it refuses.

use std::borrow::Cow;

use serde_json::Value;

use super::api_error::ApiError;
use super::codec::{self, Prompt, RequestContext};
use super::explain::explain;
use super::message::{Extras, Message};
use super::refusal::Refused;
use super::send::{Dump, Post};
use super::token::Login;
use super::workarounds::Workarounds;
use super::{Model, Surroundings};
use crate::content::{Part, text_of};
use crate::failure::Result;
use crate::json;
use crate::trace::{Warning, WarningCode};

impl Model {
    pub(super) async fn send(
        &self,
        prompt: Prompt<'_>,
        context: RequestContext,
        warnings: &mut Vec<Warning>,
    ) -> Result<Value> {
        self.ready()?;
        let endpoint = &self.endpoint;
        // A refusal may be of one value, or of two settings together.
        let key = json::to_text((&endpoint.url, &endpoint.model, &endpoint.settings));
        let learned = &self.around.shared.workarounds;
        let known = learned.lock().get(&key).cloned().unwrap_or_default();
        let mut workarounds = known.clone();
        loop {
            let (settings, of_changes) = workarounds.settings(&endpoint.settings, &endpoint.id);
            *warnings = of_changes;
            let messages = self.as_taken(prompt.messages, &workarounds, warnings);
            let request = codec::Request {
                endpoint,
                config: &self.config,
                settings: &settings,
                prompt: Prompt {
                    messages: &messages,
                    ..prompt
                },
                context,
                workarounds: &workarounds,
            };
            let encoded = (codec::of(endpoint.api).encode)(&request)?;
            warnings.extend(encoded.warnings.clone());

            let (error, attempts) = match self.post(&encoded).send().await {
                Ok(mut reply) => {
                    if encoded.body["n"].as_u64().unwrap_or(1) == 1 {
                        codec::join_choices(&mut reply);
                    }
                    // Another test's history may be sound, and need its fields.
                    workarounds.plain_history = false;
                    if workarounds != known {
                        learned.lock().insert(key, workarounds);
                    }
                    return Ok(reply);
                }
                Err(last) => last,
            };
            let next = match &error {
                ApiError::Status(complaint) if matches!(complaint.status.as_u16(), 400..=407 | 410..=428 | 500 | 501) =>
                {
                    let refused = Refused {
                        complaint: &complaint.message,
                        body: &encoded.body,
                        settings: &settings,
                        config: &self.config,
                        prompt,
                    };
                    let is_about_a_part = matches!(complaint.status.as_u16(), 400 | 422 | 500)
                        && !complaint.is_too_long();
                    (workarounds.after(&refused).filter(|_| is_about_a_part))
                        .or_else(|| workarounds.without_images(prompt, &complaint.message))
                }
                _ => None,
            };
            workarounds =
                next.ok_or_else(|| explain(error, endpoint, prompt, attempts, self.timeout))?;
        }
    }

    fn post<'a>(&'a self, request: &'a codec::Encoded) -> Post<'a> {
        let Surroundings {
            dump,
            test,
            folder,
            env,
            secrets,
            shared,
            ..
        } = &self.around;
        let client = &self.client;
        let login = |source| Login {
            source,
            cache: &shared.tokens,
            client,
            folder,
            env,
            secrets,
        };
        Post {
            client,
            endpoint: &self.endpoint,
            request,
            login: self.endpoint.login.as_ref().map(login),
            dump: dump.as_deref().map(|folder| Dump {
                folder,
                secrets,
                speaker: json::name_of(self.speaker),
                test,
            }),
            max_retries: self.config.max_retries.unwrap_or(6),
            timeout: self.timeout,
        }
    }

    /// The messages without what this endpoint has refused.
    fn as_taken<'a>(
        &self,
        messages: &'a [Message],
        workarounds: &Workarounds,
        warnings: &mut Vec<Warning>,
    ) -> Cow<'a, [Message]> {
        let id = &self.endpoint.id;
        let mut messages = Cow::Borrowed(messages);
        let refused = (messages.iter().flat_map(Message::result_images))
            .find_map(|image| workarounds.refused_images.get(&json::digest(image)));
        if let Some(complaint) = refused {
            let message = format!(
                "{id} read a placeholder for each image in a result, since it answered: {complaint}"
            );
            warnings.push(Warning::new(WarningCode::ImageDropped, message));
            messages = without_images(&messages).into();
        }
        for key in &workarounds.unwanted_keys {
            let message =
                format!("{id} refused the `{key}` of its own reply, so that was not sent back");
            warnings.push(Warning::new(WarningCode::SettingIgnored, message));
            for message in messages.to_mut() {
                message.visit_reply(&mut |part| drop(part.shift_remove(key)));
            }
        }
        if workarounds.no_cache_markers {
            let message = format!("{id} refused `cache_control`, so the catalog is not cached");
            warnings.push(Warning::new(WarningCode::SettingIgnored, message));
        }
        if workarounds.plain_history {
            let message = format!(
                "{id} refused the reasoning or another field of the prompt's history, so only its text and calls were sent"
            );
            warnings.push(Warning::new(WarningCode::SettingIgnored, message));
            for message in messages.to_mut() {
                if let Message::Assistant(turn) = message {
                    *turn.extras = Extras::default();
                }
            }
        }
        messages
    }
}

fn without_images(messages: &[Message]) -> Vec<Message> {
    let mut messages = messages.to_vec();
    for message in &mut messages {
        if let Message::Results(results) = message {
            for result in results {
                result.parts = vec![Part::Text(text_of(&result.parts))];
            }
        }
    }
    messages
}
