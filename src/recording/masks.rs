//! Takes secrets and the sandbox's path out of a recording, and puts this run's back.

use std::sync::Arc;

use serde_json::Value;

use crate::json;
use crate::redact::{PathMask, Secrets};

pub struct Masks {
    pub secrets: Secrets,
    /// Each spelling of the sandbox's path with its own marker, so that a replay mends no model's
    /// slashes.
    sandbox: Option<Arc<PathMask>>,
}

impl Masks {
    pub fn new(secrets: Secrets, sandbox: Option<String>) -> Self {
        let marker = |slash: &str| match slash {
            "/" => "{{sandbox}}".to_owned(),
            other => ["{{sandbox:", other, "}}"].concat(),
        };
        Self {
            secrets,
            sandbox: sandbox.map(|path| PathMask::new(&path, marker).into()),
        }
    }

    /// For a file's name, which must not depend on what a test has found out so far.
    pub fn without_private(&self) -> Self {
        Self {
            secrets: self.secrets.of_test(String::new()),
            sandbox: self.sandbox.clone(),
        }
    }

    pub fn hidden(&self, value: impl serde::Serialize) -> Value {
        let mut value = json::to_value(value);
        self.secrets.hide_in(&mut value);
        if let Some(mask) = &self.sandbox {
            json::rewrite_strings(&mut value, &mut |text| mask.hidden(text));
        }
        value
    }

    pub fn restore(&self, value: &mut Value) {
        if let Some(mask) = &self.sandbox {
            json::rewrite_strings(value, &mut |text| Some(mask.restore(text)));
        }
        self.secrets.reveal_in(value);
    }
}
