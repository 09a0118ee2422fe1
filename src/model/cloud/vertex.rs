//! Google's Vertex AI: Claude through Anthropic's API, and other models through Chat Completions.

use crate::failure::{Failure, Result};
use crate::model::dialect::Api;
use crate::model::route::{ModelId, Route, with_path};
use crate::model::token::{Command, TokenSource};

pub fn route(id: &ModelId) -> Result<Route> {
    let config = id.config;
    let model = id.model;
    let is_llama = model.contains("llama");
    let usual_region = if model.contains("llama-4") {
        "us-east5"
    } else {
        "global"
    };
    let region = id.region(&["VERTEX_REGION", "GOOGLE_CLOUD_LOCATION"], usual_region)?;
    let base = id.base_or(&match region {
        "global" => "https://aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com"),
        _ => format!("https://{region}-aiplatform.googleapis.com"),
    })?;
    let project = id.setting(
        config.project_id.as_deref(),
        &[
            "VERTEX_PROJECT_ID",
            "GOOGLE_PROJECT_ID",
            "GOOGLE_CLOUD_PROJECT",
        ],
    );
    let version = id
        .setting(config.api_version.as_deref(), &["VERTEX_API_VERSION"])
        .unwrap_or("v1");
    let url = |rest: &str| {
        let project = project.unwrap_or_default();
        with_path(&base, |base| {
            let root = base.trim_end_matches("/v1");
            format!("{root}/{version}/projects/{project}/locations/{region}/{rest}")
        })
    };

    let route = if model.contains("claude") {
        let predict = |method: &str| url(&format!("publishers/anthropic/models/{model}:{method}"));
        let version = config
            .anthropic_version
            .as_deref()
            .unwrap_or("vertex-2023-10-16");
        Route {
            stream_url: Some(predict("streamRawPredict")),
            anthropic_version: Some(version.into()),
            ..Route::at(Api::Anthropic, model, predict("rawPredict"))
        }
    } else {
        let publisher = id
            .setting(config.publisher.as_deref(), &["VERTEX_PUBLISHER"])
            .unwrap_or(if is_llama { "meta" } else { "google" });
        let name = if model.contains('/') {
            model.to_owned()
        } else {
            format!("{publisher}/{model}")
        };
        Route::at(Api::Chat, &name, url("endpoints/openapi/chat/completions"))
    };
    let missing = project.is_none().then(|| {
        Failure::config("Vertex needs a project").hint("Set `projectId`, or GOOGLE_CLOUD_PROJECT.")
    });
    Ok(Route {
        login: login(id)?,
        missing,
        ..route
    })
}

/// Application Default Credentials, which gcloud reads from a key file, a login or the machine.
fn login(id: &ModelId) -> Result<Option<TokenSource>> {
    let mut command = Command::new([
        "gcloud",
        "auth",
        "application-default",
        "print-access-token",
    ]);
    let key_file = match id.config.credentials.as_deref() {
        Some(given) => Some(given.strip_prefix("file://").ok_or_else(|| {
            Failure::config("`credentials` must be a `file://` path")
                .hint("Save the key as a file. promptfoo stores the config in clear.")
        })?),
        None => id.config.key_filename.as_deref(),
    };
    if let Some(path) = key_file {
        command
            .variables
            .push(("GOOGLE_APPLICATION_CREDENTIALS".into(), path.into()));
    }
    Ok(command.if_installed(id.env).map(TokenSource::Command))
}
