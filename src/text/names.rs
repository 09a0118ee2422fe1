//! Finds names: in text, by a glob, or from a misspelling.

use super::list;

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = folded(word);
    let allowed = match word.chars().count() {
        0..=3 => 0,
        4..=7 => 1,
        _ => 2,
    };
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &folded(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// A name without what its spellings differ in: `dry_run`, `dry-run` and `dryRun` are one.
pub fn folded(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}

/// Whether two texts differ only in case, or by one letter of one word. `order-17` and `order-18`
/// are two things, and so are `tenant-a` and `tenant-b`.
pub fn is_typo_of(a: &str, b: &str) -> bool {
    let lower_a = a.to_lowercase();
    let lower_b = b.to_lowercase();
    if lower_a == lower_b {
        return a != b;
    }
    differ_by_a_letter(&words(&lower_a), &words(&lower_b))
}

/// Whether some words of `text` are `part` but for one letter.
pub fn has_typo_of(text: &str, part: &str) -> bool {
    let part = words(&part.to_lowercase());
    !part.is_empty()
        && words(&text.to_lowercase())
            .windows(part.len())
            .any(|window| differ_by_a_letter(window, &part))
}

fn differ_by_a_letter(a: &[String], b: &[String]) -> bool {
    let differing: Vec<_> = a.iter().zip(b).filter(|(a, b)| a != b).collect();
    let [(word, other)] = differing[..] else {
        return false;
    };
    // Short words have too many real neighbours, such as `read` and `real`.
    let is_long = word.chars().count().max(other.chars().count()) >= 5;
    let are_letters = word.chars().chain(other.chars()).all(char::is_alphabetic);
    a.len() == b.len() && is_long && are_letters && strsim::osa_distance(word, other) == 1
}

/// "Did you mean `x`?", or the choices when none is near.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match nearest(word, candidates.clone()) {
        Some(candidate) => format!("Did you mean `{candidate}`?"),
        None => format!("The choices are: {}.", list(candidates, 60)),
    }
}

/// Whether `text` has `name` whole, not as part of a longer word or identifier.
pub fn mentions(text: &str, name: &str) -> bool {
    let joins = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    !name.is_empty()
        && text.match_indices(name).any(|(at, _)| {
            !text[..at].ends_with(joins) && !text[at + name.len()..].starts_with(joins)
        })
}

/// Lower-case words, with `camelCase` and `snake_case` taken apart.
pub fn words(text: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(text.len());
    let mut after_lower = false;
    for c in text.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.extend(c.to_lowercase());
    }
    spaced
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

/// `*` stands for any run of characters, and `?` for one.
pub fn glob_matches(pattern: &str, name: &str) -> bool {
    pattern == name
        || (pattern.contains(['*', '?']) && wildmatch::WildMatch::new(pattern).matches(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_what_is_near() {
        let keys = ["maxSteps", "model", "mcp"];
        assert_eq!(nearest("max_steps", keys), Some("maxSteps"));
        assert_eq!(nearest("modle", keys), Some("model"));
        assert_eq!(nearest("map", keys), None);
    }

    #[test]
    fn a_typo_is_one_letter_of_a_long_word() {
        assert!(is_typo_of("old poetyr", "old poetry") && is_typo_of("Poetry", "poetry"));
        assert!(has_typo_of("It is quill-4471.", "qiull-4471"));
        for (a, b) in [
            ("poetry", "poetry"),
            ("order17", "order18"),
            ("tenant-a", "tenant-b"),
            ("read", "real"),
            ("staging", "stage"),
            ("poetyr", "poetry club"),
        ] {
            assert!(!is_typo_of(a, b), "{a} {b}");
        }
    }

    #[test]
    fn a_name_inside_a_longer_one_is_no_mention() {
        assert!(mentions("Use `search-books`.", "search-books"));
        assert!(!mentions("Use search-books-v2", "search-books"));
    }
}
