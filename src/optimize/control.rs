//! The control: the held-out tests on the server as it was, but with today's data and checks.
//!
//! An outage that has ended, or a check that has become easier, looks just like a gain. It helps the
//! control too, so a gain must hold against that.

use std::collections::HashSet;

use serde_json::Value;

use super::folder::{Folder, RESULTS};
use super::trial::{self, Part, Runner};
use crate::failure::Result;
use crate::files::{self, Readers, Snapshot};
use crate::report::results::Results;
use crate::report::run::Run;
use crate::suite::{Suite, reach};

const CODE: &str = "held-out/code/snapshot.json";

pub fn keep_code(suite: &Suite, folder: &Folder) -> Result<()> {
    let code = Snapshot::of(&suite.real_folder(), reach::code_of_servers(suite));
    // The code may hold a secret, and be ignored for that.
    let path = folder.0.join(CODE);
    files::write_whole(&path.with_file_name(".gitignore"), "*\n", Readers::Anyone)?;
    files::write_json(&path, code, Readers::Owner)
}

/// The runs that show something, and how many do not. `start` has the first run of these tests.
pub async fn run(
    runner: &Runner<'_>,
    folder: &Folder,
    start: &Folder,
    tests: &[Value],
) -> Result<(Results, usize)> {
    let (own, base) = (folder.out_of_sight("control")?, runner.suite.real_folder());
    if !own.inner("recordings").0.exists() {
        start.snapshot().unpack(&own.0)?;
    }
    let (past, first) = (own.inner("past"), trial::read(start, RESULTS)?);
    let known: HashSet<_> = first.runs().flat_map(errors).collect();
    // A copy that cannot run would fail every test, and so agree with any gain.
    let is_void =
        |run: &Run| run.has_passed() != Some(true) && errors(run).any(|own| !known.contains(&own));
    let code: Option<Snapshot> = folder.read(CODE)?;
    let mut code = code.filter(|code| code.has_changed(&base));
    loop {
        past.remove()?;
        let folders = reach::folders_of_servers(runner.suite);
        let mirror = code.take().map(|own| own.mirror(&base, &folders, &past.0));
        if let Some(Err(_)) = mirror {
            continue;
        }
        runner.run(&own, tests, Part::Control(&past)).await?;
        let mut results = trial::read(&own, RESULTS)?;
        let all = results.runs().count();
        for column in &mut results.columns {
            column.runs.retain(|run| !is_void(run));
        }
        let void = all - results.runs().count();
        // Today's code under the old catalog can still show that descriptions made the gain.
        if void < all || mirror.is_none() {
            own.remove()?;
            return Ok((trial::counting_losses(results), void));
        }
    }
}

/// Each of a run's errors, in a form that is the same when its test meets it again.
fn errors(run: &Run) -> impl Iterator<Item = (String, String)> {
    let of_calls = run.tool_calls.iter().filter_map(|call| call.error.as_ref());
    let loss = run.is_lost().then(|| format!("{:?}", run.verdict()));
    let all = of_calls.map(|error| error.pattern.clone()).chain(loss);
    all.map(|error| (run.test.id.family.clone(), error))
}
