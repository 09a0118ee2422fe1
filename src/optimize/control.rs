//! The control: the held-out tests without the change, but with today's data and checks.
//!
//! An outage that has ended, or a check that has become easier, looks just like a gain. It helps the
//! control too, so a gain must hold against that.

use std::time::SystemTime;

use serde_json::Value;

use super::folder::{Folder, OVERLAY, RESULTS};
use super::proof::Proof;
use super::trial::{self, Part, Runner};
use super::words::Words;
use crate::config::Past;
use crate::failure::{Failure, Result};
use crate::files::{self, Readers};
use crate::report::outage;
use crate::report::results::Results;
use crate::suite::edit::{Edit, Original};
use crate::suite::{Suite, reach};

const CODE: &str = "held-out/code/snapshot.json";

pub fn keep_original(suite: &Suite, words: &Words, out: &Folder, began: SystemTime) -> Result<()> {
    let original = Original::of(suite, &words.catalog(), &out.0, began);
    // The code may hold a secret, and be ignored for that.
    let path = out.0.join(CODE);
    files::write_whole(&path.with_file_name(".gitignore"), "*\n", Readers::Anyone)?;
    files::write_json(&path, original, Readers::Owner)
}

/// The verdict against one way to undo the change, or why that way shows nothing.
type Finding = Result<Proof, String>;

pub struct Control<'a> {
    pub runner: &'a Runner<'a>,
    pub tests: &'a [Value],
    /// Where those ran at the start, and with the change.
    pub runs: [&'a Folder; 2],
    pub work: Folder,
    pub say: fn(String),
    pub judge: &'a (dyn Fn([Results; 2]) -> Result<Proof> + Sync),
}

impl Control<'_> {
    /// `words` are the server's own, then and now. Each way undoes only a part of a change, so the
    /// gain is proven if it holds against one.
    pub async fn proof(&self, out: &Folder, words: [&Words; 2]) -> Result<Proof> {
        let original: Original = out.read(CODE)?.ok_or_else(|| {
            Failure::config(format!("{CODE}, the start's copy of the code, is missing"))
                .hint("Finish where you started, or add --no-control.")
        })?;
        let (catalogs, [before, after]) = (words.map(Words::catalog), self.runs);
        let edit = original.edit(self.runner.suite, catalogs.each_ref(), &out.0)?;
        let mut found = Vec::new();
        if !edit.files().is_empty() {
            (self.say)(format!("It undoes all that changed in {}.", edit.names()));
            found.push(self.with_old_code(&edit).await?);
        }
        // A copy that listed the old descriptions has undone those too, so its verdict is final.
        let today = trial::results_in(after)?;
        let old_code = trial::results_in(&self.work.inner("old"));
        let had_old_words = old_code.is_ok_and(|old| old.words() != today.words());
        let is_settled = had_old_words && found.iter().any(Result::is_ok);
        let is_reworded = edit.is_rewording && today.listed.has_one_server();
        let has_overlay = self.runner.first.read::<Value>(OVERLAY)? != after.read(OVERLAY)?;
        for (undone, applies) in [("words", is_reworded), ("overlay", has_overlay)] {
            if applies && !is_settled && !found.iter().any(holds) {
                let past = Past::in_place(undone == "words");
                found.push(self.compare(&self.replay(undone, before, past).await?, after)?);
            }
        }
        files::remove_folder(&self.work.0)?;
        if found.is_empty() {
            let project = reach::project_of(&self.runner.suite.real_folder());
            let project = project.display();
            (self.say)(format!("It finds no edit to undo in {project}."));
            // With nothing to undo, today's run is its own control, and shows no gain.
            return (self.judge)([today, trial::results_in(after)?]);
        }
        found.swap_remove(found.iter().position(holds).unwrap_or(0)).map_err(|why| {
            Failure::server(format!("the control shows nothing, since {why}"))
                .hint("If that is an outage, run this again once it is over. If you know that only your edit differs since the start, run `optimize finish` with --no-control.")
        })
    }

    async fn with_old_code(&self, edit: &Edit) -> Result<Finding> {
        let ([before, after], copies) = (self.runs, self.work.0.join("copies"));
        files::remove_folder(&copies)?;
        let [old, new] = match edit.copies(self.runner.suite, &copies) {
            Ok(both) => both,
            Err(failure) => return Ok(Err(failure.message)),
        };
        let old = self.replay("old", before, old).await?;
        let finding = self.compare(&old, after)?;
        if !holds(&finding) {
            return Ok(finding);
        }
        // A copy that cannot work fails every test, and so would agree with any gain.
        let new = self.replay("new", after, new).await?;
        if !holds(&self.compare(before, &new)?) {
            return Ok(Err(edit.why_no_gain()));
        }
        self.compare(&old, &new)
    }

    async fn replay(&self, name: &str, run: &Folder, past: Past) -> Result<Folder> {
        let own = self.work.inner(name);
        if !own.0.join(RESULTS).exists() {
            run.snapshot().unpack(&own.0)?;
        }
        let has_own = run.0.join(OVERLAY).exists();
        let part = Part::Control(if has_own { run } else { &self.runner.first }, &past);
        self.runner.run(&own, self.tests, part).await.map(|_| own)
    }

    fn compare(&self, control: &Folder, changed: &Folder) -> Result<Finding> {
        let mut results = trial::read(control, RESULTS)?;
        let doubt = outage::drop_new_errors(&mut results, &trial::read(self.runs[0], RESULTS)?);
        let proof = (self.judge)([trial::counting_losses(results), trial::results_in(changed)?]);
        match doubt.filter(|_| !proof.as_ref().is_ok_and(|own| own.holds)) {
            Some(doubt) => Ok(Err(doubt)),
            None => proof.map(Ok),
        }
    }
}

fn holds(finding: &Finding) -> bool {
    finding.as_ref().is_ok_and(|proof| proof.holds)
}
