//! The values of `task.toml`. Each is checked as it is read, so that an error points at its line.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, Visitor};
use toml::Value;

const MEBIBYTE: f64 = (1 << 20) as f64;

/// Declares a type that `$read` makes from any TOML value, or else refuses with `$expected`.
macro_rules! value {
    ($(#[$doc:meta])* $name:ident($inner:ty), $expected:literal, $read:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Deserialize)]
        #[serde(try_from = "Value")]
        pub(super) struct $name(pub(super) $inner);

        impl TryFrom<Value> for $name {
            type Error = &'static str;

            fn try_from(value: Value) -> Result<Self, Self::Error> {
                let read: fn(&Value) -> Option<$inner> = $read;
                read(&value).map(Self).ok_or(concat!("expected ", $expected))
            }
        }
    };
}

value!(Timeout(Duration), "a positive number of seconds, with no unit", |it| {
    seconds(it).filter(|time| !time.is_zero())
});
value!(Pause(Duration), "a number of seconds, with no unit", seconds);
value!(Count(u32), "a whole number, 0 or more", |it| whole(it).map(|number| number as u32));
value!(Cpus(f64), "a number of processors, such as 2 or 0.5", |it| number(it).filter(|cpus| *cpus >= 0.0));
value!(
    /// In bytes.
    Megabytes(u64),
    "a whole number of megabytes, with no unit",
    |it| whole(it).map(|number| (number * MEBIBYTE) as u64)
);
value!(
    /// In bytes, cut to whole megabytes.
    Size(u64),
    "a size such as \"2G\" or \"512M\"; a plain number goes in `memory_mb` or `storage_mb`",
    size
);
value!(Switch(bool), "true or false", |it| it.as_bool().or_else(|| it.as_str()?.to_lowercase().parse().ok()));
value!(User(String), "a user's name or number", |it| match it {
    Value::String(name) => Some(name.clone()),
    Value::Integer(id) => u32::try_from(*id).ok().map(|id| id.to_string()),
    _ => None,
});
value!(Version(()), "a version, such as \"1.4\"", |it| (it.is_str() || number(it).is_some()).then_some(()));
value!(Linux(bool), "\"linux\" or \"windows\"", |it| match it.as_str()?.to_lowercase().as_str() {
    "linux" => Some(true),
    "windows" => Some(false),
    _ => None,
});
value!(Thresholds(BTreeMap<String, f64>), "a number, or a table of numbers by reward", |it| match it {
    Value::Table(all) => all.iter().map(|(name, least)| Some((name.clone(), number(least)?))).collect(),
    least => Some([("reward".into(), number(least)?)].into()),
});

/// A table, or a string that stands for one with only its first key.
#[derive(Clone, Debug)]
pub(super) struct OrText<T>(pub(super) T);

impl<'de, T: Deserialize<'de> + TryFrom<String, Error: fmt::Display>> Deserialize<'de> for OrText<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TableOrText(PhantomData)).map(Self)
    }
}

struct TableOrText<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + TryFrom<String, Error: fmt::Display>> Visitor<'de> for TableOrText<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a table")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        T::try_from(text.to_owned()).map_err(E::custom)
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<T, M::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}

/// Harbor reads a number in quotes too.
fn number(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Integer(whole) => *whole as f64,
        Value::Float(number) => *number,
        other => other.as_str()?.trim().parse().ok()?,
    };
    number.is_finite().then_some(number)
}

fn whole(value: &Value) -> Option<f64> {
    number(value).filter(|number| (0.0..=u32::MAX.into()).contains(number) && number.fract() == 0.0)
}

fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(number(value)?).ok()
}

fn size(value: &Value) -> Option<u64> {
    let text = value.as_str()?.trim().to_uppercase();
    let text = text.trim_end_matches('B').trim_end_matches('I');
    let units = [('G', 1024.0), ('M', 1.0), ('K', 1.0 / 1024.0)];
    let (count, unit) = units.into_iter().find_map(|(end, unit)| Some((text.strip_suffix(end)?, unit)))?;
    let megabytes = whole(&(number(&count.into())? * unit).floor().into())?;
    Some((megabytes * MEBIBYTE) as u64)
}
