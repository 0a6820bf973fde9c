//! Resolves every name in an expression, since the interpreter would notice a typo only on the table that reaches it.

use cel::{
    Env, IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators},
};

use super::fields::{COLUMN_FIELDS, FIELDS, Field};
use crate::text::closest;

const CONSTANTS: [&str; 10] = ["never", "bool", "bytes", "double", "int", "list", "map", "string", "type", "uint"];

/// Offered for a misspelt function.
const COMMON_FUNCTIONS: [&str; 11] = [
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "lowerAscii",
    "has",
    "all",
    "exists",
    "exists_one",
    "filter",
];

/// A message and its help.
pub type Mistake = (String, String);

/// The fields of `table` that an expression reads.
pub fn resolve(expression: &IdedExpr, env: &Env) -> Result<Vec<&'static Field>, Mistake> {
    let mut walk = Walk { env, fields: Vec::new(), bound: Vec::new() };
    walk.visit(expression)?;
    walk.fields.sort_by_key(|field| field.name);
    walk.fields.dedup_by_key(|field| field.name);
    Ok(walk.fields)
}

struct Walk<'a> {
    env: &'a Env,
    fields: Vec<&'static Field>,
    /// The variables of enclosing macros, and whether each stands for a column.
    bound: Vec<(&'a str, bool)>,
}

fn unknown<'a>(what: &str, typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> Mistake {
    let help = match closest(typed, known.clone()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("try one of {}", known.collect::<Vec<_>>().join(", ")),
    };
    (format!("unknown {what} `{typed}`"), help)
}

impl<'a> Walk<'a> {
    fn variable(&self, name: &str) -> Option<bool> {
        self.bound.iter().rev().find(|(own, _)| *own == name).map(|&(_, is_column)| is_column)
    }

    fn visit(&mut self, node: &'a IdedExpr) -> Result<(), Mistake> {
        match &node.expr {
            Expr::Literal(_) | Expr::Unspecified => Ok(()),
            Expr::Ident(name) if self.variable(name).is_some() => Ok(()),
            Expr::Ident(name) if name == "table" => Err((
                "`table` is read one field at a time".to_owned(),
                "write `table.labels`, `table.name` and so on".to_owned(),
            )),
            Expr::Ident(name) if CONSTANTS.contains(&name.as_str()) => Ok(()),
            Expr::Ident(name) if FIELDS.iter().any(|field| field.name == name) => {
                Err((format!("unknown name `{name}`"), format!("did you mean `table.{name}`?")))
            }
            Expr::Ident(name) => Err((
                format!("unknown name `{name}`"),
                "the names are `table` and `never`; text goes in quotes".to_owned(),
            )),
            Expr::Select(select) => self.select(&select.operand, &select.field, select.test),
            Expr::Call(call) => self.call(call),
            Expr::List(list) => list.elements.iter().try_for_each(|element| self.visit(element)),
            Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => self.visit(&entry.key).and_then(|()| self.visit(&entry.value)),
                EntryExpr::StructField(field) => self.visit(&field.value),
            }),
            Expr::Struct(value) => {
                Err((format!("unknown type `{}`", value.type_name), "write a map as {\"key\": value}".to_owned()))
            }
            Expr::Comprehension(each) => {
                let (outer, before) = (self.bound.len(), self.fields.len());
                self.visit(&each.iter_range)?;
                let over_columns = self.fields[before..].iter().any(|field| field.name == "columns");
                self.bound.extend([(each.iter_var.as_str(), over_columns), (each.accu_var.as_str(), false)]);
                [&each.accu_init, &each.loop_cond, &each.loop_step, &each.result]
                    .into_iter()
                    .try_for_each(|part| self.visit(part))?;
                self.bound.truncate(outer);
                Ok(())
            }
        }
    }

    fn select(&mut self, operand: &'a IdedExpr, name: &str, is_test: bool) -> Result<(), Mistake> {
        let Expr::Ident(owner) = &operand.expr else { return self.visit(operand) };
        match self.variable(owner) {
            Some(true) if !COLUMN_FIELDS.contains(&name) => {
                Err(unknown("field of a column", name, COLUMN_FIELDS.into_iter()))
            }
            None if owner == "table" => {
                let field = FIELDS.iter().find(|field| field.name == name);
                self.fields.push(
                    field.ok_or_else(|| unknown("field of `table`", name, FIELDS.iter().map(|field| field.name)))?,
                );
                if is_test {
                    let help = "compare its value: an absent one is `never`, \"\" or an empty list";
                    return Err((format!("`has(table.{name})` would hold for every table"), help.to_owned()));
                }
                Ok(())
            }
            Some(_) | None => self.visit(operand),
        }
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<(), Mistake> {
        if let (operators::INDEX, [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }]) =
            (call.func_name.as_str(), &call.args[..])
        {
            return self.select(operand, key.inner(), false);
        }
        let is_operator = !call.func_name.starts_with(char::is_alphabetic);
        if !is_operator && self.env.function(&call.func_name).is_none() {
            return Err(unknown("function", &call.func_name, COMMON_FUNCTIONS.into_iter()));
        }
        call.target.as_deref().into_iter().chain(&call.args).try_for_each(|operand| self.visit(operand))
    }
}
