//! What an agent may ask. It names a symbol on a line, since models miscount columns.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use examroom_suite::ToolSpec;
use serde::Deserialize;
use serde_json::{Value, json};

const USAGE: &str =
    "usage: examroom-lsp definition|references|hover FILE LINE SYMBOL\n       examroom-lsp diagnostics FILE";

#[derive(Debug, Deserialize)]
pub(super) struct Question {
    pub(super) operation: Operation,
    pub(super) path: PathBuf,
    line: Option<NonZeroUsize>,
    symbol: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Operation {
    Definition,
    References,
    Hover,
    Diagnostics,
}

impl Question {
    pub(super) fn spec() -> ToolSpec {
        let operations = ["definition", "references", "hover", "diagnostics"];
        ToolSpec {
            name: "lsp".into(),
            description:
                "Asks the language server where a symbol is defined or used, what it is, or what is \
                          wrong with a file. Only diagnostics needs no line and symbol."
                    .into(),
            parameters: json!({
                "type": "object",
                "properties": {
                    "operation": { "type": "string", "enum": operations },
                    "path": { "type": "string", "description": "A file of the workspace" },
                    "line": { "type": "integer", "description": "A line on which the symbol stands, from 1" },
                    "symbol": { "type": "string", "description": "The symbol's name" },
                },
                "required": ["operation", "path"],
                "additionalProperties": false,
            }),
        }
    }

    pub(super) fn of_words(folder: &Path, words: &[&str]) -> Result<Value, String> {
        let usage = || USAGE.to_owned();
        let ([operation, file] | [operation, file, _, _]) = words else { return Err(usage()) };
        let line = words.get(2).map(|line| line.parse::<u64>().map_err(|_| usage())).transpose()?;
        Ok(json!({ "operation": operation, "path": folder.join(file), "line": line, "symbol": words.get(3) }))
    }

    /// Where the symbol stands in `text`, as the protocol counts: from 0, in UTF-16.
    pub(super) fn position(&self, text: &str) -> Result<Value, String> {
        let (Some(number), Some(symbol)) = (self.line, &self.symbol) else {
            return Err("this operation needs a line and a symbol".into());
        };
        let line = text.lines().nth(number.get() - 1).unwrap_or_default();
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let stands_alone =
            |at: &usize| !line[..*at].ends_with(is_name) && !line[at + symbol.len()..].starts_with(is_name);
        let at = line.match_indices(symbol.as_str()).map(|(at, _)| at).find(stands_alone);
        let at = at.ok_or_else(|| format!("line {number} does not have that symbol"))?;
        Ok(json!({ "line": number.get() - 1, "character": line[..at].encode_utf16().count() }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_is_a_whole_name_and_is_placed_in_utf16() {
        let place = |line: &str, symbol: &str| {
            let words = Question::of_words("/app".as_ref(), &["hover", "a.py", line, symbol]).unwrap();
            Question::deserialize(words).unwrap().position("\n'😀', total_area, area\n")
        };
        assert_eq!(place("2", "area"), Ok(json!({ "line": 1, "character": 18 })));
        assert!(place("2", "total").is_err() && place("9", "area").is_err());
    }
}
