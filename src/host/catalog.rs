//! What a test offers its model: the servers' tools, filtered and under the overlay.

use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde_json::Value;

use super::primitives::Builtin;
use super::{overlay, read_only};
use crate::catalog::{self, ServerCatalog, Tool, Validator};
use crate::config::{Config, Overlay, Skill};
use crate::failure::{Failure, Result};
use crate::json;
use crate::runtime::cache::Cache;
use crate::text::{self, glob_matches};
use crate::trace::{
    CatalogNames, Outcome, PossibleOutcomes, ResultView, Search, ToolDefinition, ToolOrder,
    Warning, WarningCode,
};

#[derive(Default)]
pub struct ToolCatalog {
    /// The tools as the model reads them. A call names one by its index here.
    pub shown: Vec<Tool>,
    /// Those that the model has yet to search for.
    deferred: Vec<Tool>,
    /// What stands behind each of `shown`, and then each of `deferred`.
    pub(super) entries: Vec<Entry>,
    /// The servers' own tools among `shown`, for the trace. They stay in the listed order, so that
    /// the same words have the same hash.
    pub definitions: Arc<Vec<ToolDefinition>>,
    pub names: CatalogNames,
    pub instructions: String,
    /// The servers' tools that are kept from the model, as real clients keep them.
    pub app_only: Vec<String>,
    pub warnings: Vec<Warning>,
}

pub(super) struct Entry {
    /// In the server's own words.
    pub tool: Tool,
    /// Set when the tool is one of ours.
    pub builtin: Option<Builtin>,
    validator: OnceLock<Validator>,
}

impl Entry {
    pub fn validator(&self) -> &Validator {
        self.validator
            .get_or_init(|| Validator::new(self.tool.schema()))
    }
}

/// The last catalog, with its compiled schemas, under the JSON text of its [`CatalogInputs`].
/// Text, because `==` ignores the order of keys and a model does not.
pub type CatalogCache = Cache<String, Arc<ToolCatalog>>;

/// Globs, each with whether its tools are offered.
type Filter = [(String, bool)];

/// All that a catalog is made from.
#[derive(Serialize)]
pub struct CatalogInputs<'a> {
    servers: &'a [Arc<ServerCatalog>],
    has_servers: bool,
    fixed_tools: Option<&'a Value>,
    only: Option<&'a [String]>,
    excluded: &'a [String],
    /// By the server's name.
    client_filters: Vec<(&'a Option<String>, &'a Filter)>,
    stubbed: Vec<&'a str>,
    overlay: Option<&'a Overlay>,
    order: ToolOrder,
    /// Only for a shuffle, or no two tests could share a catalog.
    seed: Option<&'a str>,
    resources: bool,
    prompts: bool,
    /// With `toolSearch`, the tools that have been found.
    found: Option<Vec<&'a str>>,
    skills: &'a [Skill],
    result_view: ResultView,
    may_have_no_tools: bool,
    /// A real client decides for itself what its model sees of skills, and of an app's tools.
    is_proxied: bool,
    is_first: bool,
}

impl<'a> CatalogInputs<'a> {
    /// For a test's first catalog, which the names in the config are checked against.
    pub fn first(config: &'a Config, servers: &'a [Arc<ServerCatalog>]) -> Self {
        let mcp = config.mcp.as_ref();
        Self {
            servers,
            has_servers: mcp.is_some(),
            fixed_tools: config.tools.as_ref(),
            only: mcp.and_then(|mcp| mcp.tools.as_deref()),
            excluded: mcp.map_or(&[], |mcp| &mcp.exclude_tools),
            client_filters: (mcp.iter().flat_map(|mcp| mcp.servers()))
                .map(|server| (&server.name, &server.client_filter[..]))
                .collect(),
            stubbed: config.stubs.iter().map(|stub| stub.tool.as_str()).collect(),
            overlay: config.overlay.as_ref(),
            order: config.tool_order,
            seed: (config.tool_order == ToolOrder::Shuffled).then_some(&config.shuffle_seed),
            resources: config.resources && !config.is_proxied,
            prompts: config.prompts && !config.is_proxied,
            found: (config.tool_search && config.has_our_loop()).then(Vec::new),
            skills: &config.skills,
            result_view: if config.has_our_loop() {
                config.result_view
            } else {
                ResultView::Text
            },
            may_have_no_tools: config.resources || config.prompts,
            is_proxied: config.is_proxied,
            is_first: true,
        }
    }

