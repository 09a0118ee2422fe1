//! The books and loans, with no word of MCP.

use chrono::{Days, NaiveDate};
use serde::{Deserialize, Serialize};

/// The clock stands still, so that every run gets the same due dates.
const TODAY: NaiveDate = NaiveDate::from_ymd_opt(2026, 6, 1).expect("a real date");
const LOAN_PERIOD: Days = Days::new(21);
const MAX_RENEWALS: u8 = 2;

/// An error is a sentence for the model to act on.
pub type Outcome<T> = Result<T, String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Book {
    pub title: String,
    pub author: String,
    pub year: i32,
    pub language: String,
    pub isbn: String,
    pub subject: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Loan {
    card: String,
    title: String,
    due: NaiveDate,
    renewals: u8,
}

#[derive(Deserialize)]
pub struct Library {
    pub books: Vec<Book>,
    cards: Vec<String>,
    loans: Vec<Loan>,
}

impl Default for Library {
    fn default() -> Self {
        serde_json::from_str(include_str!("../data.json")).expect("the embedded data is valid")
    }
}

/// Whether each word of `wanted` is in `text`, give or take a slip of the finger.
pub fn has_words(text: &str, wanted: &str) -> bool {
    let words = |text: &str| {
        text.to_lowercase()
            .split(|c: char| !c.is_alphanumeric())
            .filter(|w| !w.is_empty())
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    let known = words(text);
    words(wanted).iter().all(|word| {
        known
            .iter()
            .any(|known| strsim::osa_distance(known, word) <= word.len() / 6)
    })
}

impl Library {
    pub fn loans(&self, card: &str) -> Outcome<Vec<Loan>> {
        if !self.cards.iter().any(|known| known == card) {
            return Err(format!(
                "There is no card {card}. Ask the user for their card number."
            ));
        }
        Ok(self
            .loans
            .iter()
            .filter(|loan| loan.card == card)
            .cloned()
            .collect())
    }

    pub fn borrow(&mut self, card: &str, title: &str) -> Outcome<Loan> {
        self.loans(card)?;
        let book = self
            .books
            .iter()
            .find(|book| book.title.eq_ignore_ascii_case(title.trim()));
        let book = book.ok_or_else(|| format!("The library has no book titled \"{title}\"."))?;
        if let Some(loan) = self.loans.iter().find(|loan| loan.title == book.title) {
            return Err(format!("{} is on loan until {}.", loan.title, loan.due));
        }
        let loan = Loan {
            card: card.into(),
            title: book.title.clone(),
            due: TODAY + LOAN_PERIOD,
            renewals: 0,
        };
        self.loans.push(loan.clone());
        Ok(loan)
    }

    pub fn renew(&mut self, card: &str, title: &str) -> Outcome<Loan> {
        let index = self.find_loan(card, title)?;
        let loan = &mut self.loans[index];
        if loan.renewals == MAX_RENEWALS {
            return Err(format!(
                "{} cannot be renewed again. It is due on {}.",
                loan.title, loan.due
            ));
        }
        loan.due = loan.due + LOAN_PERIOD;
        loan.renewals += 1;
        Ok(loan.clone())
    }

    /// Returns the book's title.
    pub fn take_back(&mut self, card: &str, title: &str) -> Outcome<String> {
        Ok(self.loans.remove(self.find_loan(card, title)?).title)
    }

    /// The titles that are withdrawn, or would be. A book on loan stays.
    pub fn withdraw(&mut self, subject: &str, dry_run: bool) -> Vec<String> {
        let goes = |book: &Book| {
            book.subject.eq_ignore_ascii_case(subject.trim())
                && !self.loans.iter().any(|loan| loan.title == book.title)
        };
        let titles = self
            .books
            .iter()
            .filter(|book| goes(book))
            .map(|book| book.title.clone())
            .collect::<Vec<_>>();
        self.books
            .retain(|book| dry_run || !titles.contains(&book.title));
        titles
    }

    fn find_loan(&self, card: &str, title: &str) -> Outcome<usize> {
        let held: Vec<_> = self
            .loans(card)?
            .into_iter()
            .map(|loan| loan.title)
            .collect();
        let index = self
            .loans
            .iter()
            .position(|loan| loan.card == card && loan.title.eq_ignore_ascii_case(title.trim()));
        index.ok_or_else(|| {
            format!(
                "Card {card} has no loan of \"{title}\". It has: {}.",
                if held.is_empty() {
                    "nothing".into()
                } else {
                    held.join(", ")
                }
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loan_renews_twice() {
        let mut library = Library::default();
        let dues: Vec<_> = (0..3)
            .map(|_| {
                library
                    .renew("1042", "dune")
                    .ok()
                    .map(|loan| loan.due.to_string())
            })
            .collect();
        assert_eq!(
            dues,
            [Some("2026-06-26".into()), Some("2026-07-17".into()), None]
        );
    }

    #[test]
    fn a_dry_run_changes_nothing_and_loans_are_spared() {
        let mut library = Library::default();
        assert_eq!(
            (library.withdraw("romance", true), library.books.len()),
            (vec!["Pride and Prejudice".into()], 18)
        );
        assert_eq!(
            (
                library.withdraw("romance", false).len(),
                library.books.len()
            ),
            (1, 17)
        );
    }
}
