//! Finds a catalog's descriptions in files. One that stands there whole was written, and is not made
//! from live data, which may change with no edit.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::{json, text};

const KEYS: &str = "description instructions";
/// Any file may have a shorter text by chance.
const TELLING_LETTERS: usize = 10;

type Texts = BTreeSet<String>;

/// The descriptions and instructions of a catalog, before and after a change.
pub struct Wording {
    sides: [Texts; 2],
    all: Vec<String>,
    search: AhoCorasick,
    /// Nothing else differs, such as a name or an `enum`.
    is_all_that_differs: bool,
}

impl Wording {
    pub fn of(catalogs: [&Value; 2]) -> Self {
        let [(old, old_rest), (new, new_rest)] = catalogs.map(|own| {
            let (mut texts, mut rest) = (Texts::new(), own.clone());
            take_texts(&mut rest, &mut texts);
            texts.remove("");
            (texts, rest)
        });
        let all = Vec::from_iter(old.union(&new).cloned());
        let search = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&all)
            .expect("a catalog is within its limits");
        Self {
            is_all_that_differs: old_rest == new_rest,
            sides: [old, new],
            all,
            search,
        }
    }

    /// The texts in these files, in their order. One inside a longer one does not count.
    pub fn in_files<'a>(&self, files: impl IntoIterator<Item = &'a Vec<u8>>) -> Vec<&str> {
        let in_file = |content: &Vec<u8>| {
            let content = letters(&encoding_rs::UTF_8.decode(content).0);
            let found = self.search.find_iter(&content);
            Vec::from_iter(found.map(|own| self.all[own.pattern()].as_str()))
        };
        files.into_iter().flat_map(in_file).collect()
    }

    /// Whether this text, when a file has it, shows the file to be a source of the catalog.
    pub fn is_telling(text: &str) -> bool {
        text.len() >= TELLING_LETTERS
    }

    pub fn is_new(&self, text: &str) -> bool {
        !self.sides[0].contains(text)
    }

    /// Whether the code's own change is the whole of the catalog's: each text that went was taken
    /// out of the code, and each that came was put in. The lists are those of [`Self::in_files`].
    pub fn was_rewritten(&self, before: &[&str], after: &[&str]) -> bool {
        let is_more_in = |more: &[&str], fewer: &[&str], text: &String| {
            let count = |all: &[&str]| all.iter().filter(|own| **own == text).count();
            count(more) > count(fewer)
        };
        let [old, new] = &self.sides;
        self.is_all_that_differs
            && before != after
            && (old.difference(new)).all(|text| is_more_in(before, after, text))
            && (new.difference(old)).all(|text| is_more_in(after, before, text))
    }
}

fn take_texts(value: &mut Value, texts: &mut Texts) {
    match value {
        Value::Array(items) => {
            for own in items {
                take_texts(own, texts);
            }
        }
        Value::Object(object) => object.retain(|key, own| {
            // An object is a parameter of that name.
            let is_text = text::is_among(KEYS, key) && !own.is_object();
            if is_text {
                texts.extend(json::strings(own).into_iter().map(letters));
            } else {
                take_texts(own, texts);
            }
            !is_text
        }),
        _ => {}
    }
}

/// Its letters and digits, which quotes, escapes and line breaks leave as they are.
fn letters(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| text::regex(r"\\+(?:[nrt]|u([[:xdigit:]]{4}))"));
    let meant = |escape: &Captures| {
        let code = escape.get(1).map(|own| own.as_str());
        String::from_iter(code.and_then(|own| char::from_u32(u32::from_str_radix(own, 16).ok()?)))
    };
    let plain = ESCAPE.replace_all(text, meant);
    plain.chars().filter(|own| own.is_alphanumeric()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn was_rewritten(catalogs: [Value; 2], code: [&str; 2]) -> bool {
        let wording = Wording::of(catalogs.each_ref());
        let [before, after] = code.map(|own| wording.in_files([&own.as_bytes().to_vec()]));
        wording.was_rewritten(&before, &after)
    }

    fn described(texts: [&[&str]; 2]) -> [Value; 2] {
        texts.map(|all| all.iter().map(|own| json!({"description": own})).collect())
    }

    #[test]
    fn a_written_description_is_found_however_its_code_quotes_it() {
        let old = "Finds a book.";
        for (new, code) in [
            (
                "Finds a book. By title.",
                "'Finds a book. ' +\n 'By title.'",
            ),
            ("Finds a", "/// Finds\n/// a"),
            ("Sucht\nBücher", r#""Sucht\nB\u00fccher""#),
            (r"Split at \n, don't", r"'Split at \\n, don\'t'"),
            ("", ""),
        ] {
            assert!(was_rewritten(described([&[old], &[new]]), [old, code]));
        }
        let swapped = described([&["Adds.", "Drops."], &["Drops.", "Adds."]]);
        assert!(was_rewritten(swapped, ["Adds. Drops.", "Drops. Adds."]));
    }

    #[test]
    fn a_description_that_follows_live_data_was_not_rewritten() {
        for (texts, code) in [
            (
                ["In: ", "Books in: art"],
                ["`In: ${all}`", "`Books in: ${all}`"],
            ),
            (["Down.", "Finds it."], ["'Finds it.' : 'Down.'"; 2]),
            (
                ["Down.", "Gets it."],
                ["'Finds it.' : 'Down.'", "'Gets it.' : 'Down.'"],
            ),
        ] {
            assert!(!was_rewritten(described([&[texts[0]], &[texts[1]]]), code));
        }
        let with_choices = [
            json!({"description": "Old.", "enum": []}),
            json!({"description": "New.", "enum": ["art"]}),
        ];
        assert!(!was_rewritten(with_choices, ["Old.", "New. art"]));
    }
}
