use std::process::ExitCode;

fn main() -> ExitCode {
    let runtime = promptfoo_mcp_eval::runtime();
    let arguments = std::env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let status = runtime.block_on(runtime.spawn(promptfoo_mcp_eval::cli::run(arguments)));
    runtime.shutdown_background();
    status.unwrap_or(2).into()
}
