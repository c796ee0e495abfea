//! JSON lists and objects of a bounded length. A few bytes of text can otherwise become many of memory.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::MAX_RELEASES;

/// A list's items.
pub(crate) struct Items<T>(pub(crate) Vec<T>);

/// An object's members, in their order.
pub(crate) struct Members<T>(pub(crate) Vec<(String, T)>);

struct Bounded<T>(PhantomData<T>);

impl<T> Default for Members<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Serialize> Serialize for Members<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Items<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Bounded::<Self>(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Members<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Bounded::<Self>(PhantomData))
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<Items<T>> {
    type Value = Items<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Items<T>, A::Error> {
        gather(|| list.next_element()).map(Items)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<Members<T>> {
    type Value = Members<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Members<T>, A::Error> {
        gather(|| object.next_entry()).map(Members)
    }
}

fn gather<T, E: Error>(mut next: impl FnMut() -> Result<Option<T>, E>) -> Result<Vec<T>, E> {
    let all: Vec<T> =
        std::iter::from_fn(|| next().transpose()).take(MAX_RELEASES + 1).collect::<Result<_, _>>()?;
    match all.len() > MAX_RELEASES {
        true => Err(E::custom(format_args!("more than {MAX_RELEASES} entries"))),
        false => Ok(all),
    }
}
