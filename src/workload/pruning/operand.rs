//! What a value is made of: which scanned columns, and whether it is constant.
//!
//! Each expression passes through here exactly once, which is also when its subqueries are walked.

use std::{collections::HashSet, ops::ControlFlow, ptr};

use sqlparser::ast::{
    CastKind, DataType, DateTimeField, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Query,
    Value, Visit, Visitor, WindowType,
};

use super::{
    query::WindowKeys,
    relation::{Exhausted, Found, Kind, Origin, Scope, Visibility, Walk, Walker, folded},
};
use crate::workload::{PARTITION_DATE, Verdict};

#[derive(Debug)]
pub(super) struct Operand {
    pub origins: Vec<Origin>,
    /// What a column gets from being compared with this: `Filtered` when it is constant.
    pub as_value: Verdict,
    /// The analytic functions in it.
    pub windows: Vec<WindowKeys>,
}

impl Operand {
    pub const CONSTANT: Self = Self { origins: Vec::new(), as_value: Verdict::Filtered, windows: Vec::new() };

    pub fn absorb(&mut self, other: Self) {
        self.origins.extend(other.origins);
        self.as_value = self.as_value.min(other.as_value);
        self.windows.extend(other.windows);
    }
}

/// A function of a time column through which BigQuery still prunes, if its other arguments are constant.
struct Wrapper<'e> {
    inner: &'e Expr,
    others: Vec<&'e Expr>,
    /// `None` when it keeps the type of `inner`.
    gives: Option<Kind>,
}

/// The name in upper case, unless it is a user's function.
pub(super) fn builtin(function: &Function) -> Option<String> {
    const NAMESPACES: [&str; 5] = ["SAFE", "NET", "KEYS", "AEAD", "HLL_COUNT"];
    let (first, last) = (function.name.0.first()?.as_ident()?, function.name.0.last()?.as_ident()?);
    let own = function.name.0.len() == 1 || NAMESPACES.iter().any(|name| name.eq_ignore_ascii_case(&first.value));
    own.then(|| last.value.to_ascii_uppercase())
}

/// The arguments, if all are plain expressions.
pub(super) fn arguments(function: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &function.args else { return Vec::new() };
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    plain.collect::<Option<_>>().unwrap_or_default()
}

/// Which argument is a date part. `DAY` there is no column, even where the table has one of that name.
fn date_part_at(name: &str) -> Option<usize> {
    match name {
        "LAST_DAY" | "DATE_TRUNC" | "DATETIME_TRUNC" | "TIMESTAMP_TRUNC" | "TIME_TRUNC" => Some(1),
        "DATE_DIFF" | "DATETIME_DIFF" | "TIMESTAMP_DIFF" | "TIME_DIFF" => Some(2),
        _ => None,
    }
}

fn wrapper(expr: &Expr) -> Option<Wrapper<'_>> {
    let plain = |inner, kind| Some(Wrapper { inner, others: Vec::new(), gives: Some(kind) });
    match expr {
        Expr::Cast { kind: CastKind::Cast, expr, data_type: DataType::Date, format: None } => plain(expr, Kind::Date),
        Expr::Extract { field: DateTimeField::Date, expr, .. } => plain(expr, Kind::Date),
        Expr::Extract { field: DateTimeField::Year, expr, .. } => plain(expr, Kind::Other),
        Expr::AtTimeZone { timestamp, time_zone } => {
            Some(Wrapper { inner: timestamp, others: vec![time_zone], gives: None })
        }
        Expr::Function(function) if function.over.is_none() && function.name.0.len() == 1 => {
            let (name, mut others) = (builtin(function)?, arguments(function));
            if let Some(at) = date_part_at(&name).filter(|&at| at < others.len()) {
                others.remove(at);
            }
            let prunes_by = |format: &Expr| {
                matches!(format, Expr::Value(value)
                    if matches!(&value.value, Value::SingleQuotedString(text)
                        if ["%F", "%Y-%m-%d", "%Y%m%d"].contains(&text.as_str())))
            };
            let (at, gives) = match (name.as_str(), &others[..]) {
                ("DATE", [_] | [_, _]) => (0, Some(Kind::Date)),
                ("DATE_ADD" | "DATE_SUB" | "DATE_TRUNC", [_, ..]) => (0, None),
                ("TIMESTAMP_ADD" | "TIMESTAMP_SUB" | "TIMESTAMP_TRUNC", [_, ..]) => (0, None),
                ("FORMAT_TIMESTAMP", [format, _, ..]) if prunes_by(format) => (1, Some(Kind::Other)),
                _ => return None,
            };
            Some(Wrapper { inner: others.remove(at), others, gives })
        }
        _ => None,
    }
}

/// The two sides of a `*_DIFF`, either of which may be the column.
fn difference(expr: &Expr) -> Option<[&Expr; 2]> {
    let Expr::Function(function) = expr else { return None };
    let name = builtin(function).filter(|_| function.name.0.len() == 1)?;
    match (name.as_str(), &arguments(function)[..]) {
        ("DATE_DIFF" | "DATETIME_DIFF" | "TIMESTAMP_DIFF", &[a, b, _]) => Some([a, b]),
        _ => None,
    }
}

/// Passes origins through a pruning function whose other arguments are worth `others`.
fn wrap(origins: &mut [Origin], others: Verdict, gives: Option<Kind>) {
    for origin in origins {
        // No function prunes an integer range.
        let own = if origin.kind.is_time() { others } else { Verdict::Function };
        *origin = Origin { kind: gives.unwrap_or(origin.kind), limit: origin.limit.min(own), bare: false, ..*origin };
    }
}

