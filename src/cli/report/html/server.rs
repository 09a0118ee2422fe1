//! The server's side: tokens by tool, errors, and what no test exercised.

use maud::{Markup, html};

use crate::cli::page::{decimal, percent};
use crate::cli::report::wording;
use crate::report::server::ToolFigures;
use crate::report::summary::ServerSide;
use crate::text::count;

const TOOLS_OPEN: usize = 10;
const TOOLS: usize = 200;
const ERRORS: usize = 15;
const NAMES: usize = 100;

pub fn sections(server: &ServerSide) -> Markup {
    let (open, folded) = server.tools.split_at(server.tools.len().min(TOOLS_OPEN));
    let gaps = wording::gaps(server, NAMES);
    html! {
        @if !open.is_empty() {
            section #tools {
                h2 { "Result tokens by tool" }
                p.note { "Each tool's share of all that the server returned. Times are the median and the 95th percentile." }
                @for one in open { (tool(one, server)) }
                @if !folded.is_empty() {
                    details {
                        summary { (count(folded.len(), "more tool")) }
                        @for one in folded.iter().take(TOOLS) { (tool(one, server)) }
                        @if folded.len() > TOOLS { p.note { "And " (folded.len() - TOOLS) " more." } }
                    }
                }
            }
        }
        @if !server.error_texts.is_empty() {
            section #errors {
                h2 { "Errors" }
                p.note { "The model recovered if its next call to that tool succeeded." }
                dl {
                    @for error in server.error_texts.iter().take(ERRORS) {
                        dt {
                            strong { (wording::error_source(error)) } ": "
                            (count(error.count, "time")) ", " (error.recovered) " recovered"
                        }
                        dd.words { (error.text) }
                    }
                }
                @if server.error_texts.len() > ERRORS { p.note { "And " (server.error_texts.len() - ERRORS) " more." } }
            }
        }
        @if !gaps.is_empty() {
            section #coverage {
                h2 { "Not tested" }
                dl { @for (title, names) in &gaps { dt { strong { (title) } } dd { (names) } } }
            }
        }
    }
}

fn tool(tool: &ToolFigures, server: &ServerSide) -> Markup {
    let share = wording::share(tool, server);
    let tokens = &tool.result_tokens;
    html! {
        div.bar-row {
            div.name { (tool.name) }
            div.track aria-hidden="true" {
                span.fill style=(format!("width:{:.1}%", share.unwrap_or(0.0) * 100.0)) {}
            }
            div.figure { strong { (percent(share)) } }
            div.note {
                (count(tool.calls, "call"))
                @if tool.errors > 0 { " · " (count(tool.errors, "error")) }
                @if let Some(most) = tokens.max { " · " (tokens.total) " tokens: " (decimal(tokens.mean, 0)) " a result, at most " (most) }
                @if tool.latency_ms.p50.is_some() { " · " (wording::latency(tool)) }
            }
        }
    }
}
