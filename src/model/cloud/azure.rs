//! Azure OpenAI, with a key or with Entra ID.

use crate::failure::Result;
use crate::http;
use crate::model::dialect::Api;
use crate::model::route::{ModelId, Route, with_path};
use crate::model::token::{Command, TokenSource};

pub fn route(id: &ModelId) -> Result<Route> {
    let api = id.api.unwrap_or(Api::Chat);
    let given = id.config.api_version.as_deref();
    let (path, version) = match (api, given) {
        (Api::Responses, _) => ("v1/responses".to_owned(), given.or(Some("preview"))),
        (_, Some("v1")) => ("v1/chat/completions".to_owned(), None),
        _ => (
            format!("deployments/{}/chat/completions", id.model),
            given.or(Some("2024-12-01-preview")),
        ),
    };
    let mut url = with_path(&id.base_or("")?, |base| {
        let root = base.trim_end_matches("/v1").trim_end_matches("/openai");
        format!("{root}/openai/{path}")
    });
    if let Some(version) = version {
        url.query_pairs_mut().append_pair("api-version", version);
    }
    Ok(Route {
        login: login(id)?,
        ..Route::at(api, id.model, url)
    })
}

/// A service principal, or else the login of Azure's command, as in promptfoo.
fn login(id: &ModelId) -> Result<Option<TokenSource>> {
    let config = id.config;
    let scope = id
        .setting(config.azure_token_scope.as_deref(), &["AZURE_TOKEN_SCOPE"])
        .unwrap_or("https://cognitiveservices.azure.com/.default");
    let tenant = id.setting(config.azure_tenant_id.as_deref(), &["AZURE_TENANT_ID"]);
    let client_id = id.setting(config.azure_client_id.as_deref(), &["AZURE_CLIENT_ID"]);
    let secret = id.setting(
        config.azure_client_secret.as_deref(),
        &["AZURE_CLIENT_SECRET"],
    );
    let (Some(tenant), Some(client_id), Some(secret)) = (tenant, client_id, secret) else {
        let words = [
            "az",
            "account",
            "get-access-token",
            "--scope",
            scope,
            "--query",
            "accessToken",
            "--output",
            "tsv",
        ];
        return Ok(Command::new(words)
            .if_installed(id.env)
            .map(TokenSource::Command));
    };

    let authority = id
        .setting(
            config.azure_authority_host.as_deref(),
            &["AZURE_AUTHORITY_HOST"],
        )
        .unwrap_or("https://login.microsoftonline.com");
    let scheme = if authority.contains("://") {
        ""
    } else {
        "https://"
    };
    let authority = http::parse_url("azureAuthorityHost", &format!("{scheme}{authority}"))?;
    Ok(Some(TokenSource::Entra {
        url: with_path(&authority, |base| {
            format!("{base}/{tenant}/oauth2/v2.0/token")
        }),
        client_id: client_id.into(),
        secret: secret.into(),
        scope: scope.into(),
    }))
}
