//! Gives a trace of version 1 today's shape. No other code knows that shape existed.
//!
//! The first of them have no `events`, and hold some facts only as text.

use super::views::{ChatLine, Role};
use super::{Call, Event, Outcome, Trace, VERSION, written};
use crate::content::without_thinking;
use crate::failure::StopReason;
use crate::limits;

pub fn upgrade(trace: &mut Trace, has_events: bool) -> serde_json::Result<()> {
    trace.trace_version = VERSION;
    trace.derive_missing_schemas();
    if has_events {
        return Ok(());
    }
    trace.events = events_of(trace)?;
    trace.recover_typed_fields();
    if trace.stop_reason == StopReason::Refused {
        let unrun = (trace.tool_calls.last()).filter(|call| call.outcome == Outcome::NotExecuted);
        trace.events.push(Event::Refusal {
            turn: trace.turns,
            step: unrun.map_or(0, |call| call.step),
        });
    }
    trace.written_calls = written_calls(trace);
    for call in &mut trace.verify {
        call.truncated = call.output.chars().count() > limits::RESULT_CHARS;
    }
    Ok(())
}

/// `messages` has what was said, and a line where each call stood.
fn events_of(trace: &Trace) -> serde_json::Result<Vec<Event>> {
    let lines: Vec<ChatLine> = match trace.messages.as_str() {
        "" => Vec::new(),
        messages => serde_json::from_str(messages)?,
    };
    let mut calls = trace.all_calls().into_iter().peekable();
    let event_of = |(primitive, call): (_, &Call)| {
        let index = (trace.calls_of(primitive).iter()).position(|own| std::ptr::eq(own, call));
        index.map(|index| Event::Call { primitive, index })
    };
    let mut events = Vec::new();
    let mut latest_turn = 0;
    for ChatLine {
        role,
        content: text,
        turn,
    } in lines
    {
        latest_turn = turn.unwrap_or(latest_turn);
        events.extend(match (role, turn) {
            (Role::User, Some(turn)) => Some(Event::User { text, turn }),
            (Role::Assistant, Some(turn)) => Some(Event::Assistant {
                text,
                turn,
                with_thinking: None,
            }),
            (Role::Assistant, None) => calls
                .next_if(|(_, call)| call.turn == latest_turn && text.contains(&call.name))
                .and_then(event_of),
            _ => None,
        });
    }
    events.extend(calls.filter_map(event_of));
    Ok(events)
}

fn written_calls(trace: &Trace) -> Vec<Call> {
    let names: Vec<_> = trace.catalog.tools.iter().map(String::as_str).collect();
    let mut calls = Vec::new();
    for event in &trace.events {
        let Event::Assistant {
            text,
            turn: turn @ 1..,
            ..
        } = event
        else {
            continue;
        };
        let last_call = trace.tool_calls.iter().rfind(|call| call.turn == *turn);
        for (index, input) in written::calls_in(&without_thinking(text), &names) {
            calls.push(Call {
                name: names[index].into(),
                input,
                turn: *turn,
                step: last_call.map_or(1, |call| call.step + 1),
                ..Call::default()
            });
        }
    }
    calls
}
