//! Enters a model's words in the trace, and notices when they were meant as something else.

use crate::content::{Arguments, without_thinking};
use crate::failure::{Failure, Fault};
use crate::host::{FIXED_TOOLS, ToolCatalog, ToolHost};
use crate::model::message::{Finish, Reply, Turn};
use crate::model::wire::WireCatalog;
use crate::text;
use crate::trace::{Call, Event, Trace, Warning, WarningCode, written};
use crate::trace::{Outcome, Primitive};

pub fn enter(
    reply: &Reply,
    step: u32,
    wire: &WireCatalog,
    catalog: &ToolCatalog,
    trace: &mut Trace,
) {
    let turn = trace.turns;
    let has_calls = !reply.turn.calls.is_empty();
    if reply.finish == Finish::Refused {
        trace.events.push(Event::Refusal { turn, step });
    }
    if !reply.turn.text.trim().is_empty() || !has_calls {
        trace.events.push(Event::assistant(&reply.turn.text, turn));
    }
    let text = without_thinking(&reply.turn.text);
    if text.trim().is_empty() && !has_calls && reply.finish == Finish::Done {
        warn_of_silence(trace);
    }

    // The model may use the name that it was shown, or the server's own.
    let shown = wire.tools.iter().map(|tool| tool.name.as_str());
    let own = catalog.all().enumerate().map(|(index, (own, _))| {
        let is_the_same = wire.tools.get(index).is_some_and(|shown| shown.name == own);
        if is_the_same { "" } else { own }
    });
    let names: Vec<_> = shown.chain(own).collect();
    for (place, input) in written::calls_in(&text, &names) {
        let index = place.checked_sub(wire.tools.len()).unwrap_or(place);
        let mut arguments = Arguments::read(&input).0;
        let shown = wire.tools.get(index);
        if let Some(tool) = shown {
            tool.restore_names(&mut arguments);
        }
        let name = catalog.own_name(index);
        // Words about a call that was made, now or before, are no further attempt.
        let is_made_now = reply
            .turn
            .calls
            .iter()
            .any(|call| wire.find(&call.name) == Some(index));
        if !is_made_now && !catalog.is_a_helper(index) {
            enter_written(
                name,
                shown.map_or(name, |tool| &tool.name),
                &arguments,
                step,
                trace,
            );
        }
    }
}

/// A message that the model wrote through a real client.
pub fn enter_clients_words(text: &str, step: u32, host: &mut ToolHost) {
    let catalog = host.catalog();
    host.trace
        .events
        .push(Event::assistant(text, host.trace.turns));
    let mut names = Vec::new();
    for (index, tool) in catalog.shown.iter().enumerate() {
        let (server, name) = (tool.server.as_deref().unwrap_or(FIXED_TOOLS), tool.name());
        let prefixes = [
            "".into(),
            format!("{server}_"),
            format!("mcp_{server}_"),
            format!("mcp__{server}__"),
        ];
        names.extend(prefixes.map(|prefix| (format!("{prefix}{name}"), index)));
    }
    let shown: Vec<_> = names.iter().map(|(name, _)| name.as_str()).collect();
    for (place, input) in written::calls_in(&without_thinking(text), &shown) {
        let name = catalog.own_name(names[place].1);
        enter_written(
            name,
            shown[place],
            &Arguments::read(&input).0,
            step,
            host.trace,
        );
    }
}

/// A client's turn that ended with no words.
pub fn enter_silence(trace: &mut Trace) {
    trace.events.push(Event::assistant("", trace.turns));
    warn_of_silence(trace);
}

fn warn_of_silence(trace: &mut Trace) {
    let message = "the model ended a turn with no text and no call";
    trace.warn([Warning::new(WarningCode::EmptyReply, message)]);
}

fn enter_written(name: &str, shown_as: &str, arguments: &Arguments, step: u32, trace: &mut Trace) {
    let turn = trace.turns;
    let mut made = trace.tool_calls.iter();
    if made.any(|call| call.name == name && call.turn == turn && has_all_of(call, arguments)) {
        return;
    }
    trace.written_calls.push(Call {
        name: name.into(),
        input: arguments.as_given(),
        turn,
        step,
        ..Call::default()
    });
    let message = format!(
        "the model wrote what looks like a call to `{shown_as}` as text, so no call was made. \
         Its chat template may not support tools"
    );
    trace.warn([Warning::new(WarningCode::CallAsText, message)]);
}

/// A real client gets no more than the API's error, and its turn ends there. So does the test.
pub fn enter_bad_call(
    turn: &Turn,
    why: &str,
    step: u32,
    wire: &WireCatalog,
    catalog: &ToolCatalog,
    trace: &mut Trace,
) -> Failure {
    let names: Vec<_> = wire.tools.iter().map(|tool| tool.name.as_str()).collect();
    let written = written::calls_in(&turn.text, &names)
        .first()
        .map(|(index, _)| *index);
    let named = || {
        names
            .iter()
            .position(|name| turn.calls.iter().any(|call| call.name == *name))
    };
    let raw = match turn.calls.first() {
        Some(call) if turn.text.is_empty() => {
            crate::json::as_text(&call.arguments.as_given()).into_owned()
        }
        _ => turn.text.clone(),
    };
    if let Some(index) = written.or_else(named) {
        let mut call = Call {
            id: format!("rejected_{step}"),
            name: catalog.own_name(index).into(),
            server: catalog.shown[index].server.clone(),
            input: raw.as_str().into(),
            turn: trace.turns,
            step,
            ..Call::default()
        };
        call.set_result(Outcome::InvalidJson, true, why);
        trace.add_call(Primitive::Tool, call);
    } else if !raw.is_empty() {
        trace.events.push(Event::assistant(&raw, trace.turns));
    }
    let wrote = if raw.is_empty() || why.contains(&raw) {
        String::new()
    } else {
        format!("\nIt wrote: {}", text::clip(&raw, 1_000))
    };
    let what = if names.is_empty() {
        "gave a reply"
    } else {
        "made a call"
    };
    Failure::new(
        Fault::Model,
        format!("the model {what} that its API rejected: {why}{wrote}"),
    )
    .hint("A simpler schema or a clearer description may help. The request was not sent again.")
}

fn has_all_of(call: &Call, arguments: &Arguments) -> bool {
    crate::json::entries(&arguments.as_given())
        .all(|(name, value)| call.input.get(name) == Some(value))
}
