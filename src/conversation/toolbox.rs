//! What the model is offered: the servers' tools, filtered and overlaid, in its API's form.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::overlay;
use super::primitives::Builtin;
use crate::catalog::{self, Tool, Validator};
use crate::config::{Config, Overlay, Step};
use crate::failure::{Failure, Result};
use crate::mcp::Offer;
use crate::memo::Memo;
use crate::model::dialect::Dialect;
use crate::model::wire::WireCatalog;
use crate::text::{self, glob_matches};
use crate::trace::{CatalogSeen, Warning};

pub struct Item {
    /// In the server's own words.
    pub tool: Arc<Tool>,
    pub builtin: Option<Builtin>,
    validator: OnceLock<Validator>,
}

impl Item {
    fn new(tool: Tool, builtin: Option<Builtin>) -> Self {
        Self { tool: tool.into(), builtin, validator: OnceLock::new() }
    }

    pub fn validator(&self) -> &Validator {
        self.validator.get_or_init(|| Validator::new(self.tool.schema()))
    }
}

#[derive(Default)]
pub struct Toolbox {
    /// In the order of `wire.tools`.
    pub items: Vec<Item>,
    pub wire: WireCatalog,
    /// The words that the model is shown for each of `names`, under that name.
    pub definitions: Arc<Vec<Value>>,
    pub instructions: String,
    pub warnings: Vec<Warning>,
}

/// All that a toolbox is made from, so that equal recipes can share one.
#[derive(PartialEq)]
pub struct Recipe {
    /// The offers' addresses and the text of `tools`: `==` ignores the order of keys, and a model does not.
    exactly: (Vec<usize>, Option<String>),
    offers: Vec<Arc<Offer>>,
    dialect: Dialect,
    /// The config's names are checked against the first catalog. A later one may have lost tools.
    is_first: bool,
    tools: Option<Value>,
    has_servers: bool,
    only: Option<Vec<String>>,
    excluded: Vec<String>,
    stubbed: Vec<String>,
    overlay: Option<Overlay>,
    resources: bool,
    prompts: bool,
}

impl Recipe {
    pub fn new(config: &Config, offers: &[Arc<Offer>], dialect: Dialect, is_first: bool) -> Self {
        let addresses = offers.iter().map(|offer| Arc::as_ptr(offer).addr()).collect();
        Self {
            exactly: (addresses, config.tools.as_ref().map(Value::to_string)),
            offers: offers.to_vec(),
            dialect,
            is_first,
            tools: config.tools.clone(),
            has_servers: config.mcp.is_some(),
            only: config.mcp.as_ref().and_then(|mcp| mcp.tools.clone()),
            excluded: config.mcp.iter().flat_map(|mcp| mcp.exclude_tools.clone()).collect(),
            stubbed: config.stubs.iter().map(|stub| stub.tool.clone()).collect(),
            overlay: config.overlay.clone(),
            resources: config.resources,
            prompts: config.prompts,
        }
    }
}

pub type Shelf = Memo<Recipe, Arc<Toolbox>>;

