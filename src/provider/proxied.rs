//! A session of a client that a person drives. We see only what comes to the proxy.

use std::time::Duration;

use tokio::io::AsyncRead;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::{Provider, Test};
use crate::failure::{Failure, Fault, Result};
use crate::host::{FormFiller, ToolHost};
use crate::json::{self, str_of};
use crate::mcp::{ServerOptions, Servers};
use crate::proxy::{Proxy, Request, lines};
use crate::trace::{Call, ClientInfo, Event, Fact, Outcome, Primitive, Trace};

/// How often to look whether the server has announced a change, or has died.
const IDLE_CHECK: Duration = Duration::from_millis(500);

/// After this many calls, writing the whole trace for each would cost more than the call.
const CALLS_SAVED_WHOLE: usize = 20;

/// What there is to save.
pub enum News {
    Whole(Box<Trace>),
    /// One more call to a tool. It comes again once it has been answered.
    Call {
        call: Box<Call>,
        is_answered: bool,
    },
}

impl Provider {
    /// Serves the client until its input ends. `save` is kept up to date, since a client may kill us.
    pub(crate) async fn proxy(
        &self,
        test: &Test,
        input: impl AsyncRead + Send + Unpin + 'static,
        output: mpsc::UnboundedSender<serde_json::Value>,
        mut save: impl FnMut(News) -> Result<()>,
    ) -> Result<()> {
        let mut resolved = self.resolved(test).await?;
        resolved.config.is_proxied = true;
        let config = &resolved.config;
        let mut servers = Servers::new(
            self.pool.clone(),
            ServerOptions::new(config, &test.env, None),
        );
        let mut trace = Trace::new();
        trace.turns = 1;
        trace.unreported = vec![
            Fact::Request,
            Fact::Turns,
            Fact::Steps,
            Fact::Reply,
            Fact::Tokens,
        ];
        let secrets = self.secrets().of_test(String::new());
        let mut saved_whole = None;
        let mut save = |trace: &Trace, last: Option<Primitive>| {
            let rest = Some((
                trace.warnings.len(),
                trace.elicitations.len(),
                trace.catalog.tools.len(),
            ));
            let is_long = trace.tool_calls.len() > CALLS_SAVED_WHOLE;
            if let (Some(call), Some(Primitive::Tool)) = (trace.tool_calls.last(), last)
                && is_long
                && rest == saved_whole
            {
                let mut alone = Trace::new();
                alone.catalog.tools = trace.catalog.tools.clone();
                alone.tool_calls.push(as_if_unanswered(call.clone()));
                alone.finish(&secrets);
                let is_answered = call.outcome != Outcome::NotExecuted;
                return save(News::Call {
                    call: alone.tool_calls.remove(0).into(),
                    is_answered,
                });
            }
            let mut copy = trace.clone();
            let waiting = last.and_then(|last| {
                copy.calls_mut(last)
                    .pop_if(|call| call.outcome == Outcome::NotExecuted)
            });
            // Its answer cannot be added to a file that has it already.
            saved_whole = rest.filter(|_| waiting.is_none());
            if let Some((call, last)) = waiting.zip(last) {
                copy.calls_mut(last).push(as_if_unanswered(call));
            }
            self.mask_catalog(&mut copy);
            copy.finish(&secrets);
            save(News::Whole(copy.into()))
        };

        let served = async {
            let specs = self.specs(&resolved, test)?;
            if specs.len() > 1 {
                return Err(Failure::config(
                    "a proxy stands for one server, and the source has several",
                )
                .hint("Choose one with --server NAME."));
            }
            servers.connect(specs).await?;
            servers.refresh().await?;
            let cache = &self.caches.catalog;
            let mut host = ToolHost::new(config, &mut trace, &mut servers, &secrets, cache);
            host.offer_tools()?;
            let text = host.catalog().instructions.clone();
            let instructions = (!text.is_empty()).then_some(Event::Instructions { text });
            host.trace.events.extend(instructions);
            serve(&mut host, input, output, &mut save).await
        };
        let ended = served.await;
        trace.warn(servers.close().await);
        if let Err(failure) = &ended {
            (trace.fault, trace.stop_reason) = (Some(failure.fault), failure.stop);
        }
        let saved = save(&trace, None);
        ended.and(saved).map_err(|failure| self.hidden(failure))
    }
}

async fn serve(
    host: &mut ToolHost<'_>,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: mpsc::UnboundedSender<serde_json::Value>,
    save: &mut impl FnMut(&Trace, Option<Primitive>) -> Result<()>,
) -> Result<()> {
    let mut proxy = Proxy::new(host);
    let peer = proxy.peers[0].clone();
    let reading = tokio::spawn(async move { lines::read(input, &peer, output).await });
    let mut reading = AbortOnDropHandle::new(reading);
    let mut has_saved_the_listing = false;
    loop {
        if !has_saved_the_listing && proxy.unlisted().is_none() {
            has_saved_the_listing = true;
            save(host.trace, None)?;
        }
        tokio::select! {
            biased;
            request = proxy.next_request() => answer(&request, &mut proxy, host, save).await?,
            _ = &mut reading => break,
            () = tokio::time::sleep(IDLE_CHECK) => {
                if host.list().await?.is_some() {
                    proxy.announce_changes(host, None);
                }
            }
        }
    }
    if proxy.unlisted().is_some() && host.trace.all_calls().is_empty() {
        return Err(
            Failure::new(Fault::Client, "the client never listed the tools")
                .hint("Check that the server is switched on in the client."),
        );
    }
    Ok(())
}

async fn answer(
    request: &Request,
    proxy: &mut Proxy,
    host: &mut ToolHost<'_>,
    save: &mut impl FnMut(&Trace, Option<Primitive>) -> Result<()>,
) -> Result<()> {
    let Some(call) = proxy.call_in(request) else {
        let said = |key: &str| str_of(&proxy.hello["clientInfo"][key]).to_owned();
        host.trace.client = Some(ClientInfo {
            name: said("name"),
            version: said("version"),
        });
        return Ok(());
    };
    let step = host.trace.call_count() + 1;
    let pending = host.accept(host.request_for(&call, format!("call_{step}"), step));
    save(host.trace, Some(call.primitive))?;
    let person = proxy
        .takes_questions()
        .then_some(request as &dyn FormFiller);
    let result = host.call(pending, person).await.inspect_err(|failure| {
        let message = json::to_value(&failure.message);
        request.answer(Err(json::object([
            ("code", (-32603).into()),
            ("message", message),
        ])));
    })?;
    // Before the answer, since a client may kill us as soon as it has that.
    save(host.trace, Some(call.primitive))?;
    if host.list().await?.is_some() {
        proxy.announce_changes(host, Some(request));
    }
    request.answer(result.into_answer(call.primitive));
    Ok(())
}

/// What the file must say if the client kills us while its last call is with the server.
fn as_if_unanswered(mut call: Call) -> Call {
    if call.outcome == Outcome::NotExecuted {
        call.set_result(
            Outcome::Timeout,
            true,
            "The session ended before the answer.",
        );
    }
    call
}
