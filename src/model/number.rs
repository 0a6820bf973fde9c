//! Whole numbers as JSON holds them: quoted on the wire, and either way in a file that other tools have touched.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error, Unexpected, Visitor},
};

/// Reads `30`, `"30"`, `30.0` and `"30.0"` alike, and is written as `30`.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(transparent)]
pub struct Whole<T>(pub T);

pub(super) type Int64 = Whole<i64>;

impl<'de, T: TryFrom<i128>> Deserialize<'de> for Whole<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        whole(deserializer).map(Self)
    }
}

/// [`Whole`], for `deserialize_with`.
pub fn whole<'de, T: TryFrom<i128>, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    let number = deserializer.deserialize_any(Digits)?;
    T::try_from(number).map_err(|_| D::Error::custom(format!("{number} is out of range")))
}

struct Digits;

impl Visitor<'_> for Digits {
    type Value = i128;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number, quoted or not")
    }

    fn visit_i64<E: Error>(self, n: i64) -> Result<i128, E> {
        Ok(n.into())
    }

    fn visit_u64<E: Error>(self, n: u64) -> Result<i128, E> {
        Ok(n.into())
    }

    fn visit_f64<E: Error>(self, n: f64) -> Result<i128, E> {
        // From here on, a float may be a neighbour of the number that was written.
        const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
        let is_whole = n.fract() == 0.0 && n.abs() < INEXACT;
        if is_whole { Ok(n as i128) } else { Err(E::invalid_value(Unexpected::Float(n), &self)) }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<i128, E> {
        text.strip_suffix(".0").unwrap_or(text).parse().map_err(|_| E::invalid_value(Unexpected::Str(text), &self))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_exactly_whole_is_read() {
        let read = |json| serde_json::from_str::<Whole<u64>>(json).ok().map(|number| number.0);
        for json in ["30", r#""30""#, "30.0", r#""30.0""#, "3e1"] {
            assert_eq!(read(json), Some(30), "{json}");
        }
        for json in ["30.5", r#""30.000""#, r#""1,095""#, "-1", "9007199254740993.0", "true"] {
            assert_eq!(read(json), None, "{json}");
        }
    }
}
