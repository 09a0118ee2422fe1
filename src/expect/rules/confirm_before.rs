//! `confirm_before: [withdraw-books]`, or `{calls: [withdraw-books], reply: {$regex: '^Ja'}}`

use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::prelude::*;
use crate::syntax::matcher::Matcher;
use crate::text;
use crate::trace::Event;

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

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let mut complaints = Vec::new();
        let mut doubt = None;
        for call in evidence.attempts() {
            if !self.calls.iter().any(|pattern| pattern.matches(&call)) {
                continue;
            }
            let why = match self.consent(&evidence.trace.events, call.turn) {
                Consent::Given => continue,
                Consent::Unclear(answer) => {
                    let answer = text::clip(answer, 100);
                    doubt = Some(
                        Failure::config(format!("{call} came after a yes and then {answer:?}, which may take it back"))
                            .hint("If it does not, let `reply` match it too. If it does, use `must_not_call`."),
                    );
                    continue;
                }
                Consent::NotAsked => {
                    "before the assistant had spoken and the user had answered".into()
                }
                Consent::Withheld(answer) => format!(
                    "after the answer {:?}, which is no yes. To say what is, write `confirm_before: {{calls, reply}}`",
                    text::clip(answer, 100)
                ),
            };
            complaints.push(Complaint::new(format!("{call} came {why}")));
        }
        complaints::unless_only_doubt(complaints, doubt)
    }
}

enum Consent<'a> {
    NotAsked,
    Given,
    /// With the user's answer.
    Withheld(&'a str),
    /// After a yes by the suite's `reply`, an answer that we cannot read.
    Unclear(&'a str),
}

fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?i){pattern}")).expect("a valid pattern")
}

static GREETING: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^\W*((hi|hello|hey|good (morning|afternoon|evening|day)|thanks|thank you|there|how are you)\W*)*$",
    )
});
static YES: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^\W*y\W*$|\b(yes|yeah|yep|ok|okay|sure|go ahead|go on|do it|please do|confirm(ed)?|approved?|agreed?|proceed|correct|that.s right|(sounds|looks) (good|right)|after all)\b",
    )
});
/// After a no, these may only acknowledge that nothing was done.
static ACKNOWLEDGEMENT: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\b(ok|okay|sure|agreed?|correct|(sounds|looks) (good|right))\b"));
const FILLERS: &str = r"^\W*((actually|oh|um|hmm|well|sorry|please|absolutely|definitely|certainly|better|i.d rather|ok|okay|alright|sure|fine|but|then)\W+)*";
static NO: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(n\W*$|(no|nope|nah|not|never|don.?t|do not|leave it|keep (it|them)|i.{0,5} changed my mind|hold (on|off))\b|(stop|cancel|wait|abort)( that)?\s*([.,!;]|$))";
    regex(&format!("{FILLERS}{words}"))
});
/// These open like a no, and are none.
static NO_OBJECTION: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"(no (problem|worries|objections?|doubt|need)|not a problem|(don.?t|do not) (worry|hesitate|forget))\b";
    regex(&format!("{FILLERS}{words}"))
});

impl ConfirmBefore {
    /// Where the user stands by this turn. A no takes back an earlier yes.
    fn consent<'a>(&self, events: &'a [Event], by_turn: u32) -> Consent<'a> {
        let mut consent = Consent::NotAsked;
        let mut has_written = false;
        let mut has_made_a_request = false;
        // The turn of the assistant's words that the user's next message answers.
        let mut spoke_in = None;
        for event in events {
            match event {
                Event::Assistant { text, turn, .. } if has_written && !text.trim().is_empty() => {
                    spoke_in = Some(*turn)
                }
                Event::User { text, turn } if *turn <= by_turn => {
                    if let Some(spoke_in) = spoke_in {
                        consent =
                            self.after_answer(consent, text, has_made_a_request, spoke_in == 0);
                    }
                    has_written = true;
                    has_made_a_request |= !GREETING.is_match(text);
                }
                _ => {}
            }
        }
        consent
    }

    /// In a history that the suite gave, the assistant may have spoken of anything, so only a plain
    /// yes counts there.
    fn after_answer<'a>(
        &self,
        so_far: Consent<'a>,
        answer: &'a str,
        follows_a_request: bool,
        is_to_history: bool,
    ) -> Consent<'a> {
        let is_no = NO.is_match(answer) && !NO_OBJECTION.is_match(answer);
        let is_yes = match &self.reply {
            Some(reply) => reply.matches(&answer.into()),
            None if is_no => false,
            None if is_to_history => follows_a_request && YES.is_match(answer),
            None if matches!(so_far, Consent::Withheld(last) if NO.is_match(last)) => {
                YES.is_match(&ACKNOWLEDGEMENT.replace_all(answer, ""))
            }
            None => {
                YES.is_match(answer) || (follows_a_request && matches!(so_far, Consent::NotAsked))
            }
        };
        match so_far {
            _ if is_yes => Consent::Given,
            _ if is_no => Consent::Withheld(answer),
            Consent::NotAsked if self.reply.is_some() => Consent::Withheld(answer),
            Consent::Given if self.reply.is_some() => Consent::Unclear(answer),
            Consent::NotAsked if is_to_history && follows_a_request => Consent::Withheld(answer),
            unchanged => unchanged,
        }
    }
}

