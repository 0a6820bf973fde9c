//! A job's text from end to end: finds the queries and DML in it, and sums up their scans.
//!
//! sqlparser knows only part of BigQuery's DDL and scripting, and none of that matters here. So this
//! steps over tokens, and hands the parser only what can read a table.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use sqlparser::{
    ast::Statement,
    keywords::Keyword,
    parser::{Parser, ParserError},
    tokenizer::Token,
};

use super::{
    Findings, Job,
    catalog::{Catalog, View},
    condition::Condition,
    dialect::Metered,
    from::parts,
    relation::{Exhausted, Kind, Output, Relation, Scan, Scope, Seen, Template, Walk, Walker, folded},
    tokens::{MAX_NESTING, is_word, tokenize},
};
use crate::{
    model::fold_case,
    workload::{
        PARTITION_DATE, PARTITION_TIME, Verdict,
        record::{Filter, Reading, WriteKind},
    },
};

/// BigQuery nests views 16 deep at most, so anything deeper is a cycle.
const MAX_VIEW_DEPTH: usize = 16;

#[derive(Debug)]
pub(super) struct CompiledView {
    template: Template,
    seen: Seen,
}

/// Why a statement was not followed to its end.
struct Stop(Verdict);

impl From<Exhausted> for Stop {
    fn from(_: Exhausted) -> Self {
        Self(Verdict::TooLarge)
    }
}

impl From<ParserError> for Stop {
    fn from(error: ParserError) -> Self {
        Self(if error == ParserError::RecursionLimitExceeded { Verdict::TooLarge } else { Verdict::Unparsed })
    }
}

pub(super) fn analyse(job: &Job<'_>, catalog: &Catalog) -> Findings {
    let mut walker = Walker::new(job, catalog, 0);
    walker.script();
    let mut by_table = BTreeMap::<_, Vec<&Scan>>::new();
    for scan in &walker.scans {
        by_table.entry(&scan.table).or_default().push(scan);
    }
    let readings = exact(by_table.into_iter().map(|(table, scans)| (table.clone(), reading(&scans))));
    let Seen { written, named, unknown, doubt, queries } = walker.seen;
    Findings { readings, written: exact(written), named: exact(named), unknown: exact(unknown), doubt, queries }
}

