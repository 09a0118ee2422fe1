use super::Status;
#[derive(clap::Args)]
pub struct Args {}
impl Args {
    pub(super) fn run(self) -> crate::failure::Result<Status> {
        super::print("")?;
        Ok(Status::CheckFailed)
    }
}
