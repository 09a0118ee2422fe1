//! Decides what is a secret. Nothing else does.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{json, text};

/// A secret, and what its marker calls it.
pub type Found = (String, String);

const KINDS_OF_KEY: &str = "api secret private access account";

pub fn names_a_secret(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let last = "(token|secret|passw(or)?d|passphrase|api_?key|authorization|cookie|credentials?|(^|_)(key|pass|pwd|pat|auth|sig|signature|jwt))$";
        text::regex(&format!("{last}|(^|_)(token|secret|password|api_?key)_"))
    });
    let words = text::words(name);
    let is_about_one = (words.last()).is_some_and(|last| {
        text::is_among(
            "file path dir name type limit ttl header url uri endpoint",
            last,
        )
    });
    NAME.is_match(&words.join("_")) && !is_about_one && name != "PWD"
}

/// Local servers take a word such as `ollama` for a key. Hiding that would mangle ordinary text.
pub fn is_placeholder(value: &str) -> bool {
    value.len() < 6
        || (value.len() < 10 && value.chars().all(|c| c.is_ascii_lowercase()))
        || value == "not-needed"
}

/// Whether a word that has no name looks like a key all the same.
pub fn looks_random(word: &str) -> bool {
    let is_mixed = |run: &str| run.contains(char::is_numeric) && run.contains(char::is_alphabetic);
    let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric());
    !word.contains(['/', '@', ' ', '=']) && runs.any(|run| run.len() >= 16 && is_mixed(run))
}

/// The credentials in a variable, a header, an argument or a URL, however it nests them.
pub fn in_setting(name: &str, value: &str) -> Vec<Found> {
    let is_secret = |name: &str, value: &str| {
        names_a_secret(name) && !is_a_path(value) && !is_a_key_of_data(name, value)
    };
    let mut found = Vec::new();
    find(name, value, &is_secret, &mut found);
    // A webhook, or a hosted server, has its key in its path.
    let urls = URL
        .find_iter(value)
        .flat_map(|url| url::Url::parse(url.as_str()));
    for url in urls {
        let is_key = |part: &&str| part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit());
        let keys = url.path().split('/').filter(is_key);
        found.extend(keys.map(|key| ("url".into(), key.into())));
    }
    found
}

/// The value of a cookie as it is sent, as the server reads it, and without its signature. Words under
/// a plain name are a preference, such as `region=us-east-1`.
pub fn in_cookie(name: &str, value: &str) -> Vec<Found> {
    let (folded, value) = (name.to_lowercase(), value.trim_matches('"'));
    let is_opaque = |text: &str| {
        let mut runs = text.split(|c: char| !c.is_ascii_alphanumeric());
        text.len() >= 16
            && (runs.any(|run| run.len() >= 12) || text.matches(char::is_numeric).count() >= 4)
    };
    if !(folded.contains("sess")
        || folded.ends_with("sid")
        || names_a_secret(name)
        || is_opaque(value))
    {
        return Vec::new();
    }
    let read = decoded(value);
    let parts = read.split(['.', ':', '|']).filter(|part| is_opaque(part));
    let forms = [value, &read].into_iter().chain(parts);
    forms
        .map(|form| (format!("cookie.{name}"), form.into()))
        .collect()
}

fn decoded(text: &str) -> String {
    let bytes = percent_encoding::percent_decode_str(text);
    bytes.decode_utf8_lossy().into_owned()
}

/// A program's arguments as settings, each named by the flag before it.
pub fn named_arguments(arguments: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let has_user = (arguments.iter()).any(|own| text::is_among("-u -U --user --username", own));
    arguments.iter().enumerate().map(move |(index, argument)| {
        let before = arguments[..index]
            .last()
            .filter(|flag| flag.starts_with('-') && !flag.contains('='));
        let name = match before.map_or("argument", |flag| flag.trim_start_matches('-')) {
            // Otherwise it is a port.
            "p" if has_user && argument.contains(char::is_alphabetic) => "password",
            "u" => "user",
            name => name,
        };
        (name, argument.as_str())
    })
}

/// The credentials in what a tool or a command returned. Data has many keys and tokens that open
/// nothing, so it takes a clearer name, and a value that is no word.
pub fn in_result(name: &str, result: &Value) -> Vec<Found> {
    static HINT: LazyLock<Regex> = LazyLock::new(|| {
        text::regex("(?i-u)token|secret|pass|pwd|key|auth|cookie|jwt|bearer|@|-u |--user")
    });
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let key = format!("({})_?key", KINDS_OF_KEY.replace(' ', "|"));
        text::regex(&format!(
            "(token|authorization|jwt|(secret|passw(or)?d|passphrase|pwd|cookie|{key})s?)$"
        ))
    });
    let is_secret = |name: &str, value: &str| {
        let words = text::words(name);
        let is_a_bookmark = |word: &String| text::is_among("page next continuation sync", word);
        let is_a_word = value.len() < 12 && value.chars().all(char::is_alphabetic);
        let is_prose = value.contains(' ') && !value.starts_with("-----");
        NAME.is_match(&words.join("_"))
            && !words.iter().any(is_a_bookmark)
            && !is_a_word
            && !is_prose
    };
    let mut found = Vec::new();
    for (key, leaf) in named_leaves(name, result) {
        let text = text_of(key, leaf);
        if HINT.is_match(key) || HINT.is_match(&text) || ISSUED.is_match(&text) {
            find(key, text.trim(), &is_secret, &mut found);
        }
    }
    for (key, _) in &mut found {
        *key = format!("{name}.{key}");
    }
    found
}

