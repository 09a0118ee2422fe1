//! What each API accepts in names and schemas.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Chat,
    Responses,
    Anthropic,
    Ollama,
}

impl Api {
    /// The path to post to, given that of the base URL without a final slash.
    pub fn path(self, base: &str) -> String {
        match self {
            Self::Chat => format!("{base}/chat/completions"),
            Self::Responses => format!("{base}/responses"),
            Self::Anthropic => format!("{}/v1/messages", base.trim_end_matches("/v1")),
            Self::Ollama => format!("{}/api/chat", base.trim_end_matches("/v1")),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Dialect {
    pub api: Api,
    /// Ollama, through any of its APIs.
    pub ollama: bool,
    pub gemini: bool,
    /// OpenAI's own service, directly or on Azure, rather than something that imitates it.
    pub openai: bool,
}

pub const NAME_LENGTH: usize = 64;

// No match on the API has a catch-all arm, so a new API does not compile until each has its answer.
impl Dialect {
    /// The API as its own vendor serves it.
    pub fn of(api: Api) -> Self {
        Self {
            api,
            ollama: api == Api::Ollama,
            gemini: false,
            openai: matches!(api, Api::Chat | Api::Responses),
        }
    }

    pub fn max_tools(self) -> Option<usize> {
        match self.api {
            Api::Chat if self.ollama => None,
            Api::Chat if self.gemini => Some(512),
            Api::Chat => Some(128),
            Api::Responses | Api::Anthropic | Api::Ollama => None,
        }
    }

    pub fn accepts_name(self, name: &str) -> bool {
        match self.api {
            Api::Ollama => !name.is_empty(),
            Api::Chat | Api::Responses | Api::Anthropic => {
                fits(name, &['_', '-']) && !(self.gemini && starts_badly(name))
            }
        }
    }

    pub fn accepts_key(self, key: &str) -> bool {
        if self.gemini {
            return fits(key, &['_']) && !starts_badly(key);
        }
        match self.api {
            Api::Anthropic => fits(key, &['_', '-', '.']),
            Api::Chat | Api::Responses | Api::Ollama => true,
        }
    }

    pub fn follows_refs(self) -> bool {
        !self.ollama && !self.gemini
    }

    pub fn accepts_boolean_schemas(self) -> bool {
        match self.api {
            Api::Chat | Api::Responses => self.openai && !self.ollama,
            Api::Anthropic => !self.ollama,
            Api::Ollama => false,
        }
    }

    pub fn needs_items(self) -> bool {
        match self.api {
            Api::Chat | Api::Responses => true,
            Api::Anthropic | Api::Ollama => self.gemini,
        }
    }

    pub fn needs_properties(self) -> bool {
        match self.api {
            Api::Anthropic => self.ollama,
            Api::Chat | Api::Responses | Api::Ollama => true,
        }
    }
}

fn fits(name: &str, punctuation: &[char]) -> bool {
    (1..=NAME_LENGTH).contains(&name.len())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(&c))
}

fn starts_badly(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

/// `name` in the letters that every API takes, ending in `suffix`, within the length limit.
pub fn plain(name: &str, keep_hyphens: bool, suffix: &str) -> String {
    let keep = |c: char| c.is_ascii_alphanumeric() || (keep_hyphens && c == '-');
    let mut plain: String = name
        .chars()
        .map(|c| if keep(c) { c } else { '_' })
        .collect();
    if starts_badly(&plain) {
        plain.insert(0, '_');
    }
    plain.truncate(NAME_LENGTH - suffix.len());
    plain + suffix
}
