//! The control: the held-out tests without the change, but with today's data and checks.
//!
//! An outage that has ended, or a check that has become easier, looks just like a gain. It helps the
//! control too, so a gain must hold against that.

use serde_json::Value;

use super::folder::{Folder, RESULTS};
use super::proof::Proof;
use super::trial::{self, Part, Runner};
use crate::config::Past;
use crate::failure::{Failure, Result};
use crate::files::{self, Readers, Snapshot};
use crate::report::outage;
use crate::report::results::Results;
use crate::suite::copy::Edit;
use crate::suite::{Suite, reach};

const CODE: &str = "held-out/code/snapshot.json";

pub fn keep_code(suite: &Suite, folder: &Folder) -> Result<()> {
    let code = Snapshot::of(&suite.real_folder(), reach::code_of_servers(suite));
    // The code may hold a secret, and be ignored for that.
    let path = folder.0.join(CODE);
    files::write_whole(&path.with_file_name(".gitignore"), "*\n", Readers::Anyone)?;
    files::write_json(&path, code, Readers::Owner)
}

/// `before` and `after` have the runs of `tests`. With `words`, the old descriptions are put back.
pub async fn proof(
    runner: &Runner<'_>,
    [folder, before, after]: [&Folder; 3],
    (tests, words): (&[Value], bool),
    judge: impl Fn([Results; 2]) -> Result<Proof>,
) -> Result<Proof> {
    let work = folder.out_of_sight("control")?;
    let replay = async |name, first: &Folder, overlay, past: Past| {
        let own = work.inner(name);
        if !own.0.join(RESULTS).exists() {
            first.snapshot().unpack(&own.0)?;
        }
        let part = Part::Control(overlay, &Past { words, ..past });
        runner.run(&own, tests, part).await.map(|_| own)
    };
    // A control that cannot work fails every test, and so would agree with any gain.
    let verdict = |control: &Folder, changed: &Folder| -> Result<Result<Proof, String>> {
        let mut results = trial::read(control, RESULTS)?;
        let error = outage::drop_new_errors(&mut results, &trial::read(before, RESULTS)?);
        let proof = judge([trial::counting_losses(results), trial::results_in(changed)?]);
        match error.filter(|_| !proof.as_ref().is_ok_and(|own| own.holds)) {
            Some(error) => Ok(Err(error)),
            None => proof.map(Ok),
        }
    };
    let first = trial::results_in(before)?;
    let code = folder.read(CODE)?.ok_or_else(|| {
        Failure::config(format!("{CODE}, the start's copy of the code, is missing"))
            .hint("Finish where you started, or add --no-control.")
    })?;
    let is_reworded = first.words() != trial::results_in(after)?.words();
    let mut of_code = None;
    if let Some(edit) = Edit::since(&code, runner.suite)? {
        work.inner("copies").remove()?;
        of_code = Some(match edit.copies(&work.inner("copies").0) {
            Ok([old, new]) => {
                let old = replay("old", before, &runner.first, old).await?;
                let new = replay("new", after, after, new).await?;
                if judge([first, trial::results_in(&new)?])?.holds {
                    verdict(&old, &new)?
                } else {
                    Err("the new code does not gain in a copy of the project".into())
                }
            }
            Err(failure) => Err(failure.message),
        });
    }
    // Without the old code, today's server can still show what new descriptions gained.
    let of_words = async || match is_reworded.then(Past::default) {
        Some(past) => verdict(&replay("words", before, &runner.first, past).await?, after),
        None => judge([trial::results_in(after)?, trial::results_in(after)?]).map(Ok),
    };
    let proof = match of_code {
        Some(Ok(proof)) => Ok(proof),
        Some(Err(why)) => of_words().await?.ok().filter(|own| own.holds).ok_or(why),
        None => of_words().await?,
    };
    work.remove()?;
    proof.map_err(|why| Failure::server(format!("the control shows nothing, since {why}"))
        .hint("If that is an outage, run this again once it is over. If you know that only your edit differs since the start, run `optimize finish` with --no-control."))
}
