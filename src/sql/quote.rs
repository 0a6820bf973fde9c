//! Quoting, by <https://docs.cloud.google.com/bigquery/docs/reference/standard-sql/lexical>.

use std::fmt::Write;

use jiff::Timestamp;

use crate::text::one_line;

fn quoted(text: &str, quote: char) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    out.push(quote);
    for c in text.chars() {
        // Doubling a quote is not an escape in GoogleSQL.
        if c == quote || c == '\\' {
            out.extend(['\\', c]);
        } else if c.is_control() {
            let _ = write!(out, "\\u{:04x}", u32::from(c));
        } else {
            out.push(c);
        }
    }
    out.push(quote);
    out
}

/// A column, or a whole dotted path such as a [`crate::model::TableRef`], in backticks.
pub fn ident(name: impl std::fmt::Display) -> String {
    quoted(&name.to_string(), '`')
}

pub fn string(text: &str) -> String {
    quoted(text, '\'')
}

/// A TIMESTAMP literal with its offset, since some clauses default to another zone than UTC.
pub fn timestamp(at: Timestamp) -> String {
    format!("TIMESTAMP '{}+00'", at.strftime("%Y-%m-%d %H:%M:%S%.f"))
}

/// Text as `--` comment lines, which nothing in it can end.
pub fn comment(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("-- {}", one_line(line)).trim_end().to_owned()).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use sqlparser::{
        dialect::BigQueryDialect,
        tokenizer::{Token, Tokenizer},
    };

    use super::*;

    #[test]
    fn quotes_and_line_ends_are_escaped() {
        assert_eq!(ident("a`b\\c\n"), r"`a\`b\\c\u000a`");
        assert_eq!(string("it's"), r"'it\'s'");
        assert_eq!(comment("a\rDROP\nb"), "-- a\\rDROP\n-- b");
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn a_literal_is_one_token_whatever_it_holds(text in "[a'\"`\\\\;\n\r\t é-]{1,12}") {
            let tokens = Tokenizer::new(&BigQueryDialect, &string(&text)).tokenize().unwrap();
            prop_assert!(matches!(tokens[..], [Token::SingleQuotedString(_)]), "{:?}", tokens);
        }

        #[test]
        fn an_identifier_has_no_bare_backtick_inside(text in "[a'`\\\\\n]{0,12}") {
            let quoted = ident(&text);
            let inside = quoted[1..quoted.len() - 1].replace(r"\\", "").replace(r"\`", "").replace(r"\u000a", "");
            prop_assert!(!inside.contains(['`', '\\', '\n']), "{}", quoted);
        }
    }
}
