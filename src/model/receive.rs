//! Reads a model API's response, whole or as a stream.

use std::time::Duration;

use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, Response, StatusCode};
use sse_stream::SseStream;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::api_error::ApiError;
use super::codec::Framing;
use crate::http::{self, BodyError};
use crate::runtime::deadline;
use crate::{json, limits};

/// What has arrived so far. It is filled in place, so that a dump has the start of a broken reply.
#[derive(Default)]
pub struct Received {
    pub status: Option<StatusCode>,
    pub headers: HeaderMap,
    pub body: String,
    /// The data of each event, when the reply is a stream.
    pub events: Option<Vec<String>>,
}

impl Received {
    /// `framing` is set when a stream was asked for. `timeout` is for a whole reply, or for each
    /// event of a stream.
    pub async fn read(
        &mut self,
        request: RequestBuilder,
        framing: Option<Framing>,
        timeout: Duration,
    ) -> Result<(), ApiError> {
        let started = deadline::within(timeout, self.read_start(request, framing)).await;
        let Some(mut stream) = started.ok_or(ApiError::Silence)?? else {
            return Ok(());
        };
        let events = self.events.insert(Vec::new());
        while let Some(event) = deadline::within(timeout, stream.next())
            .await
            .ok_or(ApiError::Silence)?
        {
            events.push(event.map_err(ApiError::StreamBroke)?);
        }
        Ok(())
    }

    /// Reads a whole reply to its end, or returns the events of a stream.
    async fn read_start(
        &mut self,
        request: RequestBuilder,
        framing: Option<Framing>,
    ) -> Result<Option<Events>, ApiError> {
        let response = request.send().await.map_err(ApiError::Network)?;
        self.status = Some(response.status());
        self.headers = response.headers().clone();
        // Some gateways ignore `stream`.
        let is_json = http::header(&self.headers, "content-type")
            .is_some_and(|kind| kind.starts_with("application/json"));
        let framing = framing.filter(|framing| *framing == Framing::Lines || !is_json);
        if let Some(framing) = framing.filter(|_| response.status().is_success()) {
            return Ok(Some(events(response, framing)));
        }
        self.body = http::body(response).await.map_err(|error| match error {
            BodyError::Broken(error) => ApiError::Network(error),
            too_large => ApiError::Unreadable(too_large.to_string()),
        })?;
        Ok(None)
    }
}

type Events = BoxStream<'static, Result<String, String>>;

fn events(response: Response, framing: Framing) -> Events {
    let mut length = 0;
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| std::io::Error::other(http::cause(&error)))?;
        length += chunk.len();
        if length > limits::STREAM_BYTES {
            return Err(std::io::Error::other(format!(
                "it is over the limit of {} MiB",
                limits::STREAM_BYTES >> 20
            )));
        }
        Ok(chunk)
    });
    let data: Events = match framing {
        Framing::Lines => FramedRead::new(StreamReader::new(bytes), LinesCodec::new())
            .map_err(|error| error.to_string())
            .boxed(),
        Framing::ServerSentEvents => SseStream::from_bytes_stream(bytes)
            .map_ok(|event| event.data.unwrap_or_default())
            .map_err(|error| error.to_string())
            .boxed(),
    };
    // These say only that the connection is alive, so they do not hold the timeout off.
    let is_ping = |data: &str| {
        data.len() < 30 && json::parse(data).is_ok_and(|event| event["type"] == "ping")
    };
    data.try_filter(move |data| std::future::ready(!data.trim().is_empty() && !is_ping(data)))
        .boxed()
}
