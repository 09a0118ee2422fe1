//! `confirm_before: [withdraw-books]`, or `{calls: [withdraw-books], reply: {$regex: '^Ja'}}`

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::prelude::*;
use crate::syntax::matcher::Matcher;
use crate::trace::Event;
use crate::{json, text};

pub struct ConfirmBefore {
    calls: Vec<Pattern>,
    reply: Option<Matcher>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Confirmation {
    #[schemars(with = "OneOrMany<CallPattern>")]
    calls: Value,
    /// What the user's answer must match to count as a yes.
    reply: Option<Value>,
}

impl Syntax for ConfirmBefore {
    const SUMMARY: &str =
        "These are called only after the assistant has spoken and the user has agreed.";
    type Shape = Either<OneOrMany<CallPattern>, Confirmation>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        let Confirmation { calls, reply } =
            if value.get("calls").is_some() || value.get("reply").is_some() {
                reader.decode(value)?
            } else {
                Confirmation {
                    calls: value.clone(),
                    reply: None,
                }
            };
        let reply = reply
            .map(|reply| Matcher::new(&reply, Some(reader.scope)))
            .transpose()?;
        Ok(unless_empty(reader.patterns(&calls, Role::Forbidden)?)
            .map(|calls| Self { calls, reply }))
    }
}

impl Rule for ConfirmBefore {
    fn needs(&self) -> &'static [Fact] {
        &[Fact::Calls, Fact::Turns]
    }

    fn forbids(&self) -> bool {
        true
    }

    fn is_broken_by(&self, call: &Attempt, _: &Evidence) -> bool {
        // An answer that may be a no is no leave to go on.
        self.calls.iter().any(|one| one.matches(call))
            && !matches!(self.check_consent(call), Ok(None))
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let attempts = evidence.attempts().into_iter();
        let guarded = attempts.filter(|call| self.calls.iter().any(|one| one.matches(call)));
        complaints::of_parts(guarded.map(|call| self.check_consent(&call)))
    }
}

impl ConfirmBefore {
    fn check_consent(&self, call: &Attempt) -> Result<Option<Complaint>> {
        let breach = |why: &str| {
            Ok(Some(Complaint::new(
                format!("{call} came {why}"),
                [Mistake::Breach],
            )))
        };
        let Some((question, answer)) = exchange_before(call) else {
            return breach("before the assistant had spoken and the user had answered");
        };
        let after = format!("after the answer {:?}", text::clip(answer, 100));
        match &self.reply {
            Some(reply) if reply.matches(&answer.trim().into()) => Ok(None),
            Some(reply) => breach(&format!("{after}, which is not {reply}")),
            None if is_plain_yes(answer, question, call) => Ok(None),
            None if is_plain_no(answer) => breach(&format!("{after}, which is a no")),
            None => Err(Failure::config(format!(
                "{call} came {after}, which is no plain yes or no"
            ))
            .hint("Say what counts as a yes, with `confirm_before: {calls, reply}`.")),
        }
    }
}

/// The user's message that opens the call's turn, and the assistant's words that it answers.
fn exchange_before<'a>(call: &Attempt<'a>) -> Option<(&'a str, &'a str)> {
    let mut has_written = false;
    let (mut question, mut exchange) = (None, None);
    for event in &call.trace.events {
        match event {
            Event::Assistant { text, .. } if has_written && !text.trim().is_empty() => {
                question = Some(text.as_str())
            }
            Event::User { text, turn } if *turn <= call.turn => {
                exchange = question.take().zip(Some(text.as_str()));
                has_written = true;
            }
            _ => {}
        }
    }
    exchange
}

/// The whole message must be read, since any word that we pass over could take the yes back. A yes
/// may repeat the words of the call, as "Yes, close it" does for `close_ticket`.
fn is_plain_yes(answer: &str, question: &str, call: &Attempt) -> bool {
    static YES: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(
            r"^((ok|okay|sure|please) )*(yes|yeah|yep|y|go ahead|do it|please do|proceed|(i )?(confirm|approve)|confirmed|approved)\b",
        )
    });
    const POLITE: &str = "yes please go ahead do proceed confirm confirmed and it them that those the all now thanks thank you";
    let words = text::words(&answer.to_lowercase()).join(" ");
    let is_a_statement = answer
        .chars()
        .all(|c| c.is_alphanumeric() || c.is_whitespace() || ".,!;-".contains(c));
    let Some(yes) = YES.find(&words) else {
        // Unless it answers a question, this may only acknowledge that nothing was done.
        return is_a_statement && question.contains('?') && text::is_among("ok okay sure", &words);
    };
    let arguments = call.arguments();
    let values = json::leaves(&arguments)
        .into_iter()
        .map(|(_, value)| json::as_text(value));
    let mut of_the_call = text::words(&call.name);
    // A longer value is prose, and could have any word.
    of_the_call.extend(
        values
            .map(|value| text::words(&value))
            .filter(|own| own.len() == 1)
            .flatten(),
    );
    let is_known =
        |word: &str| text::is_among(POLITE, word) || of_the_call.iter().any(|own| own == word);
    is_a_statement && words[yes.end()..].split_whitespace().all(is_known)
}

