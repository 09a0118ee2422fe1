//! Makes a short-lived Bedrock API key from AWS credentials.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::command::Command;
use crate::failure::{Failure, Result};

const ACTION: &str = "bedrock.amazonaws.com/?Action=CallWithBearerToken";
const LIFETIME: Duration = Duration::from_secs(12 * 3_600);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

#[derive(Clone, Serialize)]
pub enum AwsLogin {
    Keys(AwsKeys),
    /// It prints [`AwsKeys`] as JSON.
    Command(Command),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct AwsKeys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub session_token: Option<String>,
}

/// The key is a presigned URL in base64. Nothing is sent to make it.
pub fn bedrock_key(keys: AwsKeys, region: &str) -> Result<String> {
    let unsigned =
        |error: &dyn std::error::Error| Failure::bug(&format!("signing for AWS: {error}"));
    let identity = Credentials::new(
        keys.access_key_id,
        keys.secret_access_key,
        keys.session_token,
        None,
        "config",
    )
    .into();
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(LIFETIME);
    let params = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("bedrock")
        .time(SystemTime::now())
        .settings(settings)
        .build()
        .map_err(|error| unsigned(&error))?;
    let request = SignableRequest::new(
        "POST",
        format!("https://{ACTION}"),
        std::iter::empty(),
        SignableBody::Bytes(&[]),
    )
    .map_err(|error| unsigned(&error))?;
    let signed = sign(request, &params.into()).map_err(|error| unsigned(&error))?;

    // In the order that AWS's own generator writes them.
    let mut query = signed.output().params().to_vec();
    query.sort();
    let mut url = ACTION.to_owned();
    for (name, value) in &query {
        url += &format!("&{name}={}", utf8_percent_encode(value, RESERVED));
    }
    let encoded = base64::engine::general_purpose::STANDARD.encode(url + "&Version=1");
    Ok(format!("bedrock-api-key-{encoded}"))
}