impl Toolbox {
    pub fn new(recipe: &Recipe) -> Result<Self> {
        let Recipe { ref offers, dialect, is_first, .. } = *recipe;
        let fixed = recipe
            .tools
            .as_ref()
            .map_or(Ok(Vec::new()), catalog::read_tools)
            .map_err(|failure| failure.within("`tools`"))?;
        catalog::check_limits(&fixed)
            .map_err(|why| Failure::config(why).within("`tools`").hint("Make the catalog smaller."))?;
        let live: Vec<_> = offers.iter().flat_map(|offer| &offer.tools).collect();
        let fixed: Vec<_> =
            fixed.iter().filter(|tool| !live.iter().any(|live| live.name() == tool.name())).collect();
        let warnings =
            if is_first { check_names(recipe, &[&live[..], &fixed].concat())? } else { Vec::new() };

        let any = |patterns: &[String], tool: &Tool| {
            patterns.iter().any(|pattern| glob_matches(pattern, tool.name()))
        };
        let passes =
            |tool: &&Tool| recipe.only.iter().all(|only| any(only, tool)) && !any(&recipe.excluded, tool);
        let mut items: Vec<_> = live
            .iter()
            .copied()
            .filter(passes)
            .chain(fixed)
            .map(|tool| Item::new(tool.clone(), None))
            .collect();
        let entry =
            |item: &Item| recipe.overlay.as_ref().and_then(|overlay| overlay.tools.get(item.tool.name()));
        let mut shown: Vec<_> = items.iter().map(|item| overlay::apply(entry(item), &item.tool)).collect();
        let define = |(item, shown): (&Item, &Tool)| {
            let mut words = shown.words();
            words["name"] = item.tool.name().into();
            words
        };
        let definitions = Arc::new(items.iter().zip(&shown).map(define).collect());

        let resources =
            [Builtin::ListResources, Builtin::ReadResource].into_iter().filter(|_| recipe.resources);
        for builtin in
            resources.chain([Builtin::ListPrompts, Builtin::GetPrompt].into_iter().filter(|_| recipe.prompts))
        {
            let tool = builtin.tool(|name| shown.iter().any(|tool| tool.name() == name));
            shown.push(tool.clone());
            items.push(Item::new(tool, Some(builtin)));
        }
        if is_first && items.is_empty() && recipe.has_servers {
            return Err(match live.is_empty() {
                true => Failure::server("the server lists no tools").hint(
                    "To test its resources or prompts alone, set `resources: true` or `prompts: true`.",
                ),
                false => Failure::config("`mcp.tools` and `mcp.exclude_tools` leave no tool").hint(format!(
                    "The server has: {}.",
                    text::list(live.iter().map(|tool| tool.name()), 60)
                )),
            });
        }
        let own: Vec<_> =
            offers.iter().map(|offer| offer.instructions.as_str()).filter(|text| !text.is_empty()).collect();
        let instructions = recipe
            .overlay
            .as_ref()
            .and_then(|overlay| overlay.instructions.clone())
            .unwrap_or_else(|| own.join("\n\n"));
        Ok(Self { wire: WireCatalog::new(&shown, dialect)?, items, definitions, instructions, warnings })
    }

    /// The server's names of the tools on offer.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.items.iter().filter(|item| item.builtin.is_none()).map(|item| item.tool.name())
    }
}

/// A misspelt stub would let the real tool run, so that is an error. A filter in an existing suite
/// may name a tool that has gone, so that is a warning.
fn check_names(recipe: &Recipe, tools: &[&Tool]) -> Result<Vec<Warning>> {
    let names = || tools.iter().map(|tool| tool.name());
    let is_unmatched = |pattern: &&String| !names().any(|name| glob_matches(pattern, name));
    if let Some(pattern) = recipe.stubbed.iter().find(is_unmatched) {
        return Err(Failure::config(format!("a stub names `{pattern}`, which is not in the catalog"))
            .hint(text::suggest(pattern, names())));
    }
    recipe.overlay.iter().try_for_each(|words| overlay::check(words, tools))?;
    let filters = recipe.only.iter().flatten().chain(&recipe.excluded);
    let warn = |pattern: &String| {
        Warning::new(
            "filter_unmatched",
            format!("the tool filter `{pattern}` matches nothing. {}", text::suggest(pattern, names())),
        )
    };
    Ok(filters.filter(is_unmatched).map(warn).collect())
}

/// The tool that a `setup` or `verify` step names. Filters hide tools from the model only.
pub fn tool_of_step(offers: &[Arc<Offer>], key: &str, step: &Step) -> Result<Tool> {
    let tools = || {
        offers
            .iter()
            .flat_map(|offer| &offer.tools)
            .filter(|tool| step.server.is_none() || tool.server == step.server)
    };
    match tools().filter(|tool| tool.name() == step.tool).collect::<Vec<_>>()[..] {
        [tool] => Ok(tool.clone()),
        [] => Err(Failure::config(format!("`{key}` names `{}`, which no server has", step.tool))
            .hint(text::suggest(&step.tool, tools().map(Tool::name)))),
        _ => Err(Failure::config(format!("`{key}` names `{}`, which several servers have", step.tool))
            .hint("Add `server: NAME` to that step.")),
    }
}

/// What is on offer beside the tools.
pub fn others_on_offer(offers: &[Arc<Offer>]) -> CatalogSeen {
    CatalogSeen {
        servers: offers.iter().map(|offer| offer.server.clone()).collect(),
        resources: Builtin::ListResources.names(offers),
        prompts: Builtin::ListPrompts.names(offers),
        ..CatalogSeen::default()
    }
}