/// Each value with what it is called. A `value` is called by the `name` or `key` beside it, or above it.
fn named_leaves<'a>(name: &'a str, data: &'a Value) -> Vec<(&'a str, &'a Value)> {
    let label = || {
        data["name"]
            .as_str()
            .or(data["key"].as_str())
            .unwrap_or(name)
    };
    match data {
        Value::Array(items) => (items.iter())
            .flat_map(|item| named_leaves(name, item))
            .collect(),
        Value::Object(object) => object
            .iter()
            .flat_map(|(key, item)| named_leaves(if key == "value" { label() } else { key }, item))
            .collect(),
        leaf => vec![(name, leaf)],
    }
}

/// Empty for what can be no secret. A number with `token` in its name counts them.
fn text_of<'a>(name: &str, leaf: &'a Value) -> Cow<'a, str> {
    match leaf {
        Value::Number(_) if !name.to_lowercase().contains("token") => json::as_text(leaf),
        _ => json::str_of(leaf).into(),
    }
}

/// A token whose issuer starts it so that scanners can find it, and a JWT.
static ISSUED: LazyLock<Regex> = LazyLock::new(|| {
    let start = "sk-|[sr]k_(live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abpr]-|AIza";
    text::regex(&format!(
        r"(?-u)\b(({start})[\w-]{{16,}}|AKIA[0-9A-Z]{{16}}|eyJ[\w-]{{8,}}\.eyJ[\w-]+\.[\w-]+)"
    ))
});

static URL: LazyLock<Regex> = LazyLock::new(|| text::regex(r#"\b[a-z][a-z0-9+]*://[^\s"'<>]+"#));

/// The value itself if its name says so, and whatever is named inside it.
fn find(name: &str, value: &str, is_secret: &dyn Fn(&str, &str) -> bool, found: &mut Vec<Found>) {
    /// As in a query, a flag, a connection string or a header. A scheme is no part of a credential.
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        let value =
            r#"(?:(?i:bearer|basic|token) )?(?:"([^"]*)"|'([^']*)'|([^\s;"']*[^\s;"',.)}]))"#;
        text::regex(&format!(
            r#"[?&#]([\w.-]+)=([^\s&#"']+)|(?:--([\w-]+) +|([A-Za-z][\w.-]*)["']? *[:=] *){value}"#
        ))
    });
    /// A password after a user's name, in the forms that no URL parser reads.
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(
            r#"(?:\s-u|--user)[ =]["']?[\w.@-]+:([^\s"']+)|\w:(\S+)@(?:tcp|unix)\(|://[\w.-]+:(\d*[^\s\d/?#"'][^\s"']*)@"#,
        )
    });
    let (scheme, rest) = value.split_once(' ').unwrap_or_default();
    let has_scheme =
        name.to_lowercase().contains("auth") && scheme.chars().all(char::is_alphabetic);
    if scheme == "Bearer" && !names_a_secret(name) {
        return find("Authorization", rest, is_secret, found);
    }
    let own = if (has_scheme || scheme == "Bearer") && !rest.is_empty() {
        rest
    } else {
        value
    };
    if is_secret(name, own) && URL.find(own).is_none_or(|url| url.len() != own.len()) {
        found.push((name.into(), own.into()));
    }
    if let Ok(data @ (Value::Object(_) | Value::Array(_))) = json::parse(value) {
        for (key, leaf) in named_leaves(name, &data) {
            find(key, &text_of(key, leaf), is_secret, found);
        }
        return;
    }
    if let header @ ("cookie" | "set-cookie") = &*name.to_lowercase() {
        // The rest of a Set-Cookie header is its attributes.
        let pairs = value
            .split(';')
            .take(if header == "cookie" { usize::MAX } else { 1 });
        let pairs = pairs.filter_map(|pair| pair.trim().split_once('='));
        found.extend(pairs.flat_map(|(name, value)| in_cookie(name, value)));
    }
    let issued = ISSUED.find_iter(value).map(|token| token.as_str());
    let issued = issued
        .filter(|token| token.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase()));
    found.extend(issued.map(|token| (name.into(), token.into())));
    if let Some((_, password)) = value.split_once(':').filter(|_| name == "user") {
        found.push(("password".into(), password.into()));
    }
    let before = found.len();
    for url in URL
        .find_iter(value)
        .flat_map(|url| url::Url::parse(url.as_str()))
    {
        let user = Some(url.username()).filter(|user| looks_random(user));
        let login = url.password().or(user).into_iter();
        found.extend(
            login
                .flat_map(|own| [own.into(), decoded(own)])
                .map(|own| (name.into(), own)),
        );
    }
    if found.len() == before {
        let passwords = LOGIN
            .captures_iter(value)
            .filter_map(|own| own.iter().skip(1).flatten().next());
        found.extend(passwords.map(|password| ("password".into(), password.as_str().into())));
    }
    let mut start = 0;
    while let Some(pair) = PAIR.captures_at(value, start) {
        let mut parts = pair.iter().skip(1).flatten();
        let (key, inner) = parts.next().zip(parts.next()).expect("each form has both");
        if is_secret(key.as_str(), inner.as_str()) {
            let in_query = pair.get(1).map(|_| decoded(inner.as_str()));
            let forms = in_query.into_iter().chain([inner.as_str().into()]);
            found.extend(forms.map(|own| (key.as_str().into(), own)));
        }
        // The value may hold pairs of its own, as a cookie or a URL does.
        start = key.end();
    }
}

