//! Refuses an expression that multiplies text, such as a chain of `map(x, x + x)`: it would run out of memory
//! long before it ran out of iterations.

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr, LiteralValue},
};

use super::names::Mistake;

const MAX_TEXT: u64 = 1 << 20;
/// What a field of `table` is taken to hold.
const FIELD_BYTES: u64 = 64;

pub fn check(expression: &IdedExpr) -> Result<(), Mistake> {
    let cause = "this expression can build more than 1 MiB of text".to_owned();
    estimate(expression, &[])
        .map(drop)
        .ok_or((cause, "compare values rather than joining them again and again".to_owned()))
}

/// A rough size of the value: its bytes, and how many items hold them. `None` if any part is past the limit.
fn estimate(node: &IdedExpr, bound: &[(&str, u64)]) -> Option<(u64, u64)> {
    let size = match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => (text.inner().len() as u64 + 1, 1),
        Expr::Literal(LiteralValue::Bytes(_)) => (super::MAX_BYTES as u64, 1),
        Expr::Literal(_) | Expr::Unspecified | Expr::Struct(_) => (1, 1),
        Expr::Ident(name) => (bound.iter().rfind(|(own, _)| own == name).map_or(FIELD_BYTES, |&(_, bytes)| bytes), 1),
        Expr::Select(select) => estimate(&select.operand, bound)?,
        Expr::List(list) => total(&list.elements, bound)?,
        Expr::Map(map) => total(
            map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            }),
            bound,
        )?,
        Expr::Call(call) => {
            let (target, arguments) = (total(call.target.as_deref(), bound)?, total(&call.args, bound)?);
            match call.func_name.as_str() {
                "replace" | "join" => (target.0 * arguments.0.max(1), 1),
                "split" => (target.0, target.0),
                _ => (target.0 + arguments.0, target.1 + arguments.1),
            }
        }
        Expr::Comprehension(each) => {
            let (bytes, items) = estimate(&each.iter_range, bound)?;
            let inner = [bound, &[(each.iter_var.as_str(), bytes.div_ceil(items.max(1))), (each.accu_var.as_str(), 0)]]
                .concat();
            (estimate(&each.loop_step, &inner)?.0 * items, items)
        }
    };
    (size.0 <= MAX_TEXT && size.1 <= MAX_TEXT).then_some(size)
}

fn total<'a>(parts: impl IntoIterator<Item = &'a IdedExpr>, bound: &[(&str, u64)]) -> Option<(u64, u64)> {
    parts.into_iter().try_fold((0, 0), |sum, part| estimate(part, bound).map(|size| (sum.0 + size.0, sum.1 + size.1)))
}
