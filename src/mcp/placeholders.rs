//! `${NAME}` in a server's entry, as the config files of MCP clients have it.

use std::sync::LazyLock;

use regex::Regex;

use crate::config::{Env, Server, Text};
use crate::failure::{Failure, Result};
use crate::redact::Secrets;
use crate::text;

/// After one of these comes a script, whose `${…}` is its own.
const SCRIPT_FLAGS: [&str; 6] = ["-c", "-lc", "-e", "--eval", "-p", "-Command"];

/// The entry with every placeholder filled in. One that cannot be is an error, since it would be
/// sent as it stands.
pub fn filled(server: &Server, env: &Env, secrets: &Secrets) -> Result<Server> {
    let filler = Filler { env, secrets };
    let mut filled = server.clone();
    if let Some(command) = &mut filled.command {
        *command = filler.fill("command", command)?;
    }
    for (index, Text(arg)) in filled.args.iter_mut().enumerate() {
        let follows_flag = index > 0 && SCRIPT_FLAGS.contains(&&*server.args[index - 1]);
        // `docker run -e NAME=${NAME}` has no script.
        let is_assignment = arg.contains("=$") && !arg.contains(char::is_whitespace);
        // A proxy such as mcp-remote fills these in itself, from the `env` that it is given.
        let is_left_to_it = server
            .env
            .keys()
            .chain(server.env_envar.keys())
            .any(|name| arg.contains(&format!("${{{name}}}")));
        if (is_assignment || !follows_flag) && !is_left_to_it {
            *arg = filler.fill("args", arg)?;
        }
    }
    for (place, values) in [("env", &mut filled.env), ("headers", &mut filled.headers)] {
        for (name, Text(value)) in values {
            // Gemini CLI also takes `Bearer $NAME`.
            if let Some(variable) = value
                .strip_prefix("Bearer $")
                .filter(|rest| !rest.starts_with('{'))
            {
                *value = format!("Bearer ${{{variable}}}");
            }
            *value = filler.fill(&format!("{place}.{name}"), value)?;
        }
    }
    if let Some(Text(url)) = &mut filled.url {
        *url = filler.fill("url", url)?;
    }
    if let Some(auth) = &mut filled.auth {
        for Text(value) in [
            &mut auth.token,
            &mut auth.value,
            &mut auth.client_id,
            &mut auth.client_secret,
        ]
        .into_iter()
        .flatten()
        {
            *value = filler.fill("auth", value)?;
        }
    }
    Ok(filled)
}

struct Filler<'a> {
    env: &'a Env,
    secrets: &'a Secrets,
}

impl Filler<'_> {
    fn fill(&self, place: &str, text: &str) -> Result<String> {
        static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
            text::regex(
                r"(?:\$?\{env:|\$\{)(?<name>[A-Za-z_]\w*|input:[\w.-]+)(?::-(?<default>[^}]*))?\}",
            )
        });
        let mut filled = String::new();
        let mut end = 0;
        for found in PLACEHOLDER.captures_iter(text) {
            let whole = found.get_match();
            // What VS Code would ask the user for, as `${input:api-key}`, is API_KEY here.
            let name = match found["name"].strip_prefix("input:") {
                Some(id) if self.env.get(&found["name"]).is_none() => {
                    &id.to_uppercase().replace(['-', '.'], "_")
                }
                _ => &found["name"],
            };
            let default = found.name("default").map(|default| default.as_str());
            let value = self.env.get(name).or(default).ok_or_else(|| {
                Failure::config(format!(
                    "`{place}` has {}, and no such environment variable is set",
                    whole.as_str()
                ))
                .hint(format!(
                    "Set {name}, or write the value or another `${{NAME}}` there."
                ))
            })?;
            self.secrets.add_named(name, value);
            filled += &text[end..whole.start()];
            filled += value;
            end = whole.end();
        }
        Ok(filled + &text[end..])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fill(entry: Value) -> Result<Server> {
        let env = [("TOKEN".into(), "t-1".into())].into_iter().collect();
        filled(
            &serde_json::from_value(entry).unwrap(),
            &env,
            &Secrets::default(),
        )
    }

    #[test]
    fn each_clients_form_is_filled_in_or_named() {
        let headers = json!({"A": "Bearer ${TOKEN}", "B": "${env:TOKEN}", "C": "${NONE:-x}", "D": "Bearer $TOKEN", "E": "{env:TOKEN}"});
        let server = fill(json!({"type": "http", "headers": headers})).unwrap();
        assert_eq!(
            json!(server.headers),
            json!({"A": "Bearer t-1", "B": "t-1", "C": "x", "D": "Bearer t-1", "E": "t-1"})
        );
        for unset in ["${NONE}", "${input:api-key}", "${workspaceFolder}"] {
            let failure = fill(json!({"args": [unset]})).unwrap_err();
            assert!(failure.message.contains(unset), "{failure}");
        }
    }

    #[test]
    fn what_the_program_fills_in_itself_is_left_alone() {
        let args = json!(["-c", "echo ${i}", "-e", "A=${TOKEN}", "Auth:${OWN}"]);
        let server = fill(json!({"args": args, "env": {"OWN": "x"}})).unwrap();
        assert_eq!(
            json!(server.args),
            json!(["-c", "echo ${i}", "-e", "A=t-1", "Auth:${OWN}"])
        );
    }
}