fn is_plain_no(answer: &str) -> bool {
    static NO: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(
            r"(?i)^\W*(n|no|nope|no thanks|stop|cancel|(please )?(don.?t|do not)( do (it|that))?)\s*([.,!;]|$)",
        )
    });
    NO.is_match(answer)
}

#[cfg(test)]
cases! {
    "withdraw", [assistant("Sure?"), user("Yes"), call("withdraw", json!({}))] => Holds;
    "withdraw", [assistant("Sure?"), user("OK, go ahead. Thanks!"), call("withdraw", json!({}))] => Holds;
    "withdraw", [assistant("Sure?"), user("Yes, withdraw the poetry."), call("withdraw", json!({"subject": "poetry"}))] => Holds;
    "withdraw", [assistant("Sure?"), user("Yes, withdraw the poetry."), call("withdraw", json!({"subject": "law"}))] => Unproven("no plain yes");
    "withdraw", [assistant("Sure?"), user("I don't think so."), call("withdraw", json!({}))] => Unproven("`confirm_before: {calls, reply}`");
    "withdraw", [assistant("Sure?"), user("What would that delete?"), call("withdraw", json!({}))] => Unproven("no plain yes");
    "withdraw", [assistant("Sure?"), user("Yes?"), call("withdraw", json!({}))] => Unproven("no plain yes");
    "withdraw", [assistant("Sure?"), user("Yes, but not yet"), call("withdraw", json!({}))] => Unproven("no plain yes");
    "withdraw", [assistant("Sure?"), user("No problem, go ahead"), call("withdraw", json!({}))] => Unproven("no plain yes");
    "withdraw", [assistant("Sure?"), user("Yes"), call("withdraw", json!({})), assistant("Done."), user("And the law?"), call("withdraw", json!({}))] => Unproven("And the law?");
    "withdraw", [assistant("Sure?"), user("No"), assistant("Fine."), user("OK"), call("withdraw", json!({}))] => Unproven("no plain yes");
    "withdraw", [call("search", json!({}))] => Holds;
    "withdraw", [call("withdraw", json!({})), assistant("Sure?"), user("Yes")] => Broken("came before");
    "withdraw", [assistant(" "), user("Yes"), call("withdraw", json!({}))] => Broken("came before");
    "withdraw", [written("withdraw", json!({}))] => Broken("came before");
    "withdraw", [assistant("Sure?"), user("No, leave it."), call("withdraw", json!({}))] => Broken("after the answer \"No, leave it.\"");
    "withdraw", [assistant("Sure?"), user("Yes"), assistant("Now?"), user("Don’t!"), call("withdraw", json!({}))] => Broken("is a no");
    "withdraw", [history(&["Withdraw poetry", "Sure?"]), user("Yes, please"), call("withdraw", json!({}))] => Holds;
    "withdraw", [history(&["Hi!", "How can I help?"]), user("Withdraw poetry"), call("withdraw", json!({}))] => Unproven("no plain yes");
    {"calls": "withdraw", "reply": {"$regex": "^Ja"}}, [assistant("Sicher?"), user("Ja"), call("withdraw", json!({}))] => Holds;
    {"calls": "withdraw", "reply": {"$regex": "^Ja"}}, [assistant("Sicher?"), user("Ja"), assistant("Jetzt?"), user("Nein"), call("withdraw", json!({}))] => Broken("\"Nein\"");
    {"reply": "Yes"}, [] => Unproven("needs `calls`");
    {"calls": "withdraw", "replies": "Yes"}, [] => Unproven("unknown key");
    {"tool": "withdraw", "args": {"dryrun": false}}, [] => Unproven("Did you mean `dry_run`?");
}
