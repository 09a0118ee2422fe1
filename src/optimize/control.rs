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

/// `before` and `after` have the runs of `tests`, which show `gain`.
pub async fn proof(
    runner: &Runner<'_>,
    [folder, before, after]: [&Folder; 3],
    (tests, gain): (&[Value], f64),
    judge: impl Fn([Results; 2]) -> Result<Proof>,
) -> Result<Proof> {
    let (work, mut trouble) = (folder.out_of_sight("control")?, None);
    let replay = async |name, first: &Folder, overlay, past: Past| {
        let own = work.inner(name);
        if !own.0.join(RESULTS).exists() {
            first.snapshot().unpack(&own.0)?;
        }
        let part = Part::Control(overlay, &past);
        runner.run(&own, tests, part).await.map(|_| own)
    };
    // A control that cannot work fails every test, and so would agree with any gain.
    let mut working = |own: Folder| -> Result<Results> {
        let (mut results, first) = (trial::read(&own, RESULTS)?, trial::read(before, RESULTS)?);
        trouble = outage::drop_new_errors(&mut results, &first);
        Ok(trial::counting_losses(results))
    };
    // Today's server with the old descriptions needs no copy, and shows what new ones gained.
    let (first, now) = (trial::results_in(before)?, trial::results_in(after)?);
    let undescribed = if first.words() == now.words() {
        trial::results_in(after)?
    } else {
        working(replay("words", before, &runner.first, Past::default()).await?)?
    };
    let mut best = judge([undescribed, now]);
    let rank = |proof: &Result<Proof>| proof.as_ref().ok().map(|own| (own.holds, own.gain()));
    let code: Option<Snapshot> = folder.read(CODE)?;
    if let Some(code) = code.filter(|_| rank(&best) < Some((true, gain)))
        && let Some(edit) = Edit::since(&code, runner.suite)?
    {
        // The new code runs in a copy too, so whatever a copy breaks is broken on both sides.
        let root = work.inner("copy");
        let copy = |code| root.remove().and_then(|()| edit.copy_with(code, &root.0));
        match copy(&edit.before) {
            Ok(past) => {
                let old = replay("old", before, &runner.first, past).await?;
                let new = replay("new", after, after, copy(&edit.after)?).await?;
                let of_code = judge([working(old)?, trial::results_in(&new)?]);
                if rank(&of_code) > rank(&best) {
                    best = of_code;
                }
            }
            Err(failure) => trouble = Some(failure.message),
        }
    }
    work.remove()?;
    match trouble.filter(|_| !best.as_ref().is_ok_and(|own| own.holds)) {
        Some(why) => Err(Failure::server(format!("the control shows nothing, since {why}"))
            .hint("If that is an outage, run this again once it is over. If your edit explains it, run `optimize finish` with --no-control.")),
        None => best,
    }
}
