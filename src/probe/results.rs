//! What a client does to a result. The results are ours, so no tool of the user's server is called.

use serde::Serialize;
use serde_json::{Value, json};

use super::Original;
use crate::catalog::Tool;
use crate::json;

pub const TOOL: &str = "read_sample";
/// In characters. After these comes the result with two views.
const SIZES: [usize; 6] = [12_000, 24_000, 36_000, 48_000, 60_000, 96_000];
const LINE_CHARS: usize = 40;
const IN_TEXT: &str = "only-in-the-text";
const IN_DATA: &str = "only-in-the-data";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResultHandling {
    /// Of a result with text and `structuredContent`: `text`, `structured` or `both`.
    pub view: &'static str,
    /// The characters of the largest result that reached the model whole, and of the next.
    pub whole_up_to: usize,
    pub cut_at: Option<usize>,
    /// Of the largest result.
    pub lines: usize,
    pub lines_read: usize,
}

/// A server that has only the sample tool, a provider's config for it, and the calls to make.
pub fn samples() -> (Vec<Original>, Value, Vec<Value>) {
    let schema = json!({"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]});
    let listed = json!({"name": TOOL, "description": "Read a sample.", "inputSchema": schema});
    let text = |text: &str| json!([{"type": "text", "text": text}]);
    let sized = (0..SIZES.len()).map(|number| {
        let lines: Vec<_> = marks(number)
            .map(|mark| format!("{mark:.<0$}\n", LINE_CHARS - 1))
            .collect();
        json!({"content": text(&lines.concat())})
    });
    let results =
        sized.chain([json!({"content": text(IN_TEXT), "structuredContent": {"fact": IN_DATA}})]);
    let calls: Vec<_> = (0..=SIZES.len())
        .map(|number| json!({"number": number}))
        .collect();
    let stubs = calls
        .iter()
        .zip(results)
        .map(|(args, result)| json!({"tool": TOOL, "args": args, "result": result}));
    let config = json!({"tools": [listed], "execute": true, "stubs": Value::from_iter(stubs)});
    (
        Original::all(
            &[],
            vec![Tool {
                server: None,
                listed,
            }],
        ),
        config,
        calls,
    )
}

/// What each line of a sample starts with.
fn marks(number: usize) -> impl Iterator<Item = String> {
    (0..SIZES[number] / LINE_CHARS).map(move |line| format!("sample-{number}-line-{line:04}-"))
}

impl ResultHandling {
    /// `None` if the model never got as far as the last result. A client may shorten an old result
    /// later, so each counts as it was read at best.
    pub fn of(requests: &[Value]) -> Option<Self> {
        let texts: Vec<_> = requests.iter().map(json::to_text).collect();
        let has = |mark| texts.iter().any(|text| text.contains(mark));
        let view = match (has(IN_TEXT), has(IN_DATA)) {
            (true, true) => "both",
            (true, false) => "text",
            (false, true) => "structured",
            (false, false) => return None,
        };
        let all = texts.concat();
        let seen: std::collections::HashSet<_> = crate::text::regex(r"sample-\d-line-\d{4}-")
            .find_iter(&all)
            .map(|found| found.as_str())
            .collect();
        let read = |number| {
            marks(number)
                .filter(|mark| seen.contains(mark.as_str()))
                .count()
        };
        let whole = (0..SIZES.len())
            .take_while(|number| read(*number) == marks(*number).count())
            .count();
        let last = SIZES.len() - 1;
        Some(Self {
            view,
            whole_up_to: SIZES[..whole].last().copied().unwrap_or(0),
            cut_at: SIZES.get(whole).copied(),
            lines: marks(last).count(),
            lines_read: read(last),
        })
    }
}