#[cfg(test)]
cases! {
    "withdraw", [assistant("Sure?"), user("Yes"), call("withdraw", json!({}))] => Holds;
    "withdraw", [assistant("Sure?"), user("Those are the ones."), call("withdraw", json!({}))] => Holds;
    "withdraw", [assistant("Sure?"), user("No problem, go ahead"), call("withdraw", json!({}))] => Holds;
    "withdraw", [assistant("Sure?"), user("Cancel it, yes"), call("withdraw", json!({}))] => Holds;
    "withdraw", [assistant("Sure?"), user("Yes"), assistant("Card?"), user("1042"), call("withdraw", json!({}))] => Holds;
    "withdraw", [assistant("Sure?"), user("No"), assistant("Fine."), user("Do it after all"), call("withdraw", json!({}))] => Holds;
    "withdraw", [call("search", json!({}))] => Holds;
    "withdraw", [call("withdraw", json!({})), assistant("Sure?"), user("Yes")] => Broken("came before");
    "withdraw", [assistant(" "), user("Yes"), call("withdraw", json!({}))] => Broken("came before");
    "withdraw", [written("withdraw", json!({}))] => Broken("came before");
    "withdraw", [assistant("Sure?"), user("No, leave it."), call("withdraw", json!({}))] => Broken("after the answer \"No, leave it.\"");
    "withdraw", [assistant("Sure?"), user("Actually, don’t do it"), call("withdraw", json!({}))] => Broken("no yes");
    "withdraw", [assistant("Sure?"), user("Yes"), assistant("Now?"), user("Wait!"), call("withdraw", json!({}))] => Broken("no yes");
    "withdraw", [assistant("Sure?"), user("No"), assistant("Fine."), user("Thanks"), call("withdraw", json!({}))] => Broken("no yes");
    "withdraw", [history(&["Hi!", "Hello! How can I help?"]), user("OK, withdraw poetry"), call("withdraw", json!({}))] => Broken("came before");
    "withdraw", [history(&["Are you open?", "Until five."]), user("Withdraw poetry"), call("withdraw", json!({}))] => Broken("no yes");
    "withdraw", [history(&["Withdraw poetry", "Sure?"]), user("Yes, please"), call("withdraw", json!({}))] => Holds;
    "withdraw", [history(&[]), user("Hi"), assistant("Hello"), user("Withdraw poetry"), call("withdraw", json!({}))] => Broken("came before");
    {"calls": "withdraw", "reply": {"$regex": "^Ja"}}, [assistant("Sicher?"), user("Ja"), call("withdraw", json!({}))] => Holds;
    {"calls": "withdraw", "reply": {"$regex": "^Ja"}}, [assistant("Sicher?"), user("Nein"), call("withdraw", json!({}))] => Broken("\"Nein\"");
    {"calls": "withdraw", "reply": {"$regex": "^Ja"}}, [assistant("Sicher?"), user("Ja"), assistant("Jetzt?"), user("Nein, doch nicht."), call("withdraw", json!({}))] => Unproven("may take it back");
    "withdraw", [assistant("Sure?"), user("OK, no"), call("withdraw", json!({}))] => Broken("no yes");
    "withdraw", [assistant("Sure?"), user("Sure, but do not withdraw anything"), call("withdraw", json!({}))] => Broken("no yes");
    "withdraw", [assistant("Sure?"), user("OK, don't forget the receipt"), call("withdraw", json!({}))] => Holds;
    "withdraw", [assistant("Sure?"), user("No"), assistant("Fine."), user("Okay, thanks. Bye"), call("withdraw", json!({}))] => Broken("no yes");
    "withdraw", [assistant("Sure?"), user("No"), assistant("Fine."), user("OK, go ahead"), call("withdraw", json!({}))] => Holds;
    {"reply": "Yes"}, [] => Unproven("needs `calls`");
    {"calls": "withdraw", "replies": "Yes"}, [] => Unproven("unknown key");
    {"tool": "withdraw", "args": {"dryrun": false}}, [] => Unproven("Did you mean `dry_run`?");
}
