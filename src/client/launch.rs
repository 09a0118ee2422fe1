//! From a test's config to the command, the environment and the folders of its client.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Value, json};

use super::presets::Preset;
use super::settings::Placeholders;
use super::skills;
use crate::config::{self, Config, Env, Skill};
use crate::failure::{Failure, Fault, Result};
use crate::files::{self, Readers};
use crate::model::Access;
use crate::process::Program;
use crate::redact::Secrets;
use crate::{json, text};

/// All that a client inherits: how to find programs, and how to reach its model from this network.
const INHERITED: &str = "PATH PATHEXT SystemRoot ComSpec USER LANG HTTPS_PROXY HTTP_PROXY ALL_PROXY \
    https_proxy http_proxy all_proxy NODE_EXTRA_CA_CERTS SSL_CERT_FILE";

static ANY_AGENT: LazyLock<Preset> = LazyLock::new(Preset::default);

/// A test's client, not started yet.
pub struct Launch {
    pub(super) preset: &'static Preset,
    pub(super) keys: config::Client,
    pub(super) secrets: Secrets,
    pub(super) dump: Option<PathBuf>,
    pub(super) skills: Vec<Skill>,
    access: Option<Access>,
    env: Env,
    /// The config's folder.
    base: PathBuf,
}

impl Launch {
    /// Needs neither the program nor a key, so that a replay can do without them.
    pub fn new(
        keys: &config::Client,
        config: &Config,
        env: &Env,
        secrets: &Secrets,
    ) -> Result<Self> {
        let (preset, access) = match (&keys.preset, &keys.command) {
            (Some(name), _) => (
                Preset::named(name)?,
                Some(Access::new(&config.model, env, secrets)?),
            ),
            (None, Some(_)) => (&*ANY_AGENT, None),
            (None, None) => {
                return Err(Failure::config("`client` has no `preset` and no `command`")
                    .hint("Write `client: claude-code`, or give an ACP agent's `command`."));
            }
        };
        let launch = Self {
            preset,
            keys: keys.clone(),
            secrets: secrets.clone(),
            dump: config.dump.clone(),
            skills: config.skills.clone(),
            access,
            env: env.clone(),
            base: std::path::absolute(Path::new(".").join(&config.base_path)).unwrap_or_default(),
        };
        launch.api_settings()?;
        if !launch.skills.is_empty() && preset.skills_in.is_none() {
            return Err(Failure::config(format!("we do not know where {} looks for skills", launch.name()))
                .hint("Remove `skills`, and put them in the `client.home` or `client.cwd` that you give it."));
        }
        if !launch.skills.is_empty() && preset.for_skills.is_null() && !keys.builtin_tools {
            return Err(Failure::config(format!("{} reads a skill only through its shell, which is off", launch.name()))
                .hint("Set `client.builtinTools: true`. It can then read your files and run commands, a skill's scripts too."));
        }
        let has_a_settings_file = preset
            .config_in
            .as_ref()
            .is_some_and(|place| place.variable.is_none());
        if keys.cwd.is_some()
            && keys.home.is_some()
            && (has_a_settings_file || !launch.skills.is_empty())
        {
            return Err(Failure::config(format!("{} reads its settings or skills from its home or its working folder, and we write into neither of yours", launch.name()))
                .hint("Remove `client.home` or `client.cwd`."));
        }
        // Only to learn the secrets. A variable that is not set is reported when it is needed.
        let _ = launch.own_env();
        Ok(launch)
    }

    /// The preset's name, or else the command.
    pub fn name(&self) -> &str {
        self.keys.preset.as_deref().unwrap_or(self.command())
    }

    fn command(&self) -> &str {
        self.keys.command.as_deref().unwrap_or(&self.preset.command)
    }

    /// Fails now if the client could not be started, before anything else is started for it.
    pub fn ready(&self) -> Result<()> {
        self.executable()?;
        if let Some(cwd) = self.cwd().filter(|cwd| !cwd.is_dir()) {
            return Err(Failure::config(format!("`client.cwd`, {}, is not a folder", cwd.display()))
                .hint("It is relative to the config file. A test's own copy of a folder is '{{sandbox}}'."));
        }
        match (self.home(), &self.access) {
            (Some(home), _) if !home.is_dir() => Err(Failure::config(format!(
                "`client.home`, {}, is not a folder",
                home.display()
            ))
            .hint("It is relative to the config file. Your own is '{{env.HOME}}'.")),
            (None, Some(Access { key: Err(why), .. })) => Err(why.clone()),
            _ => Ok(()),
        }
    }

    pub(super) fn time_limit(&self) -> Duration {
        let of_env = || self.env.get("REQUEST_TIMEOUT_MS")?.parse().ok();
        let own = self.keys.timeout.map(|ms| ms.get());
        Duration::from_millis(own.or_else(of_env).unwrap_or(300_000))
    }

    fn home(&self) -> Option<PathBuf> {
        Some(self.base.join(self.keys.home.as_ref()?))
    }

    fn cwd(&self) -> Option<PathBuf> {
        Some(self.base.join(self.keys.cwd.as_ref()?))
    }

    fn own_env(&self) -> Result<BTreeMap<String, String>> {
        let config::Client { env, env_envar, .. } = &self.keys;
        self.env
            .credentials("client.env", env, env_envar, &self.secrets)
    }

