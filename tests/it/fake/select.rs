//! Just enough of SELECT for one view: columns, literals, a few functions and simple filters.

use std::collections::HashSet;

use sqlparser::{
    ast::{
        self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, InTarget, SelectItem,
        SetExpr, UnaryOperator,
    },
    dialect::BigQueryDialect,
    parser::Parser,
};

use super::{Answer, Refusal};

type Cell = Option<String>;
type Evaluate<T = String> = Box<dyn Fn(&[Cell]) -> Option<T>>;

/// Splits at the commas outside parentheses.
pub fn split_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    let at_comma = move |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ',' && depth == 0
    };
    text.split(at_comma).map(str::trim).filter(|item| !item.is_empty())
}

fn unsupported(what: impl std::fmt::Display) -> Refusal {
    Refusal::invalid_query(format!("fake: cannot evaluate {what}"))
}

pub struct Select(ast::Select);

impl Select {
    pub fn parse(sql: &str) -> Result<Self, Refusal> {
        let parsed =
            Parser::parse_sql(&BigQueryDialect, sql).map_err(|error| Refusal::invalid_query(error.to_string()))?;
        let [ast::Statement::Query(query)] = &parsed[..] else { return Err(unsupported(sql)) };
        let SetExpr::Select(select) = &*query.body else { return Err(unsupported(sql)) };
        let ungrouped = matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let one_source = matches!(&select.from[..], [source] if source.joins.is_empty());
        if ungrouped && one_source { Ok(Self((**select).clone())) } else { Err(unsupported(sql)) }
    }

    /// The names, in lower case, that the filter confines `table_name` to, if it does.
    pub fn table_names(&self) -> Option<HashSet<String>> {
        fn confined(filter: &Expr) -> Option<HashSet<String>> {
            let is_name = |expr: &Expr| ["table_name", "LOWER(table_name)"].contains(&expr.to_string().as_str());
            match filter {
                Expr::Nested(inner) => confined(inner),
                Expr::BinaryOp { left, op: BinaryOperator::And, right } => confined(left).or_else(|| confined(right)),
                Expr::BinaryOp { left, op: BinaryOperator::Eq, right } if is_name(left) => {
                    Some([literal(right)?].into())
                }
                Expr::In { expr, target, negated: false, .. } if is_name(expr) => literals(target),
                _ => None,
            }
        }
        Some(confined(self.0.selection.as_ref()?)?.iter().map(|name| name.to_lowercase()).collect())
    }

    /// Runs over `source`, whose columns are all that the view has.
    pub fn run(&self, source: Answer) -> Result<Answer, Refusal> {
        let filter = self.0.selection.as_ref().map(|filter| compile(filter, &source.columns)).transpose()?;
        let (mut columns, mut cells) = (Vec::new(), Vec::new());
        for (at, item) in self.0.projection.iter().enumerate() {
            let (expr, name) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, column_name(expr).map_or(format!("f{at}_"), str::to_owned)),
                SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
                other => return Err(unsupported(other)),
            };
            let (evaluate, kind) = compile(expr, &source.columns)?;
            columns.push((name, kind));
            cells.push(evaluate);
        }
        let kept =
            source.rows.iter().filter(|row| filter.as_ref().is_none_or(|(test, _)| truth(test(row)) == Some(true)));
        let rows = kept.map(|row| cells.iter().map(|cell| cell(row)).collect()).collect();
        Ok(Answer { columns, rows, ..source })
    }
}

fn column_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(path) => Some(&path.last()?.value),
        _ => None,
    }
}

fn literal(expr: &Expr) -> Cell {
    let Expr::Value(value) = expr else { return None };
    match &value.value {
        ast::Value::Null => None,
        other => other.clone().into_string().or_else(|| Some(other.to_string())),
    }
}

fn literals(target: &InTarget) -> Option<HashSet<String>> {
    match target {
        InTarget::List(items) => items.iter().map(literal).collect(),
        InTarget::Unnest(array) => match &**array {
            Expr::Array(array) => array.elem.iter().map(literal).collect(),
            _ => None,
        },
        _ => None,
    }
}

fn truth(cell: Cell) -> Option<bool> {
    cell?.parse().ok()
}

/// The expression as a function of a row, and its type.
fn compile(expr: &Expr, columns: &[(String, String)]) -> Result<(Evaluate, String), Refusal> {
    let operand = |expr: &Expr| compile(expr, columns).map(|(evaluate, _)| evaluate);
    let test = |test: Evaluate<bool>| {
        Ok((Box::new(move |row: &[Cell]| Some(test(row)?.to_string())) as Evaluate, "BOOLEAN".to_owned()))
    };
    if let Some(name) = column_name(expr) {
        let found = columns.iter().position(|(own, _)| own.eq_ignore_ascii_case(name));
        let at = found.ok_or_else(|| Refusal::invalid_query(format!("Unrecognized name: {name}")))?;
        return Ok((Box::new(move |row| row[at].clone()), columns[at].1.clone()));
    }
    match expr {
        Expr::Nested(inner) => compile(inner, columns),
        Expr::Value(_) => {
            let value = literal(expr);
            Ok((Box::new(move |_| value.clone()), "STRING".to_owned()))
        }
        Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
            let (inner, wanted) = (operand(inner)?, matches!(expr, Expr::IsNull(_)));
            test(Box::new(move |row| Some(inner(row).is_none() == wanted)))
        }
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => {
            let inner = operand(expr)?;
            test(Box::new(move |row| Some(!truth(inner(row))?)))
        }
        Expr::In { expr: inner, target, negated, .. } => {
            let (inner, set, negated) = (operand(inner)?, literals(target).ok_or_else(|| unsupported(expr))?, *negated);
            test(Box::new(move |row| Some(set.contains(&inner(row)?) != negated)))
        }
        Expr::BinaryOp { left, op, right } => {
            let (left, right) = (operand(left)?, operand(right)?);
            let combine: fn(Cell, Cell) -> Option<bool> = match op {
                BinaryOperator::Eq => |a, b| Some(a? == b?),
                BinaryOperator::NotEq => |a, b| Some(a? != b?),
                BinaryOperator::And => |a, b| Some(truth(a)? && truth(b)?),
                BinaryOperator::Or => |a, b| Some(truth(a) == Some(true) || truth(b)?),
                _ => return Err(unsupported(expr)),
            };
            test(Box::new(move |row| combine(left(row), right(row))))
        }
        Expr::Function(function) => {
            let FunctionArguments::List(list) = &function.args else { return Err(unsupported(expr)) };
            let argument = |at: usize| match list.args.get(at) {
                Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) => compile(argument, columns),
                _ => Err(unsupported(expr)),
            };
            let (first, kind) = argument(0)?;
            let micros_in = match function.name.to_string().to_uppercase().as_str() {
                "UNIX_MICROS" => 1,
                "UNIX_MILLIS" => 1000,
                "UNIX_SECONDS" => 1_000_000,
                "LOWER" => return Ok((Box::new(move |row| Some(first(row)?.to_lowercase())), kind)),
                "IFNULL" => {
                    let (otherwise, _) = argument(1)?;
                    return Ok((Box::new(move |row| first(row).or_else(|| otherwise(row))), kind));
                }
                _ => return Err(unsupported(expr)),
            };
            let scaled = move |row: &[Cell]| Some((first(row)?.parse::<i64>().ok()? / micros_in).to_string());
            Ok((Box::new(scaled), "INTEGER".to_owned()))
        }
        _ => Err(unsupported(expr)),
    }
}