    /// For a catalog after a change, which may have lost tools that the config names.
    pub fn later(
        config: &'a Config,
        servers: &'a [Arc<ServerCatalog>],
        searches: &'a [Search],
    ) -> Self {
        let mut inputs = Self::first(config, servers);
        inputs.is_first = false;
        if let Some(found) = &mut inputs.found {
            found.extend(
                searches
                    .iter()
                    .flat_map(|search| &search.found)
                    .map(String::as_str),
            );
        }
        inputs
    }

    pub fn cached(&self, cache: &CatalogCache) -> Result<Arc<ToolCatalog>> {
        cache.try_get(json::to_text(self), |_| self.build().map(Arc::new))
    }

    pub fn build(&self) -> Result<ToolCatalog> {
        let live: Vec<_> = self
            .servers
            .iter()
            .flat_map(|server| &server.tools)
            .collect();
        let fixed = self.fixed_tools_beside(&live)?;
        let mut catalog = ToolCatalog {
            names: CatalogNames {
                servers: self
                    .servers
                    .iter()
                    .map(|server| server.server.clone())
                    .collect(),
                overlay: self
                    .overlay
                    .is_some_and(|overlay| overlay.instructions.is_some()),
                resources: Builtin::ListResources.names(self.servers),
                prompts: Builtin::ListPrompts.names(self.servers),
                neighbours: (fixed.iter().filter(|_| self.has_servers))
                    .map(|tool| tool.name().to_owned())
                    .collect(),
                skills: self.skills.iter().map(|skill| skill.name.clone()).collect(),
                skills_hash: (!self.skills.is_empty())
                    .then(|| json::digest(Vec::from_iter(self.skills.iter().map(Skill::digest)))),
                result_view: self.result_view,
                ..CatalogNames::default()
            },
            instructions: self.instructions(),
            app_only: live
                .iter()
                .filter(|tool| tool.is_app_only())
                .map(|tool| tool.name().to_owned())
                .collect(),
            ..ToolCatalog::default()
        };
        if self.is_first {
            let all: Vec<_> = live.iter().copied().chain(&fixed).collect();
            catalog.warnings = self.check_names(&all)?;
        }
        for tool in live
            .iter()
            .copied()
            .filter(|tool| self.passes_filters(tool) && (self.is_proxied || !tool.is_app_only()))
            .chain(&fixed)
        {
            catalog.add(tool, self.overlay);
        }
        if self.resources {
            catalog.add_builtin(Builtin::ListResources);
            catalog.add_builtin(Builtin::ReadResource);
        }
        if self.prompts {
            catalog.add_builtin(Builtin::ListPrompts);
            catalog.add_builtin(Builtin::GetPrompt);
        }
        if self.is_first && self.has_servers && !self.may_have_no_tools && catalog.shown.is_empty()
        {
            return Err(nothing_on_offer(&live));
        }
        catalog.put_in_order(self.order, self.seed);
        if !self.skills.is_empty() && !self.is_proxied {
            catalog.add_helper(
                Builtin::LoadSkill,
                self.skills
                    .iter()
                    .map(|skill| format!("{}: {}", skill.name, text::one_line(&skill.description)))
                    .collect(),
            );
        }
        if let Some(found) = self
            .found
            .as_ref()
            .filter(|_| !catalog.definitions.is_empty())
        {
            catalog.defer_all_but(found);
        }
        Ok(catalog)
    }

    /// The tools of the `tools` key. A server's tool wins over one of the same name.
    fn fixed_tools_beside(&self, live: &[&Tool]) -> Result<Vec<Tool>> {
        let Some(given) = self.fixed_tools else {
            return Ok(Vec::new());
        };
        let mut fixed = catalog::read_tools(given).map_err(|failure| failure.within("`tools`"))?;
        catalog::check_limits(&fixed).map_err(|why| {
            Failure::config(why)
                .within("`tools`")
                .hint("Make the catalog smaller.")
        })?;
        fixed.retain(|tool| !live.iter().any(|live| live.name() == tool.name()));
        Ok(fixed)
    }

    fn passes_filters(&self, tool: &Tool) -> bool {
        let is_among = |globs: &[String]| globs.iter().any(|glob| glob_matches(glob, tool.name()));
        let of_its_client = self
            .client_filters
            .iter()
            .filter(|(server, _)| **server == tool.server);
        let deciding = of_its_client
            .flat_map(|(_, rules)| *rules)
            .rfind(|(glob, _)| glob_matches(glob, tool.name()));
        self.only.is_none_or(is_among)
            && !is_among(self.excluded)
            && deciding.is_none_or(|(_, is_offered)| *is_offered)
    }

