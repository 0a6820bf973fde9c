//! A partition expiration: exact milliseconds inside, days wherever people read or write it.

use std::{fmt, str::FromStr};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::Value;

pub const DAY_MS: i64 = 86_400_000;

/// Digits after the point that tell any two milliseconds apart.
const PLACES: u32 = 9;

/// Orders by how long rows live, so `Never` is the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Expiration {
    /// Always positive.
    Millis(i64),
    #[default]
    Never,
}

impl Expiration {
    pub fn from_days(days: u32) -> Self {
        Self::from_millis(Some(i64::from(days) * DAY_MS))
    }

    /// The API's value, where absent and zero both mean no expiration.
    pub fn from_millis(millis: Option<i64>) -> Self {
        millis.filter(|&ms| ms > 0).map_or(Self::Never, Self::Millis)
    }

    pub fn millis(self) -> Option<i64> {
        match self {
            Self::Millis(ms) => Some(ms),
            Self::Never => None,
        }
    }

    pub fn days(self) -> Option<f64> {
        self.millis().map(|ms| ms as f64 / DAY_MS as f64)
    }

    /// The instant that is this long before `now`, unless that is before the calendar.
    pub fn cutoff(self, now: Timestamp) -> Option<Timestamp> {
        now.checked_sub(SignedDuration::from_millis(self.millis()?)).ok()
    }

    /// The instant that is this long after `start`, unless that is past the calendar.
    pub fn deadline(self, start: Timestamp) -> Option<Timestamp> {
        start.checked_add(SignedDuration::from_millis(self.millis()?)).ok()
    }

    /// Equal to within a millisecond: DDL takes days as a float, and how it rounds is not documented.
    pub fn matches(self, other: Self) -> bool {
        match (self, other) {
            (Self::Millis(a), Self::Millis(b)) => a.abs_diff(b) <= 1,
            _ => self == other,
        }
    }

    /// Whether a float of days, which is all that DDL and JSON have, holds this value exactly.
    pub fn fits_a_float(self) -> bool {
        self.days().is_none_or(|days| days.to_string().parse() == Ok(self))
    }
}

impl FromStr for Expiration {
    type Err = String;

    /// Reads `never` or a plain decimal number of days, exactly. Anything else is refused, never guessed at.
    fn from_str(typed: &str) -> Result<Self, String> {
        let text = typed.trim();
        if text.eq_ignore_ascii_case("never") {
            return Ok(Self::Never);
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, &fraction[..fraction.floor_char_boundary(18)]].concat();
        if digits.is_empty() || !whole.chars().chain(fraction.chars()).all(|c| c.is_ascii_digit()) {
            return Err(not_a_number(text));
        }
        let scale = 10_i128.pow((digits.len() - whole.len()) as u32);
        let millis = (digits.parse::<i128>().ok())
            .and_then(|n| n.checked_mul(DAY_MS.into())?.checked_add(scale / 2))
            .and_then(|n| i64::try_from(n / scale).ok())
            .ok_or_else(|| {
                format!("{text} days is more than BigQuery can store; write `never` to keep rows for ever")
            })?;
        if millis == 0 || text.starts_with('-') {
            return Err(format!("{text} is not a positive number of days; write `never` to keep rows for ever"));
        }
        Ok(Self::Millis(millis))
    }
}

fn not_a_number(text: &str) -> String {
    let cause = if !text.starts_with(|c: char| c.is_ascii_digit()) {
        "write a number of days, or `never`"
    } else if text.contains(',') {
        "a comma may be a thousands separator or a decimal point; write the digits alone, as in 1095 or 1.5"
    } else if text.contains(char::is_alphabetic) {
        "the unit is always days; write the number alone, without a unit or an exponent"
    } else {
        "write the digits alone, with no separator between them"
    };
    format!("{text:?} is not a number of days: {cause}")
}

/// The shortest number of days that reads back as the same value, or `never`.
impl fmt::Display for Expiration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Millis(ms) = *self else {
            return f.pad("never");
        };
        let (whole, rest, day) = (ms / DAY_MS, ms % DAY_MS, DAY_MS);
        if rest == 0 {
            return f.pad(&whole.to_string());
        }
        // Rounding up keeps the value the same whether BigQuery rounds or truncates.
        let fraction = |places: u32| (rest * 10_i64.pow(places) + day - 1) / day;
        let exact = |&places: &u32| (fraction(places) * day - rest * 10_i64.pow(places)) * 2 < 10_i64.pow(places);
        let places = (1..PLACES).find(exact).unwrap_or(PLACES);
        f.pad(&format!("{whole}.{:0width$}", fraction(places), width = places as usize))
    }
}

impl Serialize for Expiration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.to_string();
        match (text.parse::<i64>(), text.parse::<f64>()) {
            (Ok(days), _) => serializer.serialize_i64(days),
            (_, Ok(days)) if days.to_string().parse() == Ok(*self) => serializer.serialize_f64(days),
            _ => serializer.serialize_str(&text),
        }
    }
}

impl<'de> Deserialize<'de> for Expiration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            other => other.as_f64().map_or_else(|| other.to_string(), |days| days.to_string()).parse(),
        }
        .map_err(D::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn days_read_exactly() {
        for (typed, ms) in [("90", 90 * DAY_MS), ("775.0", 775 * DAY_MS), ("0.7", 60_480_000), (" .5 ", DAY_MS / 2)] {
            assert_eq!(typed.parse(), Ok(Expiration::Millis(ms)), "{typed}");
        }
        assert_eq!("Never".parse(), Ok(Expiration::Never));
        assert_eq!(Expiration::Millis(DAY_MS * 61 / 2).to_string(), "30.5");
    }

    #[test]
    fn an_ambiguous_number_is_refused_with_the_cause() {
        for (typed, cause) in
            [("1,095", "comma"), ("90d", "unit"), ("0", "never"), ("-3", "never"), ("1 095", "separator")]
        {
            let error = typed.parse::<Expiration>().unwrap_err();
            assert!(error.contains(cause), "{typed}: {error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn every_value_survives_text_and_json(ms in prop_oneof![1..1000_i64, 1..4000 * DAY_MS, 1..i64::MAX]) {
            let value = Expiration::Millis(ms);
            prop_assert_eq!(value.to_string().parse(), Ok(value));
            let json = serde_json::to_string(&value).unwrap();
            prop_assert_eq!(serde_json::from_str::<Expiration>(&json).unwrap(), value);
        }

        #[test]
        fn no_text_panics(text in "[-+0-9.,e_ é]{0,50}") {
            prop_assert!(text.parse::<Expiration>().ok().is_none_or(|value| value.millis() > Some(0)));
        }
    }
}
