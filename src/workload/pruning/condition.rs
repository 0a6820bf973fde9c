//! What a boolean expression does for each scanned column.

use std::collections::{BTreeMap, btree_map::Entry};

use sqlparser::ast::{BinaryOperator, Expr, InTarget, UnaryOperator, Value};

use super::{
    operand::{Operand, builtin, path},
    relation::{Kind, Place, Scope, Walk, Walker, folded},
    time::{Window, days_ago},
};
use crate::workload::{Verdict, record::Shape};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Condition {
    pub verdict: Verdict,
    pub shape: Option<Shape>,
    pub window: Window,
}

impl Condition {
    pub fn only(verdict: Verdict) -> Self {
        Self { verdict, shape: None, window: Window::default() }
    }

    fn and(self, other: Self) -> Self {
        if self.verdict != other.verdict {
            return if self.verdict > other.verdict { self } else { other };
        }
        Self { verdict: self.verdict, shape: self.shape.max(other.shape), window: self.window.and(other.window) }
    }

    pub fn or(self, other: Self) -> Self {
        let verdict = self.verdict.min(other.verdict);
        Self { verdict, shape: self.shape.min(other.shape), window: self.window.or(other.window) }
    }
}

fn add<K: Ord>(conditions: &mut BTreeMap<K, Condition>, key: K, condition: Condition) {
    match conditions.entry(key) {
        Entry::Vacant(entry) => drop(entry.insert(condition)),
        Entry::Occupied(mut entry) => drop(entry.insert(entry.get().and(condition))),
    }
}

/// What holds of the rows for which an expression is true.
#[derive(Clone, Debug)]
pub(super) struct Effects {
    conditions: BTreeMap<Place, Condition>,
    /// What a column that it says nothing of gets, when this is one branch of an OR.
    as_branch: Verdict,
}

impl Effects {
    /// Keeps every row.
    pub const NONE: Self = Self { conditions: BTreeMap::new(), as_branch: Verdict::NoPredicate };

    pub fn on(places: impl IntoIterator<Item = Place>, verdict: Verdict) -> Self {
        Self { conditions: places.into_iter().map(|place| (place, Condition::only(verdict))).collect(), ..Self::NONE }
    }

    /// A branch with a constant in it, such as `@all`, may be folded away before pruning.
    fn of(operands: &[&Operand]) -> Self {
        let constant = operands.iter().all(|operand| operand.as_value == Verdict::Filtered);
        Self { conditions: BTreeMap::new(), as_branch: if constant { Verdict::Conditional } else { Verdict::Or } }
    }

    pub fn and(mut self, other: Self) -> Self {
        for (place, condition) in other.conditions {
            add(&mut self.conditions, place, condition);
        }
        Self { as_branch: self.as_branch.max(other.as_branch), ..self }
    }

    pub fn or(mut self, mut other: Self) -> Self {
        for (place, condition) in &mut self.conditions {
            *condition = condition.or(other.conditions.remove(place).unwrap_or(Condition::only(other.as_branch)));
        }
        let silent = Condition::only(self.as_branch);
        self.conditions.extend(other.conditions.into_iter().map(|(place, condition)| (place, condition.or(silent))));
        Self { as_branch: self.as_branch.min(other.as_branch), ..self }
    }

    pub fn at_most(mut self, verdict: Verdict) -> Self {
        self.conditions.values_mut().for_each(|condition| condition.verdict = condition.verdict.min(verdict));
        self
    }

    /// Splits off what concerns the scans from `first` on.
    pub fn split_off(&mut self, first: usize) -> Self {
        Self { conditions: self.conditions.split_off(&(first, 0)), as_branch: self.as_branch }
    }
}

/// What a comparison says of the operand on its left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Test {
    /// Equal to one of this many values, where that is known.
    OneOf(Option<usize>),
    Above,
    Below,
    /// True of nearly every value, but never of NULL.
    Broad,
    /// True of NULL, or may be.
    Nullish,
}