pub(super) fn path(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(path) => Some(path),
        _ => None,
    }
}

impl Walker<'_> {
    pub(super) fn operand(&mut self, expr: &Expr, scope: &Scope<'_>) -> Walk<Operand> {
        if let Expr::Nested(inner) = expr {
            return self.operand(inner, scope);
        }
        if let Some(path) = path(expr) {
            return self.name(path, scope);
        }
        if let Some([a, b]) = difference(expr) {
            let (mut a, mut b) = (self.operand(a, scope)?, self.operand(b, scope)?);
            wrap(&mut a.origins, b.as_value, Some(Kind::Other));
            wrap(&mut b.origins, a.as_value, Some(Kind::Other));
            a.absorb(b);
            return Ok(a);
        }
        let Some(Wrapper { inner, others, gives }) = wrapper(expr) else { return self.survey(expr, scope) };
        let (mut operand, mut rest) = (self.operand(inner, scope)?, Operand::CONSTANT);
        for other in others {
            rest.absorb(self.survey(other, scope)?);
        }
        self.spend(operand.origins.len())?;
        wrap(&mut operand.origins, rest.as_value, gives);
        operand.absorb(rest);
        Ok(operand)
    }

    fn name(&mut self, path: &[Ident], scope: &Scope<'_>) -> Walk<Operand> {
        let value = |as_value| Ok(Operand { as_value, ..Operand::CONSTANT });
        let Some(first) = path.first().filter(|first| !first.value.starts_with('@')) else {
            return value(Verdict::Filtered);
        };
        self.spend(scope.width() / 4 + 1)?;
        match scope.find(path) {
            Found::Column(column) => {
                self.spend(4 * column.origins.len())?;
                for origin in column.origins.iter().filter(|_| column.visibility == Visibility::Pseudo) {
                    self.scans[origin.place.0].pseudocolumns[usize::from(column.is(PARTITION_DATE))] = true;
                }
                Ok(Operand { origins: column.origins.clone(), as_value: Verdict::JoinValue, windows: Vec::new() })
            }
            Found::Varying => value(Verdict::JoinValue),
            Found::Nothing { maybe: true } if !self.variables.contains_key(&folded(first)) => {
                value(Verdict::UnknownValue)
            }
            // A statement of a script is a job of its own, whose text lacks the DECLARE. As it ran,
            // a name that is no column was a variable.
            Found::Nothing { .. } => value(Verdict::Filtered),
        }
    }

    /// Takes any piece of syntax as a function of everything in it, through which nothing prunes.
    pub(super) fn survey(&mut self, node: &impl Visit, scope: &Scope<'_>) -> Walk<Operand> {
        let mut survey =
            Survey { walker: self, scope, found: Operand::CONSTANT, passing: 0, date_parts: HashSet::new() };
        if let ControlFlow::Break(exhausted) = node.visit(&mut survey) {
            return Err(exhausted);
        }
        let mut found = survey.found;
        wrap(&mut found.origins, Verdict::Function, None);
        Ok(found)
    }
}

struct Survey<'s, 'a> {
    walker: &'s mut Walker<'a>,
    scope: &'s Scope<'s>,
    found: Operand,
    /// How many subqueries and date parts the visit is inside; a visitor cannot skip them.
    passing: usize,
    date_parts: HashSet<*const Expr>,
}

impl Survey<'_, '_> {
    fn query(&mut self, query: &Query) -> Walk<()> {
        self.passing += 1;
        if self.passing == 1 {
            let reads = self.walker.reads;
            self.walker.query(query, self.scope)?;
            // The documentation rules out every subquery, yet one of constants alone is seen to pass.
            let verdict = if self.walker.reads == reads { Verdict::UnknownValue } else { Verdict::SubqueryValue };
            self.found.as_value = self.found.as_value.min(verdict);
        }
        Ok(())
    }

    fn expr(&mut self, expr: &Expr) -> Walk<()> {
        self.walker.spend(1)?;
        self.passing += usize::from(self.date_parts.contains(&ptr::from_ref(expr)));
        if self.passing > 0 {
            return Ok(());
        }
        if let Some(path) = path(expr) {
            self.found.absorb(self.walker.name(path, self.scope)?);
        } else if let Expr::Function(function) = expr {
            match builtin(function).as_deref() {
                None | Some("RAND" | "GENERATE_UUID") => {
                    self.found.as_value = self.found.as_value.min(Verdict::UnknownValue);
                }
                Some(name) => {
                    let part = date_part_at(name).and_then(|at| arguments(function).get(at).copied());
                    self.date_parts.extend(part.map(ptr::from_ref));
                }
            }
            self.found.windows.extend(match &function.over {
                Some(WindowType::WindowSpec(spec)) => Some(self.walker.window_keys(spec, self.scope)?),
                Some(WindowType::NamedWindow(name)) => Some(WindowKeys::named(name)),
                None => None,
            });
        }
        Ok(())
    }
}

fn flow(walked: Walk<()>) -> ControlFlow<Exhausted> {
    walked.err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
}

impl Visitor for Survey<'_, '_> {
    type Break = Exhausted;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Exhausted> {
        flow(self.query(query))
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Exhausted> {
        self.passing -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Exhausted> {
        flow(self.expr(expr))
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Exhausted> {
        self.passing -= usize::from(self.date_parts.contains(&ptr::from_ref(expr)));
        ControlFlow::Continue(())
    }
}
