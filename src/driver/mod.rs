//! Plays a conversation against the tool host.
//!
//! [`conversation`] decides what the user says and when the test ends. A [`Driver`] plays the
//! assistant's side of each turn.

mod client_loop;
pub mod conversation;
mod limits;
mod model_loop;
pub mod opening;
mod reply;
pub mod user;

pub use client_loop::ClientLoop;
pub use model_loop::{ModelLoop, WireCache};

use crate::failure::{Result, StopReason};
use crate::host::{FormFiller, ToolHost};

pub trait Driver {
    /// Answers the user, with whatever calls to the host that takes, and adds its own words to the
    /// trace. `message` is `None` when the test's prompt already ends with the user's message.
    ///
    /// [`StopReason::Answered`] and [`StopReason::Refused`] hand the turn back to the user. Any other
    /// reason ends the test.
    async fn play_turn(
        &mut self,
        message: Option<&str>,
        host: &mut ToolHost<'_>,
        user: Option<&dyn FormFiller>,
    ) -> Result<StopReason>;

    /// Whether it is replaying a recording that has no more replies.
    fn is_out_of_replies(&self) -> bool {
        false
    }
}
