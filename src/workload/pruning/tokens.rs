//! From text to tokens that are safe to parse: bounded in number and in the height of their tree.

use sqlparser::{
    dialect::BigQueryDialect,
    keywords::Keyword,
    tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace},
};

use crate::workload::Verdict;

/// BigQuery's own limit is 1,024k characters.
const MAX_BYTES: usize = 1 << 20;
const MAX_TOKENS: usize = 200_000;
/// Of parentheses and brackets.
pub(super) const MAX_NESTING: usize = 100;
/// `a OR b OR …` and `… UNION ALL …` parse without recursion, into trees as tall as they are long.
const MAX_HEIGHT: usize = 20_000;

pub(super) fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

pub(super) fn tokenize(sql: &str) -> Result<Vec<TokenWithSpan>, Verdict> {
    if sql.len() > MAX_BYTES {
        return Err(Verdict::TooLarge);
    }
    let mut tokens = Tokenizer::new(&BigQueryDialect, sql).tokenize_with_location().map_err(|_| Verdict::Unparsed)?;
    // The parser skips whitespace anew at every look ahead, and needs it only inside `my-project`.
    let mut after_number = false;
    tokens.retain_mut(|token| {
        let blank = matches!(token.token, Token::Whitespace(_));
        let keep = !blank || after_number;
        after_number = matches!(token.token, Token::Number(..));
        if blank {
            token.token = Token::Whitespace(Whitespace::Space);
        }
        keep
    });
    if tokens.len() > MAX_TOKENS || !is_low(&tokens) {
        return Err(Verdict::TooLarge);
    }
    if tokens.is_empty() { Err(Verdict::Unparsed) } else { Ok(tokens) }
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
            Token::Comma | Token::Number(..) | Token::Whitespace(_) => {}
            Token::SingleQuotedString(_) | Token::DoubleQuotedString(_) => {}
            _ => group.links += 1,
        }
        if outer.len() > MAX_NESTING || group.links + group.tallest > MAX_HEIGHT {
            return false;
        }
    }
    true
}
