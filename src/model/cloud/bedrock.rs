//! Amazon Bedrock, through the routes that speak Anthropic's or OpenAI's API.
//!
//! It has two services. Mantle takes bare model names, and Runtime takes inference profiles such
//! as `us.anthropic.…`.

use crate::failure::Result;
use crate::model::dialect::Api;
use crate::model::route::{ModelId, Route, with_path};
use crate::model::token::{AwsKeys, AwsLogin, Command, TokenSource};

pub fn route(id: &ModelId) -> Result<Route> {
    let model = id.model;
    let is_frontier_gpt = model.starts_with("openai.") && !model.contains("gpt-oss");
    let is_grok = model.starts_with("xai.");
    let is_only_on_mantle = is_frontier_gpt || is_grok;
    let usual_region = if is_grok {
        "us-west-2"
    } else if is_frontier_gpt && id.kind != "mantle" {
        "us-east-2"
    } else {
        "us-east-1"
    };
    let region = id.region(
        &["AWS_BEDROCK_REGION", "AWS_REGION", "AWS_DEFAULT_REGION"],
        usual_region,
    )?;
    let runtime = format!("https://bedrock-runtime.{region}.amazonaws.com");
    let mantle = format!("https://bedrock-mantle.{region}.api.aws");
    let openai_on_mantle = if is_only_on_mantle || model.starts_with("google.gemma-4") {
        format!("{mantle}/openai/v1")
    } else {
        format!("{mantle}/v1")
    };
    let below = |api, base: &str| id.base_or(base).map(|base| Route::below(api, model, &base));

    let route = match id.kind {
        "messages" if model.starts_with("anthropic.") => {
            below(Api::Anthropic, &format!("{mantle}/anthropic"))?
        }
        "messages" => below(Api::Anthropic, &format!("{runtime}/anthropic"))?,
        "mantle" => below(Api::Chat, &openai_on_mantle)?,
        "responses" => below(Api::Responses, &openai_on_mantle)?,
        "runtime:chat" => below(Api::Chat, &format!("{runtime}/openai/v1"))?,
        "runtime:responses" => below(Api::Responses, &format!("{runtime}/openai/v1"))?,
        // The rest name no compatible API, so the model decides.
        _ if is_only_on_mantle => below(Api::Responses, &openai_on_mantle)?,
        _ if model.starts_with("anthropic.claude-mythos") => {
            below(Api::Anthropic, &format!("{mantle}/anthropic"))?
        }
        _ if model.contains("anthropic.") => invoke_model(id, &runtime)?,
        _ => below(Api::Chat, &format!("{runtime}/openai/v1"))?,
    };
    let login = login(id).map(|login| TokenSource::Bedrock {
        region: region.into(),
        login,
    });
    Ok(Route { login, ..route })
}

/// InvokeModel takes Anthropic's body for every Claude model. Its streams are in a binary format.
fn invoke_model(id: &ModelId, runtime: &str) -> Result<Route> {
    // An ARN has a slash.
    let model = id.model.replace('/', "%2F");
    let url = with_path(&id.base_or(runtime)?, |base| {
        format!("{base}/model/{model}/invoke")
    });
    let version = id
        .config
        .anthropic_version
        .as_deref()
        .unwrap_or("bedrock-2023-05-31");
    Ok(Route {
        stream_url: None,
        anthropic_version: Some(version.into()),
        ..Route::at(Api::Anthropic, id.model, url)
    })
}

/// Keys in the config or the environment. Profiles, SSO and roles are left to AWS's command.
fn login(id: &ModelId) -> Option<AwsLogin> {
    let config = id.config;
    let keys = |key_id: Option<&str>, secret: Option<&str>, token: Option<&str>| {
        Some(AwsLogin::Keys(AwsKeys {
            access_key_id: key_id?.into(),
            secret_access_key: secret?.into(),
            session_token: token.map(str::to_owned),
        }))
    };
    let in_config = keys(
        config.access_key_id.as_deref(),
        config.secret_access_key.as_deref(),
        config.session_token.as_deref(),
    );
    if in_config.is_some() {
        return in_config;
    }

    let profile = id.setting(config.profile.as_deref(), &["AWS_PROFILE"]);
    let variable = |name| id.env.get(name);
    let in_env = keys(
        variable("AWS_ACCESS_KEY_ID"),
        variable("AWS_SECRET_ACCESS_KEY"),
        variable("AWS_SESSION_TOKEN"),
    );
    if in_env.is_some() && profile.is_none() {
        return in_env;
    }
    let mut words = vec![
        "aws",
        "configure",
        "export-credentials",
        "--format",
        "process",
    ];
    if let Some(profile) = profile {
        words.extend(["--profile", profile]);
    }
    Command::new(words)
        .if_installed(id.env)
        .map(AwsLogin::Command)
}
