//! A host with fixed tools and no server, for unit tests.

use std::sync::Arc;

use serde_json::Value;

use super::{CatalogCache, ToolHost};
use crate::config::{self, Config, Env};
use crate::json::Object;
use crate::mcp::{ServerOptions, Servers};
use crate::redact::Secrets;
use crate::trace::Trace;

pub struct TestHost {
    pub trace: Trace,
    config: Config,
    servers: Servers,
    secrets: Secrets,
    cache: CatalogCache,
}

impl TestHost {
    pub fn new(config: Value) -> Self {
        let env = Env::default();
        let config = config::resolve(
            config.as_object().unwrap().clone(),
            &Object::new(),
            &Default::default(),
            &env,
        )
        .unwrap();
        let options = ServerOptions::new(&config, &env, None);
        let servers = Servers::new(Arc::default(), options);
        Self {
            trace: Trace::new(),
            config,
            servers,
            secrets: Secrets::default(),
            cache: CatalogCache::default(),
        }
    }

    pub fn start(&mut self) -> ToolHost<'_> {
        let Self {
            trace,
            config,
            servers,
            secrets,
            cache,
        } = self;
        let mut host = ToolHost::new(config, trace, servers, secrets, cache);
        host.offer_tools().unwrap();
        host
    }
}
