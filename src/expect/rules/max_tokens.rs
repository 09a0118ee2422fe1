//! `max_tokens: 4000`

use super::prelude::*;

pub struct MaxTokens(usize);

impl Syntax for MaxTokens {
    const SUMMARY: &str =
        "The model under test read and wrote at most this many tokens, over all its requests.";
    type Shape = Either<usize, String>;

    fn read(value: &Value, reader: &Reader) -> Result<Option<Self>> {
        reader.refuse_in_turn()?;
        Ok(reader.count(value)?.map(Self))
    }
}

impl Rule for MaxTokens {
    fn needs(&self) -> &'static [Fact] {
        &[Fact::Tokens]
    }

    fn check(&self, evidence: &Evidence) -> Result<Vec<Complaint>> {
        let used = evidence.trace.usage.model.total;
        if used > self.0 as u64 {
            let text = format!("expected at most {} tokens, got {used}", self.0);
            return Ok(vec![Complaint::new(text, [])]);
        }
        if (used == 0 && !evidence.trace.solution) || evidence.trace.usage_is_partial {
            return Err(
                Failure::config("the model's API did not count the tokens of every reply").hint(
                    "Use an endpoint that reports `usage`. Some do so only without `stream`.",
                ),
            );
        }
        Ok(Vec::new())
    }

    fn calls_needed(&self) -> usize {
        0
    }
}

#[cfg(test)]
cases! {
    100, [tokens(60), tokens(40)] => Holds;
    99, [tokens(60), tokens(40)] => Broken("at most 99 tokens, got 100");
    100, [tokens(60), tokens(0)] => Unproven("did not count");
    50, [tokens(60), tokens(0)] => Broken("got 60");
    100, [] => Unproven("did not count");
    "lots", [] => Unproven("must be a whole number");
}
