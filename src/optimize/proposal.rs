//! The rewriter's part of an iteration. Each answer is stored, so that none is paid for twice.

use std::path::Path;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::brief::Brief;
use super::folder::stored;
use super::progress::{Focus, Progress};
use super::words::{self, Suggestion};
use super::{evidence, instructions, rewrite};
use crate::catalog::Tool;
use crate::config::Overlay;
use crate::failure::Result;
use crate::files::{self, Readers};
use crate::model::Model;
use crate::trace::Usage;

#[derive(Default, Serialize, Deserialize)]
pub struct Proposal {
    pub suggestions: Vec<Suggestion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<instructions::Change>,
    pub refused: Option<String>,
    /// A sentence for each part that was refused, in a proposal of several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    pub usage: Usage,
}

impl Proposal {
    pub fn over(&self, overlay: &Overlay) -> Overlay {
        let mut overlay = words::with(overlay, &self.suggestions);
        if let Some(change) = &self.instructions {
            overlay.instructions = Some(change.after.clone());
        }
        overlay
    }
}

pub struct Proposer<'a> {
    pub rewriter: &'a Model,
    pub tools: &'a [Tool],
    /// Absent when there are none to rewrite.
    pub instructions: Option<&'a str>,
    pub training: &'a [Value],
    pub requests: Vec<String>,
    pub concurrency: usize,
}

impl Proposer<'_> {
    pub async fn propose(
        &self,
        focus: &Focus,
        progress: &Progress,
        folder: &Path,
    ) -> Result<Proposal> {
        let proposal = match focus {
            Focus::Everything => self.for_everything(progress, folder).await?,
            _ => {
                self.for_part(focus, progress, &folder.join("proposal.json"))
                    .await?
            }
        };
        files::write_json(
            &folder.join("suggestions.json"),
            &proposal.suggestions,
            Readers::Anyone,
        )?;
        Ok(proposal)
    }

    /// Each tool that has failures is rewritten on its own, and so are the instructions.
    async fn for_everything(&self, progress: &Progress, folder: &Path) -> Result<Proposal> {
        let trouble = evidence::trouble(&progress.results, self.tools);
        let mut names: Vec<_> = trouble.into_iter().flat_map(|(names, _)| names).collect();
        names.sort();
        names.dedup();
        let mut parts: Vec<_> = names
            .into_iter()
            .map(|name| Focus::Tools(vec![name]))
            .collect();
        parts.extend(self.instructions.map(|_| Focus::Instructions));
        let mut asked = Vec::new();
        for (number, part) in (1..).zip(&parts) {
            let path = folder.join(format!("proposal-{number}.json"));
            asked.push(async move { self.for_part(part, progress, &path).await });
        }
        let answers: Vec<_> = futures::stream::iter(asked)
            .buffered(self.concurrency)
            .try_collect()
            .await?;

        let mut all = Proposal::default();
        for (part, answer) in parts.iter().zip(answers) {
            all.suggestions.extend(answer.suggestions);
            all.instructions = all.instructions.or(answer.instructions);
            all.usage = all.usage.plus(answer.usage);
            if let Some(why) = answer.refused {
                all.skipped
                    .push(format!("{part}: the rewrite was refused, since {why}"));
            }
        }
        if all.suggestions.is_empty() && all.instructions.is_none() {
            all.refused = Some("no part of it could be used".into());
        }
        Ok(all)
    }

    async fn for_part(&self, focus: &Focus, progress: &Progress, path: &Path) -> Result<Proposal> {
        if let Some(proposal) = stored(path)? {
            return Ok(proposal);
        }
        let proposal = match focus {
            Focus::Tools(names) => {
                self.for_tools(names, progress.tries(focus) > 1, progress)
                    .await?
            }
            _ => self.for_instructions(progress).await?,
        };
        files::write_json(path, &proposal, Readers::Anyone)?;
        Ok(proposal)
    }

    async fn for_tools(
        &self,
        focus: &[String],
        is_second_try: bool,
        progress: &Progress,
    ) -> Result<Proposal> {
        let brief = Brief {
            tools: self.tools,
            overlay: &progress.overlay,
            focus,
            examples: evidence::examples(&progress.results, self.training, self.tools, focus),
            attempts: &progress.rejected,
            is_second_try,
            requests: &self.requests,
        };
        let (answer, usage) = rewrite::propose(self.rewriter, &brief).await?;
        Ok(Proposal {
            refused: answer.as_ref().err().cloned(),
            suggestions: answer.unwrap_or_default(),
            usage,
            ..Proposal::default()
        })
    }

    async fn for_instructions(&self, progress: &Progress) -> Result<Proposal> {
        let brief = instructions::Brief {
            instructions: self.instructions.unwrap_or_default(),
            tools: self.tools,
            overlay: &progress.overlay,
            results: &progress.results,
            requests: &self.requests,
        };
        let (answer, usage) = instructions::propose(self.rewriter, &brief).await?;
        Ok(Proposal {
            refused: answer.as_ref().err().cloned(),
            instructions: answer.ok(),
            usage,
            ..Proposal::default()
        })
    }
}