    fn instructions(&self) -> String {
        if let Some(instructions) = self
            .overlay
            .and_then(|overlay| overlay.instructions.clone())
        {
            return instructions;
        }
        let own = self
            .servers
            .iter()
            .map(|server| server.instructions.as_str());
        own.filter(|text| !text.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// A misspelt stub or exclusion would let the real tool run, so that is an error. Any other filter
    /// that matches nothing may name a tool that has gone, so that is a warning.
    fn check_names(&self, tools: &[&Tool]) -> Result<Vec<Warning>> {
        let names = || tools.iter().map(|tool| tool.name());
        let matches_nothing = |glob: &str| !names().any(|name| glob_matches(glob, name));
        if let Some(glob) = self.stubbed.iter().find(|glob| matches_nothing(glob)) {
            return Err(Failure::config(format!(
                "a stub names `{glob}`, which is not in the catalog"
            ))
            .hint(text::suggest(glob, names())));
        }
        if let Some(overlay) = self.overlay {
            overlay::check(overlay, tools)?;
        }
        for glob in self.excluded.iter().filter(|glob| matches_nothing(glob)) {
            let mut offered = tools
                .iter()
                .filter(|tool| self.passes_filters(tool))
                .map(|tool| tool.name());
            let is_respelt = |name: &&str| glob_matches(&text::folded(glob), &text::folded(name));
            if let Some(meant) =
                text::nearest(glob, offered.clone()).or_else(|| offered.find(is_respelt))
            {
                return Err(Failure::config(format!(
                    "`exclude_tools` has `{glob}`, which matches nothing, so `{meant}` could run"
                ))
                .hint("Correct that entry, or remove it."));
            }
        }
        let mut warnings = Vec::new();
        for glob in self.only.unwrap_or_default().iter().chain(self.excluded) {
            if matches_nothing(glob) {
                let advice = text::suggest(glob, names());
                let message = format!("the tool filter `{glob}` matches nothing. {advice}");
                warnings.push(Warning::new(WarningCode::FilterUnmatched, message));
            }
        }
        Ok(warnings)
    }
}

impl ToolCatalog {
    /// The servers' own tools, in their own words.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> + Clone {
        self.entries
            .iter()
            .filter(|entry| entry.builtin.is_none())
            .map(|entry| &entry.tool)
    }

    /// Every tool as the model reads it, now or after a search, with the server's name for it.
    pub fn all(&self) -> impl Iterator<Item = (&str, &Tool)> + Clone {
        let own = self.entries.iter().map(|entry| entry.tool.name());
        own.zip(self.shown.iter().chain(&self.deferred))
    }

    /// The same without our own.
    pub(super) fn searchable(&self) -> impl Iterator<Item = (&str, &Tool)> {
        let all = self.all().zip(&self.entries);
        all.filter_map(|(tool, entry)| entry.builtin.is_none().then_some(tool))
    }

    /// The server's name for a tool, by its place in [`Self::all`].
    pub fn own_name(&self, index: usize) -> &str {
        self.entries[index].tool.name()
    }

    /// Whether that tool only helps the model to the others, and so is no choice among them.
    pub fn is_a_helper(&self, index: usize) -> bool {
        matches!(
            self.entries[index].builtin,
            Some(Builtin::SearchTools | Builtin::LoadSkill)
        )
    }

    pub fn possible_outcomes(&self, config: &Config) -> PossibleOutcomes {
        if !config.executes() {
            return PossibleOutcomes([("*".into(), vec![Outcome::NotExecuted])].into());
        }
        let mut all = PossibleOutcomes::default();
        for tool in self.tools() {
            let answering = config
                .stubs
                .iter()
                .filter(|stub| stub.append.is_none() && glob_matches(&stub.tool, tool.name()));
            let stubs: Vec<_> = answering.collect();
            let mut outcomes = if stubs.iter().any(|stub| stub.args.is_none()) {
                Vec::new()
            } else if self.names.neighbours.iter().any(|name| name == tool.name()) {
                vec![Outcome::NotExecuted]
            } else {
                read_only::outcomes(config, tool)
            };
            if !stubs.is_empty() {
                outcomes.push(Outcome::Stubbed);
            }
            if outcomes != PossibleOutcomes::SENT {
                all.0.insert(tool.name().to_owned(), outcomes);
            }
        }
        all
    }

    fn put_in_order(&mut self, order: ToolOrder, seed: Option<&str>) {
        let mut tools: Vec<_> = self.shown.drain(..).zip(self.entries.drain(..)).collect();
        match order {
            ToolOrder::Listed => {}
            ToolOrder::Reversed => tools.reverse(),
            ToolOrder::Shuffled => {
                // Each tool draws its own place, so a new tool or an overlay moves no other. Recordings
                // depend on this formula.
                tools.sort_by_cached_key(|(_, entry)| json::digest((seed, entry.tool.name())));
                let names = tools.iter().map(|(_, entry)| entry.tool.name().to_owned());
                self.names.shuffled = names.collect();
            }
        }
        self.names.order = order;
        (self.shown, self.entries) = tools.into_iter().unzip();
    }

    fn add(&mut self, tool: &Tool, overlay: Option<&Overlay>) {
        let shown = overlay::apply(
            overlay.and_then(|overlay| overlay.tools.get(tool.name())),
            tool,
        );
        Arc::make_mut(&mut self.definitions).push(ToolDefinition {
            name: tool.name().to_owned(),
            description: shown.description().to_owned(),
            input_schema: shown.schema().clone(),
            new_name: (shown.name() != tool.name()).then(|| shown.name().to_owned()),
        });
        self.names.tools.push(tool.name().to_owned());
        self.names
            .read_only
            .extend(tool.is_read_only().then(|| tool.name().to_owned()));
        self.names.overlay |= shown != *tool;
        if let Some(server) = tool
            .server
            .as_ref()
            .filter(|_| self.names.servers.len() > 1)
        {
            self.names
                .by_server
                .entry(server.clone())
                .or_default()
                .push(tool.name().to_owned());
        }
        self.shown.push(shown);
        self.entries.push(Entry {
            tool: tool.clone(),
            builtin: None,
            validator: OnceLock::new(),
        });
    }

    fn add_builtin(&mut self, builtin: Builtin) {
        self.add_helper(builtin, Vec::new());
    }

    /// `choices` end its description, a line each.
    fn add_helper(&mut self, builtin: Builtin, choices: Vec<String>) {
        let tool = builtin.tool(&choices, |name| {
            self.shown.iter().any(|tool| tool.name() == name)
        });
        self.shown.push(tool.clone());
        self.entries.push(Entry {
            tool,
            builtin: Some(builtin),
            validator: OnceLock::new(),
        });
    }

    /// What is found comes last, so that a model's cache keeps what stood before it.
    fn defer_all_but(&mut self, found: &[&str]) {
        let names = self
            .searchable()
            .map(|(_, shown)| shown.name().to_owned())
            .collect();
        self.add_helper(Builtin::SearchTools, names);
        let place = |entry: &Entry| match entry.builtin {
            Some(_) => Some(0),
            None => Some(1 + found.iter().position(|name| *name == entry.tool.name())?),
        };
        let mut tools: Vec<_> = self.shown.drain(..).zip(self.entries.drain(..)).collect();
        tools.sort_by_key(|(_, entry)| place(entry).unwrap_or(usize::MAX));
        (self.shown, self.entries) = tools.into_iter().unzip();
        self.deferred = self
            .shown
            .split_off(self.entries.iter().filter_map(place).count());
        self.names.tool_search = true;
    }
}

fn nothing_on_offer(live: &[&Tool]) -> Failure {
    if live.is_empty() {
        return Failure::server("the server lists no tools").hint(
            "To test its resources or prompts alone, set `resources: true` or `prompts: true`.",
        );
    }
    if live.iter().all(|tool| tool.is_app_only()) {
        return Failure::server("every tool of the server is only for its app")
            .hint("Add `model` to a tool's `_meta.ui.visibility`.");
    }
    let names = text::list(live.iter().map(|tool| tool.name()), 60);
    Failure::config(
        "`mcp.tools` and `mcp.exclude_tools`, or the filters of the client's config, leave no tool",
    )
    .hint(format!("The server has: {names}."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_new_connection_shares_the_catalog_only_if_it_lists_the_same_text() {
        let cache = CatalogCache::default();
        let config = Config::default();
        let catalog_of = |properties: Value| {
            let listed = json!({"name": "a", "inputSchema": {"properties": properties}});
            let server = ServerCatalog {
                tools: vec![Tool {
                    server: None,
                    listed,
                }],
                ..ServerCatalog::default()
            };
            CatalogInputs::first(&config, &[Arc::new(server)])
                .cached(&cache)
                .unwrap()
        };
        let first = catalog_of(json!({"x": {}, "y": {}}));
        assert!(Arc::ptr_eq(&first, &catalog_of(json!({"x": {}, "y": {}}))));
        assert!(!Arc::ptr_eq(&first, &catalog_of(json!({"y": {}, "x": {}}))));
    }
}
