//! What a command prints, for a terminal or as Markdown. All of it is treated as foreign text.

use std::path::Path;

use comfy_table::{ContentArrangement, Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::failure::Result;
use crate::{json, text};

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

impl Format {
    pub fn print(&self, data: impl Serialize, write: impl FnOnce(&mut Page)) -> Result<()> {
        if self.json {
            return super::print(format!("{:#}", json::to_value(data)));
        }
        let mut page = Page {
            markdown: self.markdown,
            blocks: Vec::new(),
        };
        write(&mut page);
        super::print(page.blocks.join("\n\n"))
    }
}

pub struct Page {
    markdown: bool,
    blocks: Vec<String>,
}

impl Page {
    pub fn heading(&mut self, title: impl AsRef<str>) {
        let title = self.inline(title.as_ref());
        self.blocks.push(if self.markdown {
            format!("### {title}")
        } else {
            format!("{title}\n{}", "=".repeat(title.chars().count().min(100)))
        });
    }

    pub fn say(&mut self, sentence: impl AsRef<str>) {
        self.blocks.push(self.inline(sentence.as_ref()));
    }

    /// A line, and under it text that keeps its own lines, such as a diff.
    pub fn entry(&mut self, title: impl AsRef<str>, body: impl AsRef<str>) {
        let indent = if self.markdown { "    " } else { "  " };
        let body: String = text::visible(body.as_ref())
            .lines()
            .map(|line| format!("\n{indent}{line}"))
            .collect();
        let gap = if self.markdown && !body.is_empty() {
            "\n"
        } else {
            ""
        };
        self.blocks
            .push(format!("{}{gap}{body}", self.inline(title.as_ref())));
    }

    /// What to run next. A pull request's comment has no use for that.
    pub fn next(&mut self, title: &str, commands: &[String]) {
        if !self.markdown {
            let lines = commands
                .iter()
                .map(|own| format!("npx promptfoo-mcp-eval {own}\n"));
            self.entry(title, String::from_iter(lines));
        }
    }

    /// An item of a numbered list, with a line for each detail.
    pub fn item(&mut self, number: usize, title: &str, details: &[String]) {
        let (mark, bullet) = if self.markdown {
            ("**", "- ")
        } else {
            ("", "")
        };
        let mut block = format!("{number}. {mark}{}{mark}", self.inline(title));
        let indent = " ".repeat(number.to_string().len() + 2);
        for detail in details {
            block += &format!("\n{indent}{bullet}{}", self.inline(detail));
        }
        self.blocks.push(block);
    }

    /// Sentences that belong together, a line each. Nothing is drawn when there are none.
    pub fn list(&mut self, sentences: impl IntoIterator<Item = String>) {
        let lines: Vec<_> = sentences
            .into_iter()
            .map(|sentence| format!("- {}", self.inline(&sentence)))
            .collect();
        if !lines.is_empty() {
            self.blocks.push(lines.join("\n"));
        }
    }

    /// Sentences about a catalog, each perhaps with a diff on its later lines.
    pub fn changes(&mut self, changes: &[String]) {
        for (sentence, diff) in changes
            .iter()
            .map(|change| change.split_once('\n').unwrap_or((change, "")))
        {
            self.entry(sentence, diff);
        }
    }

    /// Nothing is drawn when there are no rows.
    pub fn table<Cells: IntoIterator<Item = String>>(
        &mut self,
        header: &[&str],
        rows: impl IntoIterator<Item = Cells>,
    ) {
        let rows: Vec<Vec<_>> = rows
            .into_iter()
            .map(|row| row.into_iter().map(|cell| self.inline(&cell)).collect())
            .collect();
        let header: Vec<_> = header.iter().map(|cell| self.inline(cell)).collect();
        if rows.is_empty() {
            return;
        }
        if self.markdown {
            let rule = vec!["---".to_owned(); header.len()];
            let lines: Vec<_> = [header, rule]
                .iter()
                .chain(&rows)
                .map(|cells| format!("| {} |", cells.join(" | ")))
                .collect();
            return self.blocks.push(lines.join("\n"));
        }
        let mut table = Table::new();
        table
            .load_preset(presets::NOTHING)
            .set_style(comfy_table::TableComponent::HeaderLines, '-')
            .set_content_arrangement(ContentArrangement::Dynamic);
        table
            .set_width(table.width().unwrap_or(140))
            .set_header(header)
            .add_rows(rows);
        self.blocks.push(table.trim_fmt());
    }

    /// Says how many items a shortened list leaves out.
    pub fn more(&mut self, total: usize, shown: usize) {
        if total > shown {
            self.say(format!("And {} more; --json has them all.", total - shown));
        }
    }

    fn inline(&self, words: &str) -> String {
        let words = text::visible(&text::one_line(words));
        if !self.markdown {
            return words;
        }
        let mut out = String::new();
        for (index, c) in words.chars().enumerate() {
            match c {
                '<' => out += "&lt;",
                '>' => out += "&gt;",
                '&' => out += "&amp;",
                // A mention, an emoji or a bare link needs its characters side by side.
                '@' => out += "@&#8203;",
                '/' if out.ends_with(':') => out += "&#8203;/",
                '.' if out.ends_with("www") => out += "&#8203;.",
                '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' | '!' => {
                    out.extend(['\\', c])
                }
                '-' | '+' | '=' if index == 0 => out.extend(['\\', c]),
                // "1. " would open a list, in which an indented body is no longer code.
                '.' | ')' if opens_a_list(&words, index) => out.extend(['\\', c]),
                _ => out.push(c),
            }
        }
        out
    }
}

/// Whether the character at `index` ends the number of an item.
fn opens_a_list(words: &str, index: usize) -> bool {
    let digits = words.bytes().take_while(u8::is_ascii_digit).count();
    index == digits && digits > 0 && matches!(words.as_bytes().get(index + 1), None | Some(b' '))
}

/// A dash stands for a figure that there is no data for.
pub fn or_dash(value: Option<f64>, show: impl Fn(f64) -> String) -> String {
    value.map_or_else(|| "-".into(), show)
}

pub fn percent(rate: Option<f64>) -> String {
    or_dash(rate, |rate| format!("{:.1}%", rate * 100.0))
}

pub fn decimal(value: Option<f64>, places: usize) -> String {
    or_dash(value, |value| format!("{value:.places$}"))
}

pub fn dollars(cost: Option<f64>) -> String {
    or_dash(cost, |cost| format!("${cost:.4}"))
}

/// A word of a command that we suggest.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "._-/".contains(c);
    if word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

pub fn for_a_shell(paths: &[impl AsRef<Path>]) -> String {
    let words = paths
        .iter()
        .map(|path| quoted(&path.as_ref().to_string_lossy()));
    Vec::from_iter(words).join(" ")
}

pub fn tool_or_none(name: &Option<String>) -> String {
    name.clone().unwrap_or_else(|| "(no call)".into())
}

/// On stderr, and only when that is a terminal.
pub fn progress(steps: usize, doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {bar:30} {pos}/{len} {elapsed}")
        .expect("a valid template");
    let bar = ProgressBar::new(steps as u64)
        .with_style(style)
        .with_message(doing)
        .with_finish(indicatif::ProgressFinish::AndClear);
    bar.enable_steady_tick(std::time::Duration::from_millis(250));
    bar
}
