//! The type of a constant, and the stretch of time that comparisons with constants keep.
//!
//! Only advice uses the stretch, for its estimate. No verdict depends on it.

use jiff::{Timestamp, civil::Date};
use sqlparser::ast::{BinaryOperator, DateTimeField, Expr, Interval, UnaryOperator, Value};

use super::{
    operand::{arguments, builtin},
    relation::{Kind, Walker, folded},
};
use crate::text::date;

/// In days before the query ran.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Window {
    pub from: Option<f64>,
    pub to: Option<f64>,
    pub length: Option<f64>,
}

impl Window {
    /// Whole days, and at least one.
    pub fn days(self) -> Option<f64> {
        let between = self.from.map(|from| from - self.to.unwrap_or(0.0).max(0.0));
        lesser(self.length, between).map(|days| days.ceil().max(1.0))
    }

    pub fn and(self, other: Self) -> Self {
        let to = self.to.into_iter().chain(other.to).reduce(f64::max);
        Self { from: lesser(self.from, other.from), to, length: lesser(self.length, other.length) }
    }

    pub fn or(self, other: Self) -> Self {
        Self { length: self.days().zip(other.days()).map(|(a, b)| a + b), ..Self::default() }
    }
}

fn lesser(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(f64::min)
}

/// How many days before `now` a constant is, for the usual ways to write one.
pub(super) fn days_ago(expr: &Expr, now: Timestamp) -> Option<f64> {
    let literal = |value: &Value| {
        let Value::SingleQuotedString(text) = value else { return None };
        let day: Date = text.get(..10)?.parse().ok()?;
        Some(date(now).duration_since(day).as_hours() as f64 / 24.0)
    };
    match expr {
        Expr::Nested(inner) | Expr::Cast { expr: inner, .. } => days_ago(inner, now),
        Expr::Value(value) => literal(&value.value),
        Expr::TypedString(typed) => literal(&typed.value.value),
        Expr::BinaryOp { left, op: BinaryOperator::Minus, right } => Some(span(right)? + days_ago(left, now)?),
        Expr::BinaryOp { left, op: BinaryOperator::Plus, right } => Some(-span(right)? + days_ago(left, now)?),
        Expr::Function(function) => {
            let name = builtin(function)?;
            if name.starts_with("CURRENT_") {
                return Some(0.0);
            }
            let (subject, verb) = name.split_once('_').unwrap_or((&name, ""));
            match (Kind::named(subject).is_time(), verb, &arguments(function)[..]) {
                (true, "SUB", [start, by]) => Some(span(by)? + days_ago(start, now)?),
                (true, "ADD", [start, by]) => Some(-span(by)? + days_ago(start, now)?),
                (true, "" | "TRUNC", [start, ..]) => days_ago(start, now),
                _ => None,
            }
        }
        _ => None,
    }
}

/// An interval, or a bare number of days, in days.
fn span(expr: &Expr) -> Option<f64> {
    match expr {
        Expr::Value(value) => match &value.value {
            Value::Number(digits, _) => digits.parse().ok().filter(|days: &f64| days.abs() < 1e9),
            _ => None,
        },
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => span(expr).map(|days| -days),
        Expr::Interval(Interval { value, leading_field: Some(unit), .. }) => {
            let days = match unit {
                DateTimeField::Second => 1.0 / 86_400.0,
                DateTimeField::Minute => 1.0 / 1440.0,
                DateTimeField::Hour => 1.0 / 24.0,
                DateTimeField::Day => 1.0,
                DateTimeField::Week(_) => 7.0,
                DateTimeField::Month => 30.0,
                DateTimeField::Quarter => 91.0,
                DateTimeField::Year => 365.0,
                _ => return None,
            };
            Some(span(value)? * days)
        }
        _ => None,
    }
}

impl Walker<'_> {
    /// The type of a value where its text states one. The JOBS view does not keep the types of parameters.
    pub(super) fn stated_kind(&self, expr: &Expr) -> Kind {
        match expr {
            Expr::Nested(inner) => self.stated_kind(inner),
            Expr::Cast { data_type, .. } => Kind::of(data_type),
            Expr::TypedString(typed) => Kind::of(&typed.data_type),
            Expr::Identifier(name) => self.variables.get(&folded(name)).copied().unwrap_or_default(),
            Expr::Value(value) if matches!(&value.value, Value::Number(digits, _) if digits.contains('.')) => {
                Kind::Fraction
            }
            Expr::Function(function) => match builtin(function).as_deref() {
                Some("DATETIME" | "CURRENT_DATETIME" | "PARSE_DATETIME") => Kind::DateTime,
                Some("TIMESTAMP" | "CURRENT_TIMESTAMP" | "PARSE_TIMESTAMP") => Kind::Timestamp,
                // These take any type of time, and return the type that they are given.
                Some(name) if ["_ADD", "_SUB", "_TRUNC"].iter().any(|verb| name.ends_with(verb)) => {
                    arguments(function).first().map_or(Kind::Other, |start| self.stated_kind(start))
                }
                _ => Kind::Other,
            },
            _ => Kind::Other,
        }
    }
}