/// As `SORT_KEY=created_at` is: nothing in the name says that it opens anything, and the value is words.
fn is_a_key_of_data(name: &str, value: &str) -> bool {
    let words = text::words(name);
    matches!(&words[..], [.., kind, last] if last == "key" && !text::is_among(KINDS_OF_KEY, kind))
        && value.len() < 12
        && value
            .chars()
            .all(|c| c.is_ascii_alphabetic() || "_-".contains(c))
}

/// A key in base64 can start with a slash too.
fn is_a_path(value: &str) -> bool {
    let path = std::path::Path::new(value);
    (value.starts_with(['/', '~']) || path.is_absolute())
        && (path.exists() || !value.contains(|c: char| c.is_ascii_uppercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn values(found: Vec<Found>) -> Vec<String> {
        let mut values: Vec<_> = found.into_iter().map(|(_, value)| value).collect();
        values.dedup();
        values
    }

    #[test]
    fn a_credential_is_found_however_a_setting_nests_it() {
        for (name, value) in [
            ("Authorization", "Bearer k-12+45"),
            ("OUTGOING", "Bearer k-12+45"),
            ("accountKey", "k-12+45"),
            ("HEADERS", r#"{"X-Api-Key": "k-12+45", "Accept": "json"}"#),
            ("HEADERS", r#"{"a": {"Authorization": "Bearer k-12+45"}}"#),
            ("HEADERS", "Accept: json\nAuthorization: Bearer k-12+45"),
            ("DB", "Server=db;User Id=app;Password=k-12+45;Pooling=true"),
            ("DB", "host=db password='k-12+45' sslmode=require"),
            (
                "DB",
                "jdbc:mysql://db/shop?user=app&password=k-12%2B45&ssl=1",
            ),
            ("DB", "postgres://app:k-12+45@db/shop"),
            ("TOKEN_URL", "https://example.com/v1?page=2&key=k-12%2B45"),
            ("argument", "curl -u bob:k-12+45 https://example.com"),
            ("user", "admin:k-12+45"),
            ("DB", "app:k-12+45@tcp(db:3306)/shop"),
            ("VARS", r#"[{"name": "DB_PASSWORD", "value": "k-12+45"}]"#),
            ("argument", "server --api-key k-12+45 --port 80"),
        ] {
            let mut found = values(in_setting(name, value));
            found.retain(|own| own != "k-12%2B45");
            assert_eq!(found, ["k-12+45"], "{value}");
        }
        let unescaped = in_setting("DB", "mysql://root:p#ss/w0rd@db/shop");
        assert_eq!(values(unescaped), ["p#ss/w0rd"]);
        for (name, value) in [
            ("MAX_TOKENS", "1000000"),
            ("SSH_KEY", "/keys/id_1"),
            ("SORT_KEY", "created_at"),
            ("PROFILE", "https://example.com:8080/users/@me"),
            ("PACKAGE", "sk-learn-compatible-tools"),
        ] {
            assert_eq!(in_setting(name, value), []);
        }
    }

    #[test]
    fn data_keeps_the_keys_and_tokens_that_open_nothing() {
        let data = json!({
            "key": "PROJ-1234", "nextPageToken": "CAoQAA12", "password": "is too short",
            "note": "Token: Expired", "session": {"access_token": "at-12345"},
            "text": "Your api_key=ak-12345.",
        });
        let found = [("in.access_token", "at-12345"), ("in.api_key", "ak-12345")];
        assert_eq!(
            in_result("in", &data),
            found.map(|(a, b)| (a.into(), b.into()))
        );
        for data in [
            json!({"password": 83749201, "maxToken": 100000}),
            json!({"password": {"value": "83749201"}}),
            json!(r#"{"api_keys": ["83749201"]}"#),
        ] {
            assert_eq!(values(in_result("in", &data)), ["83749201"], "{data}");
        }
        assert_eq!(
            values(in_result("token", &json!("at-12345\n"))),
            ["at-12345"]
        );
    }
}
