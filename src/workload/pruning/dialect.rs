//! sqlparser's BigQuery dialect with a meter on it.
//!
//! The parser backtracks, and some nestings make that exponential. It has no budget of its own, but it
//! asks the dialect before every expression, so the dialect can stop it.

use std::{any::TypeId, cell::Cell};

use sqlparser::{
    ast::Expr,
    dialect::{BigQueryDialect, Dialect},
    keywords::Keyword,
    parser::{Parser, ParserError},
};

/// How many times over the parser may read a text.
const PASSES: usize = 8;

#[derive(Debug)]
pub(super) struct Metered {
    left: Cell<usize>,
}

impl Metered {
    pub fn for_tokens(tokens: usize) -> Self {
        Self { left: Cell::new(PASSES * tokens + 1000) }
    }

    pub fn is_spent(&self) -> bool {
        self.left.get() == 0
    }
}

macro_rules! as_bigquery {
    ($($method:ident($($argument:ident: $kind:ty),*) -> $gives:ty;)*) => {$(
        fn $method(&self, $($argument: $kind),*) -> $gives {
            BigQueryDialect.$method($($argument),*)
        }
    )*};
}

impl Dialect for Metered {
    fn parse_prefix(&self, _: &mut Parser<'_>) -> Option<Result<Expr, ParserError>> {
        self.left.set(self.left.get().saturating_sub(1));
        self.is_spent().then_some(Err(ParserError::RecursionLimitExceeded))
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        true
    }

    as_bigquery! {
        dialect() -> TypeId;
        is_column_alias(keyword: &Keyword, parser: &mut Parser<'_>) -> bool;
        is_delimited_identifier_start(c: char) -> bool;
        is_identifier_part(c: char) -> bool;
        is_identifier_start(c: char) -> bool;
        require_interval_qualifier() -> bool;
        supports_comma_separated_trim() -> bool;
        supports_from_first_select() -> bool;
        supports_group_by_expr() -> bool;
        supports_pipe_operator() -> bool;
        supports_projection_trailing_commas() -> bool;
        supports_select_expr_star() -> bool;
        supports_select_wildcard_except() -> bool;
        supports_select_wildcard_replace() -> bool;
        supports_struct_literal() -> bool;
        supports_window_clause_named_window_reference() -> bool;
        supports_window_function_null_treatment_arg() -> bool;
    }
}
