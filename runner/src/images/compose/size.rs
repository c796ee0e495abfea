//! Refuses a small file that would take long to parse, or fill the memory.

use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// The parser's time for each word grows with the brackets that are open.
const MAX_BRACKETS: usize = 2048;
const MAX_EXPANDED_BYTES: usize = 4 << 20;
/// About what a value takes in memory, beside its text.
const VALUE_BYTES: usize = 64;

/// Walks a document with its aliases written out, and keeps only the count of bytes.
#[derive(Clone, Copy)]
struct Scale<'a>(&'a Cell<usize>);

pub(super) fn check(text: &str) -> Result<(), String> {
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(format!("it opens more than {MAX_BRACKETS} brackets"));
    }
    Scale(&Cell::new(0))
        .deserialize(serde_yaml::Deserializer::from_str(text))
        .map_err(|error| error.to_string())
}

impl Scale<'_> {
    fn add<E: Error>(self, bytes: usize) -> Result<(), E> {
        self.0.update(|total| total + bytes);
        match self.0.get() {
            ..=MAX_EXPANDED_BYTES => Ok(()),
            _ => Err(E::custom(format_args!("it takes over {} MiB once read", MAX_EXPANDED_BYTES >> 20))),
        }
    }
}

impl<'a> DeserializeSeed<'a> for Scale<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, from: D) -> Result<(), D::Error> {
        self.add(VALUE_BYTES).and_then(|()| from.deserialize_any(self))
    }
}

macro_rules! weightless {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'a> Visitor<'a> for Scale<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value with no `!` tag")
    }

    weightless!(visit_unit(), visit_none(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.add(text.len())
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut table: A) -> Result<(), A::Error> {
        while table.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }
}
