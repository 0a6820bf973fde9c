//! From text to tokens that sqlparser can parse safely: bounded in number and in the height of their tree.
//!
//! sqlparser's own tokenizer ends a raw string at `\'`, after which it takes text for SQL and SQL for
//! text, and it makes a token of every space. This one follows
//! <https://docs.cloud.google.com/bigquery/docs/reference/standard-sql/lexical>, and leaves out what no
//! verdict depends on and the parser trips over.

use sqlparser::{
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan, Word},
};

use crate::workload::Verdict;

const MAX_TOKENS: usize = 200_000;
/// Of parentheses and brackets.
pub(super) const MAX_NESTING: usize = 100;
/// `a OR b OR …` and `… UNION ALL …` parse without recursion, into trees as tall as they are long.
const MAX_HEIGHT: usize = 20_000;
/// Enough of a string to tell a date or a format.
const STRING_CHARS: usize = 12;

pub(super) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

pub(super) fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>, Verdict> {
    let mut lexer = Lexer { rest: sql, tokens: Vec::with_capacity((sql.len() / 6).min(MAX_TOKENS)) };
    while let Some(token) = lexer.next()? {
        lexer.push(token)?;
        if lexer.tokens.len() > MAX_TOKENS {
            return Err(Verdict::TooLarge);
        }
    }
    match lexer.tokens {
        tokens if tokens.is_empty() => Err(Verdict::Unparsed),
        tokens if is_low(&tokens) => Ok(tokens),
        _ => Err(Verdict::TooLarge),
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn name(text: &str, quote_style: Option<char>) -> Token {
    Token::Word(Word { value: text.to_owned(), quote_style, keyword: Keyword::NoKeyword })
}

struct Lexer<'a> {
    rest: &'a str,
    tokens: Vec<TokenWithSpan>,
}

impl<'a> Lexer<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    /// Where the run of such bytes that begins at `from` ends.
    fn run(&self, from: usize, of: impl Fn(u8) -> bool) -> usize {
        from + self.rest.bytes().skip(from).take_while(|&byte| of(byte)).count()
    }

    fn last(&self) -> &Token {
        self.tokens.last().map_or(&Token::EOF, |last| &last.token)
    }

    fn skip_blanks(&mut self) -> Result<(), Verdict> {
        loop {
            self.rest = self.rest.trim_start();
            let comment = match self.rest.as_bytes() {
                [b'#', ..] | [b'-', b'-', ..] => self.rest.find(['\n', '\r']).unwrap_or(self.rest.len()),
                [b'/', b'*', ..] => self.rest[2..].find("*/").ok_or(Verdict::Unparsed)? + 4,
                _ => return Ok(()),
            };
            self.take(comment);
        }
    }

    fn next(&mut self) -> Result<Option<Token>, Verdict> {
        let before = self.rest.len();
        self.skip_blanks()?;
        let in_path = *self.last() == Token::Period;
        // `logs.2026` is a path, and `THEN .5` a number.
        let joined = self.rest.len() == before && matches!(self.last(), Token::Word(_) | Token::Number(..));
        Ok(Some(match *self.rest.as_bytes() {
            [] => return Ok(None),
            [b'`', ..] => name(self.quoted()?, Some('`')),
            [b'\'' | b'"', ..] => self.string()?,
            [b'@', ..] => name(self.take(self.run(self.run(0, |byte| byte == b'@'), is_name_byte)), None),
            [b'0'..=b'9', ..] if !in_path => self.number(),
            [b'.', b'0'..=b'9', ..] if !joined => self.number(),
            [first, ..] if is_name_byte(first) => {
                let mut end = self.run(0, is_name_byte);
                let (word, after) = self.rest.split_at(end);
                if after.starts_with(['\'', '"']) && ["r", "b", "rb", "br"].iter().any(|p| p.eq_ignore_ascii_case(word))
                {
                    self.take(end);
                    return self.string().map(Some);
                }
                end += usize::from(in_path && word.ends_with('_') && after.starts_with('*'));
                // After a dot even a reserved word is a name.
                if in_path { name(self.take(end), None) } else { Token::make_word(self.take(end), None) }
            }
            _ => self.symbol()?,
        }))
    }

    /// What is between the quotes, escapes and all. A backslash keeps a quote from closing even a raw string.
    fn quoted(&mut self) -> Result<&'a str, Verdict> {
        let bytes = self.rest.as_bytes();
        let quotes = if bytes[0] != b'`' && bytes.starts_with(&[bytes[0]; 3]) { 3 } else { 1 };
        let mut at = quotes;
        while !bytes.get(at..).ok_or(Verdict::Unparsed)?.starts_with(&bytes[..quotes]) {
            at += if bytes.get(at) == Some(&b'\\') { 2 } else { 1 };
        }
        Ok(&self.take(at + quotes)[quotes..at])
    }

    fn string(&mut self) -> Result<Token, Verdict> {
        Ok(Token::SingleQuotedString(self.quoted()?.chars().take(STRING_CHARS).collect()))
    }

    fn number(&mut self) -> Token {
        let digits = |from| self.run(from, |byte| byte.is_ascii_digit());
        let exponent = |at: usize| match self.rest.as_bytes()[at..] {
            [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(at + 2),
            _ => at,
        };
        let ends = |at: usize| self.run(at, is_name_byte) == at && !self.rest[at..].starts_with('`');
        let whole = digits(0);
        let fraction = self.rest[whole..].starts_with('.').then(|| exponent(digits(whole + 1)));
        match [fraction, Some(exponent(whole))].into_iter().flatten().find(|&end| ends(end)) {
            Some(end) => Token::Number(self.take(end).to_owned(), false),
            // `0x1F`, and a piece of `my-1st-project`.
            None => {
                let text = self.take(self.run(0, is_name_byte).max(1));
                if text.starts_with("0x") || text.starts_with("0X") {
                    Token::Number(text.to_owned(), false)
                } else {
                    name(text, None)
                }
            }
        }
    }

    fn symbol(&mut self) -> Result<Token, Verdict> {
        let (token, bytes) = match self.rest.as_bytes() {
            [b'<', b'=', ..] => (Token::LtEq, 2),
            [b'>', b'=', ..] => (Token::GtEq, 2),
            [b'<', b'>', ..] | [b'!', b'=', ..] => (Token::Neq, 2),
            [b'<', b'<', ..] => (Token::ShiftLeft, 2),
            [b'>', b'>', ..] => (Token::ShiftRight, 2),
            [b'|', b'|', ..] => (Token::StringConcat, 2),
            [b'|', b'>', ..] => (Token::VerticalBarRightAngleBracket, 2),
            [b'=', b'>', ..] => (Token::RArrow, 2),
            [b'(', ..] => (Token::LParen, 1),
            [b')', ..] => (Token::RParen, 1),
            [b'[', ..] => (Token::LBracket, 1),
            [b']', ..] => (Token::RBracket, 1),
            [b',', ..] => (Token::Comma, 1),
            [b'.', ..] => (Token::Period, 1),
            [b';', ..] => (Token::SemiColon, 1),
            [b':', ..] => (Token::Colon, 1),
            [b'=', ..] => (Token::Eq, 1),
            [b'<', ..] => (Token::Lt, 1),
            [b'>', ..] => (Token::Gt, 1),
            [b'+', ..] => (Token::Plus, 1),
            [b'-', ..] => (Token::Minus, 1),
            [b'*', ..] => (Token::Mul, 1),
            [b'/', ..] => (Token::Div, 1),
            [b'&', ..] => (Token::Ampersand, 1),
            [b'|', ..] => (Token::Pipe, 1),
            [b'^', ..] => (Token::Caret, 1),
            [b'~', ..] => (Token::Tilde, 1),
            [b'?', ..] => (Token::Placeholder("?".to_owned()), 1),
            _ => return Err(Verdict::Unparsed),
        };
        self.take(bytes);
        Ok(token)
    }

    /// Adds a token, respelling what sqlparser lacks.
    fn push(&mut self, token: Token) -> Result<(), Verdict> {
        let generic = |last| ["ARRAY", "STRUCT", "RANGE"].iter().any(|word| is_word(last, word));
        match (&token, self.last()) {
            (Token::Lt, last) if generic(last) && is_keyword(last) => return self.skip_type_parameters(),
            // `'a' 'b'` is one literal.
            (Token::SingleQuotedString(more), Token::SingleQuotedString(text)) => {
                let joined = text.chars().chain(more.chars()).take(STRING_CHARS).collect();
                self.tokens.pop();
                self.tokens.push(TokenWithSpan::wrap(Token::SingleQuotedString(joined)));
                return Ok(());
            }
            (word, last) if is_word(word, "SYSTEM_TIME") && is_word(last, "FOR") => return self.skip_time_travel(),
            (Token::Word(word), _) if word.keyword == Keyword::UNION => {
                self.drop_last(&["OUTER"]);
                self.drop_last(&["FULL", "LEFT", "INNER"]);
            }
            (word, last)
                if is_word(word, "CORRESPONDING") && ["ALL", "DISTINCT", "STRICT"].iter().any(|w| is_word(last, w)) =>
            {
                self.drop_last(&["STRICT"]);
                self.tokens.extend(["BY", "NAME"].map(|word| TokenWithSpan::wrap(Token::make_keyword(word))));
                return Ok(());
            }
            _ => {}
        }
        self.tokens.push(TokenWithSpan::wrap(token));
        Ok(())
    }

    fn drop_last(&mut self, words: &[&str]) {
        if is_keyword(self.last()) && words.iter().any(|word| is_word(self.last(), word)) {
            self.tokens.pop();
        }
    }

    /// `FOR SYSTEM_TIME AS OF …`, which sqlparser takes only before an alias. It can hold no subquery.
    fn skip_time_travel(&mut self) -> Result<(), Verdict> {
        const CLAUSES: &str = "WHERE JOIN INNER LEFT RIGHT FULL CROSS ON USING GROUP HAVING QUALIFY WINDOW ORDER \
            LIMIT UNION INTERSECT EXCEPT TABLESAMPLE PIVOT UNPIVOT OPTIONS";
        self.tokens.pop();
        let mut depth = 0_usize;
        while let Some(token) = self.next()? {
            let ends =
                matches!(token, Token::RParen | Token::Comma | Token::SemiColon | Token::VerticalBarRightAngleBracket);
            if depth == 0 && (ends || CLAUSES.split(' ').any(|word| is_word(&token, word))) {
                return self.push(token);
            }
            depth = depth + usize::from(token == Token::LParen) - usize::from(token == Token::RParen);
        }
        Ok(())
    }

    /// `ARRAY<…>[1]` becomes `[1]` and `STRUCT<…>(1)` becomes `STRUCT(1)`; anywhere else any type will do.
    fn skip_type_parameters(&mut self) -> Result<(), Verdict> {
        let mut depth = 1_isize;
        while depth > 0 {
            depth += match self.next()?.ok_or(Verdict::Unparsed)? {
                Token::Lt => 1,
                Token::Gt => -1,
                Token::ShiftRight => -2,
                _ => 0,
            };
        }
        self.skip_blanks()?;
        if !self.rest.starts_with('(') {
            self.tokens.pop();
            if !self.rest.starts_with(['[', '\'', '"']) {
                self.tokens.push(TokenWithSpan::wrap(Token::make_keyword("STRING")));
            }
        }
        Ok(())
    }
}

fn is_keyword(token: &Token) -> bool {
    matches!(token, Token::Word(word) if word.keyword != Keyword::NoKeyword)
}

/// Bounds the height of the tree from above: each operator or keyword adds at most one level to its
/// parentheses, on top of the tallest group inside them.
fn is_low(tokens: &[TokenWithSpan]) -> bool {
    #[derive(Default)]
    struct Group {
        links: usize,
        tallest: usize,
    }
    let (mut group, mut outer) = (Group::default(), Vec::new());
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => outer.push(std::mem::take(&mut group)),
            Token::RParen | Token::RBracket => {
                let height = group.links + group.tallest + 1;
                group = outer.pop().unwrap_or(group);
                group.tallest = group.tallest.max(height);
            }
            Token::SemiColon if outer.is_empty() => group = Group::default(),
            Token::Word(word) if matches!(word.keyword, Keyword::NoKeyword | Keyword::AS) => {}
            Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) => {}
            _ => group.links += 1,
        }
        if outer.len() > MAX_NESTING || group.links + group.tallest > MAX_HEIGHT {
            return false;
        }
    }
    true
}