/// A list with no spare room.
fn exact<T>(items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Vec<T> {
    let items = items.into_iter();
    let mut list = Vec::with_capacity(items.len());
    list.extend(items);
    list
}

/// Every scan must be filtered, so each column gets its worst verdict.
fn reading(scans: &[&Scan]) -> Reading {
    let otherwise = scans.iter().map(|scan| scan.otherwise).min().unwrap_or(Verdict::NoPredicate);
    let mut worst = BTreeMap::<usize, (usize, Condition)>::new();
    for (&column, &condition) in scans.iter().flat_map(|scan| &scan.conditions) {
        let both = |(seen, known): &mut (usize, Condition)| (*seen, *known) = (*seen + 1, known.or(condition));
        worst.entry(column).and_modify(both).or_insert((1, condition));
    }
    let columns = worst.into_iter().filter(|(_, (seen, _))| *seen == scans.len()).map(|(at, (_, condition))| {
        let name = scans[0].schema.columns.get(at).map_or_else(|| PARTITION_TIME.into(), |(name, _)| name.clone());
        let Condition { verdict, shape, window } = condition;
        let shape = shape.filter(|_| verdict == Verdict::Filtered);
        (name, Filter { verdict, shape, days: shape.and(window.days()) })
    });
    let named = [PARTITION_TIME, PARTITION_DATE].into_iter().enumerate();
    let named = named.filter(|&(at, _)| scans.iter().any(|scan| scan.pseudocolumns[at]));
    Reading { columns: columns.collect(), otherwise, pseudocolumns: named.map(|(_, name)| Arc::from(name)).collect() }
}

fn keyword(parser: &Parser<'_>, ahead: usize) -> Keyword {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

fn at_end(parser: &Parser<'_>) -> bool {
    matches!(parser.peek_token_ref().token, Token::SemiColon | Token::EOF)
}

fn skip_statement(parser: &mut Parser<'_>) {
    while !at_end(parser) {
        parser.advance_token();
    }
}

/// Whether a query starts here. WITH and FROM are also words of DDL and of `EXTRACT`.
fn at_query(parser: &Parser<'_>, may_begin: bool) -> bool {
    match keyword(parser, 0) {
        Keyword::SELECT => true,
        Keyword::WITH => keyword(parser, 1) == Keyword::RECURSIVE || keyword(parser, 2) == Keyword::AS,
        Keyword::FROM => may_begin,
        _ => false,
    }
}

fn at_parenthesised_query(parser: &Parser<'_>) -> bool {
    let mut ahead = (parser.index()..).map(|at| &parser.token_at(at).token);
    let first = ahead.find(|token| **token != Token::LParen);
    first.is_some_and(|token| ["SELECT", "WITH", "FROM"].iter().any(|word| is_word(token, word)))
}

/// Whether this can begin a statement. Stepping over anything else would take nonsense for harmless.
fn at_statement(parser: &Parser<'_>) -> bool {
    const FIRST_WORDS: &str = "SELECT WITH FROM INSERT UPDATE DELETE MERGE TRUNCATE CREATE ALTER DROP UNDROP GRANT \
        REVOKE DECLARE SET BEGIN END COMMIT ROLLBACK EXCEPTION IF ELSEIF ELSE CASE WHEN LOOP REPEAT UNTIL WHILE FOR \
        BREAK LEAVE CONTINUE ITERATE RETURN RAISE CALL EXECUTE ASSERT EXPORT LOAD";
    let first = &parser.peek_token_ref().token;
    let labelled = parser.peek_nth_token_ref(1).token == Token::Colon;
    at_end(parser) || labelled || *first == Token::LParen || FIRST_WORDS.split(' ').any(|word| is_word(first, word))
}

impl Walker<'_> {
    /// Returns the columns of the last query, which for a view is the only one.
    fn script(&mut self) -> Relation {
        let mut last = vec![Output::UNKNOWN];
        let tokens = match tokenize(self.job.sql) {
            Ok(tokens) => tokens,
            Err(doubt) => {
                self.doubt(doubt);
                return last;
            }
        };
        let dialect = Metered::for_tokens(tokens.len());
        let mut parser = Parser::new(&dialect).with_recursion_limit(4 * MAX_NESTING).with_tokens_with_locations(tokens);
        while parser.peek_token_ref().token != Token::EOF {
            let first = self.scans.len();
            match self.statement(&mut parser) {
                Ok(columns) => last = columns.unwrap_or(last),
                Err(Stop(doubt)) => {
                    // Half a walk has scans that its conditions have not reached yet.
                    self.scans.truncate(first);
                    self.ctes.clear();
                    last = vec![Output::UNKNOWN];
                    self.doubt(if dialect.is_spent() { Verdict::TooLarge } else { doubt });
                    if doubt == Verdict::TooLarge {
                        break;
                    }
                    skip_statement(&mut parser);
                }
            }
            self.infer_across_joins(first);
            parser.advance_token();
        }
        last
    }

    /// BigQuery may carry a constant range over an equality join, though it does not say so.
    fn infer_across_joins(&mut self, first: usize) {
        for Scan { schema, conditions, .. } in &mut self.scans[first..] {
            for (&at, condition) in conditions.iter_mut().filter(|(_, c)| c.verdict == Verdict::JoinValue) {
                if schema.columns.get(at).is_some_and(|(name, _)| self.bounded.contains(&**name)) {
                    condition.verdict = Verdict::Inferred;
                }
            }
        }
        self.bounded = Default::default();
    }

    /// Walks up to the next semicolon.
    fn statement(&mut self, parser: &mut Parser<'_>) -> Result<Option<Relation>, Stop> {
        if !at_statement(parser) {
            return Err(Stop(Verdict::Unparsed));
        }
        let (mut columns, mut may_begin, mut pieces) = (None, true, 0);
        while !at_end(parser) {
            if at_query(parser, may_begin) {
                self.seen.queries = true;
                let query = parser.parse_query()?;
                if !at_end(parser) && parser.peek_token_ref().token != Token::RParen {
                    return Err(Stop(Verdict::Unparsed));
                }
                (columns, pieces) = (Some(self.query(&query, &Scope::default())?), pieces + 1);
                continue;
            }
            // A query in parentheses may go on after them, which only the parser can follow.
            if may_begin && at_parenthesised_query(parser) {
                let whole = |parser: &mut Parser<'_>| match parser.parse_query()? {
                    query if at_end(parser) => Ok(query),
                    _ => Err(ParserError::ParserError(String::new())),
                };
                if let Some(query) = parser.maybe_parse(whole)? {
                    self.seen.queries = true;
                    return Ok(Some(self.query(&query, &Scope::default())?));
                }
            }
            may_begin = match keyword(parser, 0) {
                Keyword::UPDATE | Keyword::DELETE | Keyword::MERGE if may_begin => {
                    return self.dml(parser).map(|()| None);
                }
                Keyword::INSERT | Keyword::TRUNCATE if may_begin => {
                    parser.advance_token();
                    let _ = parser.parse_one_of_keywords(&[Keyword::INTO, Keyword::TABLE]);
                    self.write(&parser.parse_object_name(true)?, WriteKind::Dml)?;
                    true
                }
                Keyword::CREATE if may_begin => self.create(parser).map(|()| false)?,
                Keyword::DECLARE if may_begin => self.declare(parser).map(|()| false)?,
                // What is left of a query that was not seen to begin.
                Keyword::JOIN | Keyword::WHERE => return Err(Stop(Verdict::Unparsed)),
                Keyword::GRANT | Keyword::REVOKE | Keyword::DROP | Keyword::ALTER if may_begin => {
                    skip_statement(parser);
                    false
                }
                word => {
                    if matches!(word, Keyword::CALL | Keyword::EXECUTE) {
                        self.doubt(Verdict::HiddenSource);
                    }
                    let token = parser.next_token().token;
                    matches!(token, Token::LParen | Token::RParen)
                        || ["AS", "BEGIN", "THEN", "ELSE", "DO", "LOOP", "REPEAT"].iter().any(|w| is_word(&token, w))
                }
            };
        }
        Ok(columns.filter(|_| pieces == 1))
    }

    fn dml(&mut self, parser: &mut Parser<'_>) -> Result<(), Stop> {
        self.seen.queries = true;
        // The target is known before the rest is parsed, so that a writer is seen whatever follows.
        let start = parser.index();
        parser.advance_token();
        let _ = parser.parse_one_of_keywords(&[Keyword::INTO, Keyword::FROM]);
        self.write(&parser.parse_object_name(true)?, WriteKind::Dml)?;
        while parser.index() > start {
            parser.prev_token();
        }
        match parser.parse_statement()? {
            Statement::Update(update) if at_end(parser) => Ok(self.update(&update)?),
            Statement::Delete(delete) if at_end(parser) => Ok(self.delete(&delete)?),
            Statement::Merge(merge) if at_end(parser) => Ok(self.merge(&merge)?),
            _ => Err(Stop(Verdict::Unparsed)),
        }
    }

    fn create(&mut self, parser: &mut Parser<'_>) -> Result<(), Stop> {
        parser.advance_token();
        let replaces = parser.parse_keywords(&[Keyword::OR, Keyword::REPLACE]);
        let temporary = parser.parse_one_of_keywords(&[Keyword::TEMP, Keyword::TEMPORARY]).is_some();
        let defines_only = matches!(keyword(parser, 0), Keyword::VIEW | Keyword::MATERIALIZED | Keyword::ROW)
            || (keyword(parser, 0), keyword(parser, 1)) == (Keyword::TABLE, Keyword::FUNCTION);
        if defines_only {
            // The filter binds those who query a view, not whoever defines it.
            skip_statement(parser);
        } else if parser.parse_keyword(Keyword::TABLE) {
            let _ = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
            let name = parser.parse_object_name(true)?;
            if temporary {
                self.temporary_tables.extend(parts(&name).last().map(|last| fold_case(last)));
            } else {
                self.write(&name, if replaces { WriteKind::Replace } else { WriteKind::Dml })?;
            }
        }
        Ok(())
    }

    fn declare(&mut self, parser: &mut Parser<'_>) -> Result<(), Stop> {
        parser.advance_token();
        let names: BTreeSet<_> = parser.parse_comma_separated(Parser::parse_identifier)?.iter().map(folded).collect();
        let kind = match &parser.peek_token_ref().token {
            Token::Word(word) => Kind::named(&word.value),
            _ => Kind::Other,
        };
        self.variables.extend(names.into_iter().map(|name| (name, kind)));
        Ok(())
    }

    /// Reads a view as a CTE. It is analysed once, for all the queries that use it.
    pub(super) fn view(&mut self, view: &View) -> Walk<Relation> {
        if view.compiled.get().is_none() && self.depth < MAX_VIEW_DEPTH {
            let job = Job { sql: &view.sql, project: view.name.project(), referenced: &[], at: self.job.at };
            let mut walker = Walker::new(&job, self.catalog, self.depth + 1);
            let columns = walker.script();
            let template = walker.set_aside(0, columns);
            // Another thread, or a cycle of views, may have been first.
            let _ = view.compiled.set(CompiledView { template, seen: walker.seen });
        }
        let Some(CompiledView { template, seen }) = view.compiled.get() else {
            self.doubt(Verdict::HiddenSource);
            return Ok(vec![Output::UNKNOWN]);
        };
        self.spend(4 * (seen.named.len() + seen.unknown.len()))?;
        self.seen.named.extend(seen.named.iter().cloned());
        self.seen.unknown.extend(seen.unknown.iter().cloned());
        if seen.doubt.is_some() {
            self.doubt(Verdict::HiddenSource);
        }
        self.instantiate(template)
    }
}
