//! The Node addon. JSON text crosses in both directions; npm/addon.js has the types.

use std::sync::Arc;

use napi::Env;
use napi::bindgen_prelude::{PromiseRaw, create_custom_tokio_runtime};
use napi_derive::napi;
use promptfoo_mcp_eval::expect::judge::Judge;
use promptfoo_mcp_eval::failure::{Failure, Result};
use promptfoo_mcp_eval::provider::{Provider, Test};
use promptfoo_mcp_eval::{cli, config, expect, json, process};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

#[napi_derive::module_init]
fn init() {
    create_custom_tokio_runtime(promptfoo_mcp_eval::runtime());
}

fn read<T: DeserializeOwned>(what: &str, text: &str) -> Result<T> {
    config::decode(
        what,
        json::parse(text)
            .map_err(|why| Failure::config(format!("the {what} cannot be read: {why}")))?,
    )
}

/// napi's own `AbortSignal` would overwrite the signal's `onabort`.
#[napi]
#[derive(Default)]
pub struct Abort(CancellationToken);

#[napi]
impl Abort {
    #[napi(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    #[napi]
    pub fn abort(&self) {
        self.0.cancel();
    }
}

#[napi]
pub struct Engine(Result<Arc<Provider>>);

#[napi]
impl Engine {
    #[napi(constructor)]
    pub fn new(config: String) -> Self {
        Self(read("config", &config).map(|config| Provider::new(config).into()))
    }

    /// With `inherits`, the test's `env` is laid over this process's.
    #[napi(catch_unwind)]
    pub fn call<'env>(
        &self,
        env: &'env Env,
        test: String,
        inherits: bool,
        abort: &Abort,
    ) -> napi::Result<PromiseRaw<'env, String>> {
        let (provider, abort) = (self.0.clone(), abort.0.clone());
        // Read here, on the only thread that changes it.
        let inherited = if inherits {
            config::Env::of_process()
        } else {
            config::Env::default()
        };
        env.spawn_future(Box::pin(async move {
            let response =
                match provider.and_then(|provider| Ok((provider, read::<Test>("test", &test)?))) {
                    Ok((provider, test)) => {
                        provider
                            .call(
                                Test {
                                    env: inherited.under(test.env),
                                    ..test
                                },
                                abort,
                            )
                            .await
                    }
                    Err(failure) => Provider::refuse(failure),
                };
            Ok(json::to_text(response))
        }))
    }

    /// `expect` on one of this provider's results: it knows the secrets that are hidden there.
    #[napi(catch_unwind)]
    pub fn expect(&self, assertion: String) -> String {
        let graded = read("assertion", &assertion).map(|assertion: expect::Assertion| {
            let secrets =
                (self.0.as_ref()).map(|provider| provider.secrets_of(&assertion.metadata));
            expect::expect(&assertion, &secrets.unwrap_or_default())
        });
        graded
            .unwrap_or_else(|failure| expect::unusable(&failure))
            .to_string()
    }

    #[napi]
    pub async fn close(&self) {
        if let Ok(provider) = &self.0 {
            provider.close().await;
        }
    }
}

#[napi(catch_unwind)]
pub fn judge_prompts(request: String) -> napi::Result<String> {
    let (judge, assertion): (Judge, _) = read("assertion", &request).map_err(thrown)?;
    Ok(judge.ask(&assertion).to_string())
}

#[napi(catch_unwind)]
pub fn judge_verdict(request: String) -> napi::Result<String> {
    let (judge, assertion, responses): (Judge, _, Vec<Value>) =
        read("assertion", &request).map_err(thrown)?;
    Ok(judge.decide(&assertion, &responses).to_string())
}

#[napi]
pub async fn command(arguments: Vec<String>) -> u8 {
    cli::run(arguments).await
}

#[napi]
pub fn has_variable(name: String) -> bool {
    std::env::var_os(name).is_some()
}

#[napi]
pub fn reap() {
    Provider::wait_for_tests();
    process::reaper::reap_all();
}

fn thrown(failure: Failure) -> napi::Error {
    napi::Error::from_reason(failure.to_string())
}
