//! The value of `--chmod`: octal, or symbolic as in `u=rwX,go-w`.

use crate::error::{Refusal, wrong};

#[derive(Clone, Debug, Default)]
pub(crate) struct Chmod(Vec<Change>);

#[derive(Clone, Debug)]
struct Change {
    operator: char,
    /// The bits of the classes that it names.
    whose: u32,
    bits: u32,
    /// `X`: executable if it is a folder, or already is for someone.
    searchable: bool,
}

impl Chmod {
    pub(crate) fn parse(text: &str) -> Result<Chmod, Refusal> {
        let changes = match u32::from_str_radix(text, 8) {
            Ok(bits @ ..=0o7777) => {
                Some(vec![Change { operator: '=', whose: 0o7777, bits, searchable: false }])
            }
            _ => text.split(',').map(clause).collect::<Option<Vec<_>>>().map(|clauses| clauses.concat()),
        };
        changes.map_or_else(
            || wrong(format!("--chmod={text} is not a mode, such as 755 or u+x")),
            |all| Ok(Chmod(all)),
        )
    }

    pub(crate) fn apply(&self, mode: u32, is_folder: bool) -> u32 {
        let search = if is_folder || mode & 0o111 != 0 { 0o111 } else { 0 };
        self.0.iter().fold(mode, |mode, change| {
            let bits = (change.bits | if change.searchable { search } else { 0 }) & change.whose;
            match change.operator {
                '+' => mode | bits,
                '-' => mode & !bits,
                _ => mode & !change.whose | bits,
            }
        })
    }
}

fn clause(text: &str) -> Option<Vec<Change>> {
    let (mut whose, mut changes) = (0, Vec::<Change>::new());
    for c in text.chars() {
        match (c, changes.last_mut()) {
            ('u', None) => whose |= 0o4700,
            ('g', None) => whose |= 0o2070,
            ('o', None) => whose |= 0o1007,
            ('a', None) => whose |= 0o7777,
            ('+' | '-' | '=', _) => {
                let whose = if whose == 0 { 0o7777 } else { whose };
                changes.push(Change { operator: c, whose, bits: 0, searchable: false });
            }
            ('r', Some(change)) => change.bits |= 0o444,
            ('w', Some(change)) => change.bits |= 0o222,
            ('x', Some(change)) => change.bits |= 0o111,
            ('s', Some(change)) => change.bits |= 0o6000,
            ('t', Some(change)) => change.bits |= 0o1000,
            ('X', Some(change)) => change.searchable = true,
            _ => return None,
        }
    }
    (!changes.is_empty()).then_some(changes)
}
