//! Who may do what, by token.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Member,
    Librarian,
}

#[derive(Clone, clap::Args)]
pub struct Tokens {
    /// The token of a member
    #[arg(
        long,
        env = "LIBRARY_MEMBER_TOKEN",
        default_value = "demo-member-token",
        hide_env_values = true
    )]
    member_token: String,
    /// The token of a librarian
    #[arg(
        long,
        env = "LIBRARY_LIBRARIAN_TOKEN",
        default_value = "demo-librarian-token",
        hide_env_values = true
    )]
    librarian_token: String,
}

impl Tokens {
    pub fn role_of(&self, token: &str) -> Option<Role> {
        let known = [
            (&self.member_token, Role::Member),
            (&self.librarian_token, Role::Librarian),
        ];
        known
            .into_iter()
            .find(|(known, _)| *known == token)
            .map(|(_, role)| role)
    }
}