    pub(super) fn find(&self, program: &str) -> Option<PathBuf> {
        let own = self.keys.env.get("PATH").map(|path| &**path);
        which::which_in(program, own.or(self.env.get("PATH")), &self.base).ok()
    }

    fn executable(&self) -> Result<PathBuf> {
        let command = self.command();
        self.find(command).ok_or_else(|| {
            let hint = match self.keys.command {
                None => format!("Install it: {}", self.preset.install_command()),
                Some(_) => "`client.command` is the program alone. It is looked for on PATH, or from the config's folder when it has a slash.".into(),
            };
            let message = format!("the client is not installed: there is no program `{command}`");
            Failure::new(Fault::Client, message).hint(hint)
        })
    }

    /// The preset's settings for the first API that both it and the model's endpoint speak.
    fn api_settings(&self) -> Result<&Value> {
        let Some(access) = &self.access else {
            return Ok(&Value::Null);
        };
        let apis = &self.preset.apis;
        let shared = access.apis.iter().find_map(|api| apis.get(*api));
        shared.ok_or_else(|| {
            Failure::config(format!(
                "{} cannot use the model `{}`, since it speaks only the API {}",
                self.name(),
                access.model,
                text::list(apis.keys().filter(|api| !api.ends_with("-bearer")), 9)
            ))
            .hint(format!(
                "Give it a `model` such as `{}`.",
                self.preset.stand_ins[0]
            ))
        })
    }

    /// Fills the empty `folder` with the client's home, working folder and settings. Returns the
    /// program, and the `_meta` for its session.
    pub(super) fn prepare(&self, folder: &Path, servers: &[String]) -> Result<(Program, Value)> {
        let placeholders = Placeholders {
            access: self.access.as_ref(),
            servers,
        };
        let mut settings = placeholders.fill(&self.settings()?);
        let [own_home, own_cwd, temporary] = ["home", "work", "tmp"].map(|name| folder.join(name));
        for path in [&own_home, &own_cwd, &temporary] {
            std::fs::create_dir(path).map_err(|error| Failure::bug(&error.to_string()))?;
        }
        for (name, text) in &self.preset.home_files {
            files::write_whole(&own_home.join(name), text, Readers::Owner)?;
        }
        // Of the two folders that a client looks in, one that is ours.
        let searched = if self.keys.cwd.is_some() {
            &own_home
        } else {
            &own_cwd
        };
        if let Some(place) = &self.preset.skills_in {
            skills::copy(&self.skills, &searched.join(place))?;
        }

        let mut env = self.plain_env(&self.home().unwrap_or(own_home.clone()), &temporary);
        for (name, value) in json::entries(&settings["env"]) {
            env.insert(name.clone(), json::as_text(value).into_owned());
        }
        if let Some(place) = &self.preset.config_in {
            let mut value = settings["config"].to_string();
            if let Some(file) = &place.file {
                let path = if place.variable.is_some() {
                    folder
                } else {
                    searched
                }
                .join(file);
                files::write_whole(&path, &value, Readers::Owner)?;
                value = text_of(&path);
            }
            env.extend(place.variable.clone().map(|name| (name, value)));
        }
        if let Some(program) = &self.preset.program
            && let Some(path) = self.find(&program.name)
        {
            env.insert(program.variable.clone(), text_of(&path));
        }
        env.extend(self.own_env()?);

        let own_args = self.keys.args.iter().map(|arg| self.with_full_path(arg));
        let preset_args = self.preset.args.iter();
        let preset_args = preset_args.map(|arg| placeholders.fill_text(arg));
        let program = Program {
            command: text_of(&self.executable()?),
            args: own_args.chain(preset_args).collect(),
            env,
            cwd: self.cwd().unwrap_or(own_cwd),
        };
        Ok((program, settings["meta"].take()))
    }

    fn settings(&self) -> Result<Value> {
        let mut layers = vec![&self.preset.always];
        if !self.keys.builtin_tools {
            layers.push(&self.preset.without_builtin_tools);
            layers.extend((!self.skills.is_empty()).then_some(&self.preset.for_skills));
        }
        if self.access.as_ref().is_some_and(|own| own.key.is_ok()) {
            layers.push(self.api_settings()?);
        }
        let mut settings = json!({});
        for layer in layers.into_iter().filter(|layer| layer.is_object()) {
            json::merge(&mut settings, layer.clone());
        }
        Ok(settings)
    }

    fn plain_env(&self, home: &Path, temporary: &Path) -> BTreeMap<String, String> {
        let mut env = BTreeMap::new();
        for name in INHERITED.split_whitespace() {
            if let Some(value) = self.env.get(name) {
                env.insert(name.to_owned(), value.to_owned());
            }
        }
        let direct = self.env.get("NO_PROXY").or(self.env.get("no_proxy"));
        let direct = format!("{},127.0.0.1,localhost", direct.unwrap_or("::1"));
        for (names, value) in [
            ("HOME USERPROFILE", text_of(home)),
            ("TMPDIR TEMP TMP", text_of(temporary)),
            ("NO_PROXY no_proxy", direct),
        ] {
            env.extend(names.split(' ').map(|name| (name.into(), value.clone())));
        }
        env
    }

    /// The client runs in an empty folder, where `node agent.js` would not find its script.
    fn with_full_path(&self, argument: &str) -> String {
        let path = self.base.join(argument);
        if argument.contains(['.', '/']) && path.is_file() {
            text_of(&path)
        } else {
            argument.to_owned()
        }
    }
}

fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
