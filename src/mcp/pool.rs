//! The connections of one provider, and what it has learned about its servers.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::auth::Credentials;
use super::connection::{Connection, release};
use super::handshake::{Handshake, HandshakeMode};
use super::prestart::PrestartedServers;
use super::spec::{Spec, Target};
use crate::config::Isolation;
use crate::failure::Result;
use crate::json;
use crate::redact::Secrets;

type Slot = Arc<tokio::sync::Mutex<Option<Arc<Connection>>>>;

#[derive(Default)]
pub struct Pool {
    pub secrets: Secrets,
    shared: Mutex<HashMap<String, Slot>>,
    prestarted: PrestartedServers,
    /// A probe that a server ignores costs ten seconds, so what worked is remembered.
    modes: Mutex<HashMap<String, HandshakeMode>>,
    credentials: Mutex<HashMap<String, Arc<Credentials>>>,
}

impl Pool {
    /// A live connection, and whether it replaces a shared one that broke.
    pub async fn connect(
        self: &Arc<Self>,
        spec: &Arc<Spec>,
        isolation: Isolation,
        prestart: bool,
        timeout: Duration,
    ) -> Result<(Arc<Connection>, bool)> {
        if isolation == Isolation::Test && prestart && matches!(spec.target, Target::Process(_)) {
            let open = || {
                let pool = self.clone();
                let spec = spec.clone();
                async move { pool.open(&spec, isolation, timeout).await }
            };
            return Ok((self.prestarted.take(spec, open).await?, false));
        }
        if isolation == Isolation::Test {
            self.prestarted.dismiss(spec).await;
            return Ok((self.open(spec, isolation, timeout).await?, false));
        }
        let slot = self
            .shared
            .lock()
            .entry(spec.key.clone())
            .or_default()
            .clone();
        let mut slot = slot.lock().await;
        if let Some(connection) = slot.as_ref().filter(|connection| connection.is_usable()) {
            return Ok((connection.clone(), false));
        }
        let replaces = slot.is_some();
        if let Some(old) = slot.take() {
            release(old).await;
        }
        Ok((
            slot.insert(self.open(spec, isolation, timeout).await?)
                .clone(),
            replaces,
        ))
    }

    async fn open(
        &self,
        spec: &Arc<Spec>,
        isolation: Isolation,
        timeout: Duration,
    ) -> Result<Arc<Connection>> {
        let credentials = match &spec.target {
            Target::Process(_) => None,
            Target::Remote(address) => {
                let new = || {
                    Credentials::new(
                        address.login.clone(),
                        address.url.clone(),
                        address.client.clone(),
                        self.secrets.clone(),
                    )
                };
                Some(
                    self.credentials
                        .lock()
                        .entry(json::digest((&address.url, &address.login)))
                        .or_insert_with(|| new().into())
                        .clone(),
                )
            }
        };
        let wants_session = isolation == Isolation::Test;
        let family = format!("{} {wants_session}", spec.family());
        let mode = self.modes.lock().get(&family).copied().unwrap_or_default();
        let handshake = Handshake {
            spec,
            credentials,
            secrets: &self.secrets,
            timeout,
            wants_session,
        };
        let opened = Box::pin(handshake.open(mode)).await;
        let (connection, mode) =
            opened.inspect_err(|_| self.modes.lock().retain(|known, _| *known != family))?;
        self.modes.lock().insert(family, mode);
        Ok(Arc::new(connection))
    }

    pub async fn close(&self) {
        let slots: Vec<_> = self.shared.lock().drain().map(|(_, slot)| slot).collect();
        let idle = slots.iter().filter_map(|slot| slot.try_lock().ok()?.take());
        tokio::join!(
            futures::future::join_all(idle.map(release)),
            self.prestarted.close()
        );
    }
}
