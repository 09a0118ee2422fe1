//! Lays a test's options over a provider's config.

use serde_json::Value;

use crate::failure::{Failure, Result};
use crate::json::{self, Object};

/// `client: codex` is short for `client: {preset: codex}`.
pub(super) fn spell_out_client(client: &mut Value) {
    if client.is_string() {
        *client = json::object([("preset", client.take())]);
    }
}

/// The lists that a test and its provider both have, and that add up.
pub fn shared_lists(config: &Object, options: &Object) -> Vec<&'static str> {
    let has = |own: &Object, key: &str| own.get(key).is_some_and(|list| !list.is_null());
    let keys = ["stubs", "setup", "teardown"].into_iter();
    keys.filter(|key| has(config, key) && has(options, key))
        .collect()
}

/// A test's options over its provider's config. The test's scene lies within the provider's.
pub fn with_options(config: Object, mut options: Object) -> Result<Object> {
    for key in shared_lists(&config, &options) {
        let mut both = [options[key].take(), config[key].clone()];
        both.rotate_left(usize::from(key == "setup"));
        options[key] = both.iter().flat_map(json::past_lists).cloned().collect();
    }
    merged(config, options)
}

/// `options` over `config`, objects deeply. A null removes a key. Where a setting has two
/// spellings, the test's replaces the provider's, so that a test never runs with credentials that
/// it overrode.
pub fn merged(mut config: Object, options: Object) -> Result<Object> {
    let is_given = |value: &Value| !value.is_null();
    if let Some(client) = config.get_mut("client") {
        spell_out_client(client);
    }
    if options.get("from").is_some_and(is_given) {
        config.retain(|key, _| !["name", "server", "servers"].contains(&key.as_str()));
    }
    if let Some(server) = options
        .get("server")
        .filter(|_| !options.contains_key("servers"))
    {
        let is_whole = ["command", "path", "url", "urlEnvar"]
            .iter()
            .any(|key| is_given(&server[key]));
        match config.shift_remove("servers").as_ref().map(json::items) {
            Some([only]) => {
                config.insert("server".into(), only.clone());
            }
            Some([_, _, ..]) if !is_whole => {
                return Err(Failure::config(
                    "the test's `mcp.server` does not say which of the provider's \
                     `servers` it changes",
                )
                .hint(
                    "Give the whole `servers` list in the test's options, or use a \
                         `{{var}}` in the provider's.",
                ));
            }
            _ => {}
        }
    }
    // A command's arguments name its script, so they are not for another one.
    if options.get("path").is_some_and(is_given) && config.contains_key("command") {
        config.shift_remove("args");
    }
    for (key, value) in options.iter().filter(|(_, value)| is_given(value)) {
        let twin = key
            .strip_suffix("Envar")
            .map_or_else(|| format!("{key}Envar"), str::to_owned);
        let has = |name: &str| json::entries(value).any(|(own, _)| own.eq_ignore_ascii_case(name));
        match config.get_mut(&twin) {
            Some(Value::Object(entries)) => entries.retain(|name, _| !has(name)),
            _ => {
                config.shift_remove(&twin);
            }
        }
        if let (Some(Value::Object(entries)), true) =
            (config.get_mut(key), key.starts_with("headers"))
        {
            entries.retain(|name, _| !has(name));
        }
        config.retain(|other, _| match other.as_str() {
            // The first of `command`, `path` and `url` is the one that counts.
            "command" => !key.starts_with("url") && key != "path",
            "path" => !key.starts_with("url"),
            "auth" => !(key.starts_with("headers") && has("authorization")),
            _ => true,
        });
    }
    for (key, value) in options {
        match (config.get_mut(&key), value) {
            (_, Value::Null) => {
                config.shift_remove(&key);
            }
            (Some(Value::Object(base)), Value::Object(over)) => {
                *base = merged(std::mem::take(base), over)?
            }
            (_, value) => {
                config.insert(key, value);
            }
        }
    }
    Ok(config)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_tests_server_wins_however_it_is_given() {
        let object = |server: &Value| {
            json!({"mcp": {"server": server}})
                .as_object()
                .unwrap()
                .clone()
        };
        let command = json!({"command": "node", "args": ["a.js"]});
        let path = json!({"path": "b.js"});
        assert_eq!(
            merged(object(&command), object(&path)).unwrap(),
            object(&path)
        );
        let url = json!({"url": "u"});
        assert_eq!(merged(object(&path), object(&url)).unwrap(), object(&url));
    }

    #[test]
    fn a_tests_token_replaces_the_providers_in_either_form() {
        let config = serde_json::from_value(
            json!({"mcp": {"server": {"url": "u", "auth": {"type": "bearer", "token": "t"}}}}),
        )
        .unwrap();
        let options =
            serde_json::from_value(json!({"mcp": {"server": {"auth": {"tokenEnvar": "T"}}}}))
                .unwrap();
        assert_eq!(
            merged(config, options).unwrap()["mcp"],
            json!({"server": {"url": "u", "auth": {"type": "bearer", "tokenEnvar": "T"}}})
        );
    }
}
