//! The `promptfoo-mcp-eval` command. Data goes to stdout, and progress and errors to stderr.

mod clients;
mod compare;
mod comparisons;
mod exec;
mod explore;
mod gate;
mod grader;
mod import;
mod init;
mod intents;
mod lint;
mod login;
mod optimize;
mod page;
mod plan;
mod proxy;
mod prune;
mod report;
mod schema;
mod source;
mod tools;

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::json;

use crate::failure::{Failure, Fault, Result};
use crate::redact::{Secrets, named_arguments};
use crate::text;

/// Shows how models read an MCP server's tools, and what to fix.
#[derive(Parser)]
#[command(name = "promptfoo-mcp-eval", version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 fine, 1 the check failed, 2 it could not run.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Explore(explore::Args),
    Report(report::Args),
    Gate(gate::Args),
    Compare(compare::Args),
    Optimize(optimize::Args),
    Lint(lint::Args),
    Tools(tools::Args),
    Clients(clients::Args),
    Plan(plan::Args),
    Intents(intents::Args),
    Import(import::Args),
    Grader(grader::Args),
    Prune(prune::Args),
    Login(login::Args),
    Proxy(proxy::Args),
    Exec(exec::Args),
    Schema(schema::Args),
}

/// The headings of `--help`, each with the first command under it.
const JOBS: [(&str, &str); 5] = [
    (
        "init",
        "From a server to a verdict (run `promptfoo eval -o results.json` before `report`)",
    ),
    ("compare", "Prove a change"),
    ("lint", "Inspect a server, with no model"),
    ("plan", "Look after a suite"),
    ("login", "Plumbing"),
];

/// clap has no headings for commands, so ours are put into the list that it makes.
fn with_commands_by_job(cli: clap::Command) -> clap::Command {
    let plain = cli
        .clone()
        .help_template("\n{subcommands}")
        .disable_help_subcommand(true)
        .render_help();
    let list = JOBS.iter().fold(
        format!("\n  {}", plain.to_string().trim()),
        |list, (first, job)| {
            list.replacen(
                &format!("\n  {first} "),
                &format!("\n\n{job}:\n  {first} "),
                1,
            )
        },
    );
    cli.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}{list}\n\nOptions:\n{{options}}{{after-help}}"
    ))
}

/// How a command that could run has ended.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Status {
    Fine = 0,
    CheckFailed = 1,
}

impl Status {
    fn of(passed: bool) -> Self {
        if passed {
            Self::Fine
        } else {
            Self::CheckFailed
        }
    }
}

fn rate(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|rate| (0.0..=1.0).contains(rate))
        .ok_or_else(|| "a rate is a number from 0 to 1, such as 0.9".into())
}

const COULD_NOT_RUN: u8 = 2;

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Runs the command for these arguments, the program's name excluded, and returns its exit status.
pub async fn run(mut arguments: Vec<String>) -> u8 {
    // promptfoo appends a prompt, which may look like a flag, and two JSON objects.
    if matches!(&arguments[..], [name, _, provider, _] if name == "exec" && provider.starts_with('{'))
    {
        arguments.insert(1, "--".into());
    }
    let typed = Secrets::default();
    for (name, value) in named_arguments(&arguments) {
        typed.add_named(name, value);
    }
    let wants_json = arguments
        .iter()
        .take_while(|word| *word != "--")
        .any(|word| word == "--json");
    let fail = |message: String, fault: Fault| {
        // A command that has printed its data has the error among it.
        if wants_json && !HAS_PRINTED.load(Ordering::Relaxed) {
            let _ = print(format!(
                "{:#}",
                json!({"error": typed.hide(&message), "fault": fault})
            ));
        }
        COULD_NOT_RUN
    };
    let mut command = Cli::command();
    // The list takes work to make, and only the program's own help shows it.
    if arguments
        .first()
        .is_none_or(|word| command.find_subcommand(word).is_none())
    {
        command = with_commands_by_job(command);
    }
    let parsed = command
        .try_get_matches_from(std::iter::once("promptfoo-mcp-eval".to_owned()).chain(arguments))
        .and_then(|matches| Cli::from_arg_matches(&matches));
    let cli = match parsed {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() {
                fail(error.to_string(), Fault::Config)
            } else {
                0
            };
        }
    };
    let ended = match cli.command {
        Command::Init(args) => args.run().await,
        Command::Explore(args) => args.run().await,
        Command::Tools(args) => args.run().await,
        Command::Lint(args) => args.run().await,
        Command::Clients(args) => args.run().await,
        Command::Proxy(args) => args.run().await,
        Command::Intents(args) => args.run().await,
        Command::Import(args) => args.run(),
        Command::Plan(args) => args.run().await,
        Command::Report(args) => args.run(),
        Command::Compare(args) => args.run(),
        Command::Gate(args) => args.run(),
        Command::Optimize(args) => args.run().await,
        Command::Grader(args) => args.run().await,
        Command::Prune(args) => args.run().await,
        Command::Exec(args) => args.run().await,
        Command::Schema(args) => args.run(),
        Command::Login(args) => args.run().await,
    };
    crate::process::reaper::reap_all();
    ended.map(|status| status as u8).unwrap_or_else(|failure| {
        note(typed.hide(&format!("error: {failure}")));
        fail(failure.to_string(), failure.fault)
    })
}

/// Writes data to stdout. A reader that stops early, as `head` does, is no error.
fn print(data: impl AsRef<str>) -> Result<()> {
    HAS_PRINTED.store(true, Ordering::Relaxed);
    let mut rest = format!("{}\n", data.as_ref().trim_end()).into_bytes();
    let mut stdout = std::io::stdout().lock();
    loop {
        match if rest.is_empty() {
            stdout.flush().map(|()| None)
        } else {
            stdout.write(&rest).map(Some)
        } {
            Ok(Some(written)) => drop(rest.drain(..written)),
            Ok(None) => return Ok(()),
            // Node puts a pipe into non-blocking mode.
            Err(error)
                if matches!(
                    error.kind(),
                    std::io::ErrorKind::WouldBlock | std::io::ErrorKind::Interrupted
                ) =>
            {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => return Ok(()),
            Err(error) => return Err(Failure::config(format!("cannot write the output: {error}"))),
        }
    }
}

/// Tells the person at the terminal something.
fn note(message: impl AsRef<str>) {
    let _ = writeln!(std::io::stderr(), "{}", text::visible(message.as_ref()));
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_flag_has_one_form_in_every_command() {
        let cli = Cli::command();
        let commands = cli.get_subcommands();
        let commands = commands.flat_map(|own| own.get_subcommands().chain([own]));
        let mut forms = BTreeMap::new();
        for flag in commands.flat_map(clap::Command::get_arguments) {
            let Some(name) = flag.get_long() else {
                continue;
            };
            // Each command's output is a file or a folder.
            let value = flag.get_value_names().filter(|_| name != "out");
            let form = (flag.get_short(), value, flag.get_action().takes_values());
            assert_eq!(*forms.entry(name).or_insert(form), form, "--{name}");
        }
        assert!(forms.len() > 30);
    }
}
