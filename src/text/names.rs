//! Finds names: in text, by a glob, or from a misspelling.

use super::list;

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let word = fold(word);
    let allowed = match word.chars().count() {
        0..=3 => 0,
        4..=7 => 1,
        _ => 2,
    };
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &fold(candidate)), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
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
    fn a_name_inside_a_longer_one_is_no_mention() {
        assert!(mentions("Use `search-books`.", "search-books"));
        assert!(!mentions("Use search-books-v2", "search-books"));
    }
}
