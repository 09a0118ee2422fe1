//! Finds a value in a sentence or in a tool's result.

use regex::Regex;

/// In any case. `3` is not found in `13`, `3.5` or `-3`, nor `Ann` in `Anna`.
pub fn whole_words(value: &str) -> Regex {
    // Scripts without spaces have no edge to look for. In JSON text a line ends with `\n`.
    const EDGE: &str = r"[^\p{Latin}\p{Greek}\p{Cyrillic}\d_]";
    let number = super::regex(r"([0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+)(\.[0-9]+)?");
    let value = value.trim();
    let literal = |text: &str| {
        let spaces = super::regex(r"\s+");
        spaces
            .replace_all(&regex::escape(text), r"\s+")
            .into_owned()
    };
    let mut numbers = number.captures_iter(value);
    let pattern = match (numbers.next(), numbers.next()) {
        // An amount is the same with or without its commas and its last zeros.
        (Some(only), None) => {
            let digits: Vec<_> = only[1].chars().filter(char::is_ascii_digit).collect();
            let groups: Vec<_> = digits.rchunks(3).rev().map(String::from_iter).collect();
            let fraction = match only
                .get(2)
                .map(|own| own.as_str()[1..].trim_end_matches('0'))
            {
                None | Some("") => r"(\.0+)?".into(),
                Some(digits) => format!(r"\.{digits}0*"),
            };
            let span = only.get_match().range();
            let [before, after] = [&value[..span.start], &value[span.end..]].map(literal);
            format!("{before}{}{fraction}{after}", groups.join(",?"))
        }
        _ => literal(value),
    };
    let before = match value.chars().next() {
        Some('0'..='9') => format!(r"^|[{EDGE}--[.,\-]]|\\[nt]|\D,|\pL[.-]"),
        Some(first) if first.is_alphabetic() => format!(r"^|{EDGE}|\\[nt]"),
        _ => String::new(),
    };
    let after = match value.chars().last() {
        Some('0'..='9') => format!(r"$|[{EDGE}--[.,]]|[.,]($|\D)"),
        Some(last) if last.is_alphabetic() => format!("$|{EDGE}"),
        _ => String::new(),
    };
    let builder = regex::RegexBuilder::new(&format!("(?i)({before}){pattern}({after})"))
        .size_limit(usize::MAX)
        .build();
    builder.expect("the value is escaped")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_however_it_is_set_off_and_never_inside_another() {
        for (value, hits, misses) in [
            (
                "3",
                "3|It is **3**.|T-3|#3, #4|a,3,b|3.00|共3个",
                "13|3.5|-3|1,3|3rd|1.3",
            ),
            ("1200.5", "$1,200.50|1200.5", "1200|1200.55|11200.5"),
            (
                "Ann Lee",
                "ann  lee's|x\\nAnn Lee,12",
                "Joann Lee|Ann Leeds",
            ),
            ("a.md", "`docs/a.md`.", "data.md|a.mdx|aXmd"),
        ] {
            let pattern = whole_words(value);
            for text in hits.split('|') {
                assert!(pattern.is_match(text), "{value} in {text}");
            }
            for text in misses.split('|') {
                assert!(!pattern.is_match(text), "{value} not in {text}");
            }
        }
    }
}
