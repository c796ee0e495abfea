//! A dataset's rows, however a spreadsheet saved them.

use std::path::Path;

use examroom_suite::{Fault, printable};

use crate::author::bundle::Facts;
use crate::text::decode;

const MAX_BYTES: u64 = 64 << 20;
const COUNTS: [&str; 3] = ["num_test_cases", "num_loc", "num_pom_xml"];
const NEEDED: [&str; 2] = ["repo", "base_commit"];

pub(crate) struct Entry {
    pub(crate) repo: String,
    pub(crate) base: String,
    pub(crate) facts: Facts,
    /// The columns that should have a number and have something else.
    pub(super) unread: Vec<&'static str>,
}

pub(super) fn read(file: &Path) -> Result<Vec<Entry>, Fault> {
    let entries = crate::read_given(file, MAX_BYTES).and_then(|bytes| parse(&decode(&bytes)));
    entries.map_err(|why| Fault::input(printable(&format!("the dataset {}: {why}", file.display()))))
}

/// `cell` gives the text in a column, by its name.
pub(crate) fn entry(cell: &dyn Fn(&str) -> Option<String>) -> Entry {
    let text = |column: &str| {
        let text = cell(column)?.replace(char::is_control, " ");
        // A spreadsheet keeps a hash from becoming a number by an apostrophe, or by making it a formula.
        let text = text.trim_matches(|c: char| c.is_whitespace() || "'\"=\u{200b}".contains(c));
        Some(text.chars().take(200).collect::<String>()).filter(|text| !text.is_empty())
    };
    let [tests, loc, modules] = COUNTS.map(|column| number(&text(column)?));
    let unread =
        COUNTS.into_iter().filter(|column| text(column).is_some_and(|it| number(&it).is_none())).collect();
    let repo = text("repo").unwrap_or_default();
    let repo =
        repo.trim_start_matches("https://github.com/").trim_end_matches('/').trim_end_matches(".git").into();
    let facts = Facts { tests, loc, modules, license: text("license"), source: None };
    Entry { repo, base: text("base_commit").unwrap_or_default().to_lowercase(), facts, unread }
}

fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let has_columns = |line: &&str| NEEDED.iter().all(|name| column_name(line).contains(name));
    // A title, or Excel's `sep=;`, may come before the header.
    let header = text.split(['\n', '\r']).take(20).find(has_columns);
    let header = header.ok_or("it needs a header with the columns `repo` and `base_commit`")?;
    let table = &text[text.find(header).unwrap_or_default()..];
    let delimiter =
        [b'|', b'\t', b';', b','].into_iter().max_by_key(|it| header.matches(char::from(*it)).count());
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter.unwrap_or(b','))
        .flexible(true)
        .from_reader(table.as_bytes());
    let columns =
        Vec::from_iter(reader.headers().map_err(|error| error.to_string())?.iter().map(column_name));
    if let Some(missing) = NEEDED.iter().find(|name| !columns.iter().any(|own| own == *name)) {
        return Err(format!("it has no column `{missing}`"));
    }
    let (mut entries, has_stray_quote) = (Vec::new(), table.matches('"').count() % 2 == 1);
    for record in reader.records() {
        let record = record.map_err(|error| error.to_string())?;
        if record.iter().any(|cell| cell.contains(['\n', '\r']))
            && (has_stray_quote || record.len() < columns.len())
        {
            let line = record.position().map_or(0, csv::Position::line);
            return Err(format!("a quotation mark in line {line} of the table is not closed"));
        }
        let found = entry(&|name| record.get(columns.iter().position(|own| own == name)?).map(Into::into));
        entries.extend(
            Some(found)
                .filter(|it| !(it.repo.starts_with('#') || (it.repo.is_empty() && it.base.is_empty()))),
        );
    }
    Ok(entries)
}

fn column_name(text: &str) -> String {
    text.trim().trim_matches('"').to_lowercase().replace([' ', '-'], "_")
}

/// A count may have separators for its thousands, or zeros after a decimal mark.
fn number(text: &str) -> Option<i64> {
    let whole =
        text.rsplit_once(['.', ',']).filter(|(_, rest)| rest.len() < 3).map_or(text, |(whole, _)| whole);
    whole.replace('\u{2212}', "-").replace(|c: char| ",.'".contains(c) || c.is_whitespace(), "").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spreadsheet_changes_nothing() {
        let saved = [
            "repo,base_commit,num_loc\na/b,12ab,1200\n",
            "sep=;\r\n\"Repo\";Base Commit;NUM_LOC;\r\n a/b ;'12AB;1.200,00;\r\n;;;\r\n",
            "A title\r\rnum_loc\tbase_commit\trepo\r1\u{a0}200\t=\"12ab\"\thttps://github.com/a/b.git\r",
            "repo, base_commit, num_loc\n\n\"a/b\", 12ab,\"1,200\"",
        ];
        for text in saved {
            let wide =
                Vec::from_iter([0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes));
            for bytes in [text.as_bytes(), format!("\u{feff}{text}").as_bytes(), &wide] {
                let read = Vec::from_iter(
                    parse(&decode(bytes)).unwrap().into_iter().map(|it| (it.repo, it.base, it.facts.loc)),
                );
                assert_eq!(read, [("a/b".into(), "12ab".into(), Some(1200))], "{text:?}");
            }
        }
    }

    #[test]
    fn what_is_no_dataset_is_refused() {
        let refusal = |text| parse(text).err().unwrap();
        assert!(
            refusal("").contains("needs a header")
                && refusal("repo,commit\na/b,1").contains("needs a header")
        );
        assert!(refusal("repository,base_commit\na/b,1").contains("no column `repo`"));
        assert!(refusal("repo,base_commit\n\"a/b,1\nc/d,2\n").contains("line 2"));
        assert!(refusal("repo,base_commit\na/b,\"1\nc/d,2\n").contains("line 2"));
    }
}