impl Test {
    fn of(op: &BinaryOperator) -> Option<Self> {
        match op {
            BinaryOperator::Eq => Some(Self::OneOf(Some(1))),
            BinaryOperator::NotEq => Some(Self::Broad),
            BinaryOperator::Gt | BinaryOperator::GtEq => Some(Self::Above),
            BinaryOperator::Lt | BinaryOperator::LtEq => Some(Self::Below),
            _ => None,
        }
    }

    fn mirrored(self) -> Self {
        match self {
            Self::Above => Self::Below,
            Self::Below => Self::Above,
            other => other,
        }
    }

    fn negated_if(self, negated: bool) -> Self {
        match self {
            _ if !negated => self,
            Self::OneOf(_) => Self::Broad,
            Self::Broad => Self::OneOf(Some(1)),
            other => other.mirrored(),
        }
    }

    fn condition(self, verdict: Verdict, kind: Kind, value: Option<f64>) -> Condition {
        let nothing = Window::default();
        let (shape, window) = match self {
            Self::OneOf(n) => {
                (Some(Shape::Equality), Window { length: n.filter(|_| kind.is_time()).map(|n| n as f64), ..nothing })
            }
            Self::Above => (Some(Shape::Range), Window { from: value, ..nothing }),
            // Everything before some time is most of a table.
            Self::Below => ((!kind.is_time()).then_some(Shape::Range), Window { to: value, ..nothing }),
            Self::Broad | Self::Nullish => (None, nothing),
        };
        Condition { verdict, shape, window }
    }
}

/// One side of a comparison.
struct Side<'e> {
    expr: &'e Expr,
    operand: Operand,
}

fn is_literal(expr: &Expr, truth: bool) -> bool {
    match expr {
        Expr::Nested(inner) => is_literal(inner, truth),
        _ => matches!(expr, Expr::Value(value) if value.value == Value::Boolean(truth)),
    }
}

/// The terms of a chain of one operator. A chain is as deep as it is long, so this does not recurse.
fn terms<'e>(expr: &'e Expr, joiner: &BinaryOperator) -> Vec<&'e Expr> {
    let (mut terms, mut pending) = (Vec::new(), vec![expr]);
    while let Some(expr) = pending.pop() {
        match expr {
            Expr::BinaryOp { left, op, right } if op == joiner => pending.extend([&**right, &**left]),
            Expr::Nested(inner) => pending.push(inner),
            term => terms.push(term),
        }
    }
    terms
}

pub(super) fn is_false(expr: &Expr) -> bool {
    terms(expr, &BinaryOperator::And).iter().any(|term| is_literal(term, false))
}

