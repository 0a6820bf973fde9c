//! Numbers and names as people read them, and the escaping that keeps users' text as text.

use std::borrow::Cow;

use jiff::{Timestamp, civil::Date, tz::TimeZone};

/// `1234567` as `1,234,567`.
pub fn number(n: u64) -> String {
    indicatif::HumanCount(n).to_string()
}

/// `1 table`, `1,200 tables`.
pub fn count(n: impl TryInto<u64>, noun: &str) -> String {
    match (n.try_into().unwrap_or(u64::MAX), noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (n, Some(stem)) if !stem.ends_with(['a', 'e', 'o']) => format!("{} {stem}ies", number(n)),
        (n, _) => format!("{} {noun}s", number(n)),
    }
}

/// `1.50 GiB`.
pub fn bytes(n: u64) -> String {
    indicatif::HumanBytes(n).to_string()
}

/// `$1.25`, or `under $0.01`.
pub fn dollars(amount: f64) -> String {
    let cents = (amount * 100.0).round() as u64;
    if cents == 0 && amount > 0.0 {
        return "under $0.01".to_owned();
    }
    format!("${}.{:02}", number(cents / 100), cents % 100)
}

/// The UTC date of an instant.
pub fn date(at: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(at).date()
}

/// The first `most` items, then how many more there are.
pub fn some_of<T: ToString>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {} more", number(more as u64)),
    }
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    (candidates.into_iter())
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate))
        .filter(|&(likeness, _)| likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)))
        .map(|(_, candidate)| candidate)
}

/// Escapes control characters, so that a name cannot break a line or drive a terminal.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return text.into();
    }
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// A string as a YAML scalar: bare where no reader can take it for anything else, else quoted.
pub fn yaml_scalar(text: &str) -> Cow<'_, str> {
    const WORDS: [&str; 12] = ["true", "false", "null", "none", "yes", "no", "on", "off", "y", "n", "nan", "inf"];
    let bare = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        && !WORDS.iter().any(|word| word.eq_ignore_ascii_case(text));
    if bare { text.into() } else { serde_json::Value::from(text).to_string().into() }
}

/// One word of a POSIX shell command.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let bare = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:=/".contains(c));
    if bare { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")).into() }
}

/// A table's name as it must be typed: a space at its end is part of it only inside backticks.
pub fn typed_name(name: &str) -> Cow<'_, str> {
    if name.trim() == name { name.into() } else { format!("`{name}`").into() }
}

/// A table's name as an argument of one of our commands.
pub fn name_argument(name: &str) -> String {
    shell_word(&typed_name(name)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_agree_with_their_nouns() {
        assert_eq!(
            [count(1, "table"), count(1200, "row"), count(2, "query"), count(2, "day")],
            ["1 table", "1,200 rows", "2 queries", "2 days"]
        );
    }

    #[test]
    fn text_that_means_something_else_is_quoted() {
        assert_eq!(
            [yaml_scalar("user_id"), yaml_scalar("none"), yaml_scalar("a: b")],
            ["user_id", "\"none\"", "\"a: b\""]
        );
        assert_eq!([shell_word("a=p.d.t"), shell_word("d.*"), shell_word("it's")], ["a=p.d.t", "'d.*'", r"'it'\''s'"]);
        assert_eq!(one_line("a\n\u{1b}[0m"), r"a\n\u{1b}[0m");
    }
}