impl Walker<'_> {
    pub(super) fn credit(&mut self, effects: Effects) {
        for ((scan, column), condition) in effects.conditions {
            add(&mut self.scans[scan].conditions, column, condition);
        }
    }

    pub(super) fn effects(&mut self, expr: &Expr, scope: &Scope<'_>) -> Walk<Effects> {
        self.truth(expr, false, scope)
    }

    fn truth(&mut self, expr: &Expr, not: bool, scope: &Scope<'_>) -> Walk<Effects> {
        match expr {
            Expr::Nested(inner) => self.truth(inner, not, scope),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.truth(expr, !not, scope),
            Expr::IsTrue(inner) if !not => self.truth(inner, false, scope),
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                let all = (*op == BinaryOperator::And) != not;
                let mut combined: Option<Effects> = None;
                for term in terms(expr, op).into_iter().filter(|term| all || !is_literal(term, not)) {
                    let effects = self.truth(term, not, scope)?;
                    let so_far = combined.as_ref().filter(|_| !all).map_or(0, |effects| effects.conditions.len());
                    self.spend(4 * (so_far + effects.conditions.len()))?;
                    combined = Some(match combined {
                        None => effects,
                        Some(so_far) if all => so_far.and(effects),
                        Some(so_far) => so_far.or(effects),
                    });
                }
                Ok(combined.unwrap_or(Effects::NONE))
            }
            Expr::BinaryOp { left, op, right } if let Some(test) = Test::of(op) => {
                let (left, right) = (self.side(left, scope)?, self.side(right, scope)?);
                self.compare(&left, test.negated_if(not), &right)
            }
            Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => {
                let (left, right) = (self.side(left, scope)?, self.side(right, scope)?);
                Ok(self.compare(&left, Test::Nullish, &right)?.at_most(Verdict::Pushdown))
            }
            Expr::Between { expr, negated, low, high } => {
                let (middle, not) = (self.side(expr, scope)?, not != *negated);
                let (low, high) = (self.side(low, scope)?, self.side(high, scope)?);
                let above = self.compare(&middle, Test::Above.negated_if(not), &low)?;
                let below = self.compare(&middle, Test::Below.negated_if(not), &high)?;
                Ok(if not { above.or(below) } else { above.and(below) })
            }
            Expr::In { expr: tested, target, negated, .. } => {
                if matches!(target, InTarget::Table { .. }) {
                    self.doubt(Verdict::HiddenSource);
                }
                let (first, count) = match target {
                    InTarget::List(values) => (values.first().unwrap_or(expr), Some(values.len())),
                    _ => (expr, None),
                };
                let (tested, values) = (self.side(tested, scope)?, self.survey(target, scope)?);
                // NOT IN an empty array is true even of NULL.
                let test = match (not != *negated, count) {
                    (true, None) => Test::Nullish,
                    (not, _) => Test::OneOf(count).negated_if(not),
                };
                self.compare(&tested, test, &Side { expr: first, operand: values })
            }
            Expr::IsNull(tested) | Expr::IsNotNull(tested) => {
                let test = if matches!(expr, Expr::IsNull(_)) != not { Test::Nullish } else { Test::Broad };
                let tested = self.side(tested, scope)?;
                self.compare(&tested, test, &Side { expr, operand: Operand::CONSTANT })
            }
            Expr::Identifier(_) | Expr::CompoundIdentifier(_) => {
                let flag = self.side(expr, scope)?;
                self.compare(&flag, Test::OneOf(Some(1)), &Side { expr, operand: Operand::CONSTANT })
            }
            _ => {
                let operand = self.survey(expr, scope)?;
                let chooses = matches!(expr, Expr::Case { .. })
                    || matches!(expr, Expr::Function(function) if builtin(function).as_deref() == Some("IF"));
                let verdict = if chooses { Verdict::Conditional } else { Verdict::Function };
                Ok(Effects::of(&[&operand]).and(Effects::on(operand.origins.iter().map(|o| o.place), verdict)))
            }
        }
    }

    fn side<'e>(&mut self, expr: &'e Expr, scope: &Scope<'_>) -> Walk<Side<'e>> {
        Ok(Side { expr, operand: self.operand(expr, scope)? })
    }

    fn compare(&mut self, left: &Side<'_>, test: Test, right: &Side<'_>) -> Walk<Effects> {
        let mut effects = Effects::of(&[&left.operand, &right.operand]);
        for (column, test, value) in [(left, test, right), (right, test.mirrored(), left)] {
            if value.operand.as_value == Verdict::Filtered {
                self.bounded.extend(path(column.expr).and_then(<[_]>::last).map(folded));
            }
            if column.operand.origins.is_empty() {
                continue;
            }
            self.spend(4 * column.operand.origins.len())?;
            let (stated, ago) = (self.stated_kind(value.expr), days_ago(value.expr, self.job.at));
            for origin in &column.operand.origins {
                let own = match (origin.kind, stated) {
                    // BigQuery widens the column to the value's type, which is a function of the column.
                    (Kind::Date, Kind::DateTime | Kind::Timestamp) | (Kind::Integer, Kind::Fraction) => {
                        Verdict::WrongType
                    }
                    // The rows that an outer join makes up pass the test, so it cannot run before the join.
                    _ if origin.nullable && test == Test::Nullish => Verdict::Pushdown,
                    _ => Verdict::Filtered,
                };
                let verdict = own.min(origin.limit).min(value.operand.as_value);
                add(&mut effects.conditions, origin.place, test.condition(verdict, origin.kind, ago));
            }
        }
        Ok(effects)
    }
}
