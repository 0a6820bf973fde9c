//! `assert` and `when`: expressions in CEL over a `table` value.

mod fields;
mod growth;
mod names;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    thread,
};

use cel::{
    Context, Env, ExecutionError, IdedExpr, RuntimeOptions, Value,
    common::ast::{Expr, operators},
};
use jiff::Timestamp;

use super::{
    rules::Rule,
    subject::{Breach, Subject, Undecided, Verdict},
};
use crate::{
    model::{Column, Dataset, Detail, Layout, Property, Size, Table, TableRef},
    policy::{Diagnostic, Placed},
    text,
};
use fields::{Field, NEVER, Source};
use names::Mistake;

const MAX_BYTES: usize = 4096;
const MAX_DEPTH: u16 = 24;
/// Enough for a few passes over the widest table that BigQuery allows.
const MAX_ITERATIONS: u64 = 100_000;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the string functions extend the standard ones");
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

#[derive(Debug)]
pub struct Expression {
    source: Arc<str>,
    tree: IdedExpr,
    fields: Vec<&'static Field>,
    reads: Vec<Property>,
}

impl Expression {
    pub fn compile(source: &Placed<String>, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        Self::parse(&source.value)
            .map_err(|(message, help)| problems.push(Diagnostic::error(&source.place, message).help(help)))
            .ok()
    }

    fn parse(source: &str) -> Result<Self, Mistake> {
        if source.len() > MAX_BYTES {
            let limit = text::number(MAX_BYTES as u64);
            return Err((
                format!("an expression can have at most {limit} bytes"),
                "split it into several standards".to_owned(),
            ));
        }
        let tree = on_a_deep_stack(|| ENV.parser().max_recursion_depth(MAX_DEPTH).parse(source)).map_err(|errors| {
            let first = errors.errors.first().map(|error| format!(" at character {}: {}", error.pos.1, error.msg));
            let help = format!(
                "CEL has `==`, `&&`, `||` and `!`, puts text in quotes, and nests at most {MAX_DEPTH} deep here"
            );
            (format!("invalid expression{}", text::one_line(&first.unwrap_or_default())), help)
        })?;
        growth::check(&tree)?;
        let expression = Self::new(source.into(), tree)?;
        expression.try_on_a_sample()?;
        Ok(expression)
    }

    fn new(source: Arc<str>, tree: IdedExpr) -> Result<Self, Mistake> {
        let fields = names::resolve(&tree, &ENV)?;
        let property = |field: &&Field| if let Source::Layout(property) = field.source { Some(property) } else { None };
        Ok(Self { reads: fields.iter().filter_map(property).collect(), source, tree, fields })
    }

    /// Finds mistakes of type. Every field has one type on every table, so what fails on one this way fails on all.
    fn try_on_a_sample(&self) -> Result<(), Mistake> {
        let detail = Detail {
            columns: Some(vec![Column::new("a", "STRING")]),
            size: Some(Size::default()),
            ..Detail::default()
        };
        let table = Table {
            created: Some(Timestamp::UNIX_EPOCH),
            labels: [("a", "a")].into_iter().collect(),
            detail: Some(Box::new(detail)),
            ..Table::new(
                TableRef::new("a", "a", "a"),
                Layout { clustering: ["a"].into_iter().collect(), ..Layout::default() },
            )
        };
        let dataset = Dataset { location: Some("US".to_owned()), ..Dataset::new(table.name.dataset_ref()) };
        let (context, _) = self.context(&Subject::of(&table, &dataset, Timestamp::UNIX_EPOCH));
        for condition in operands(&self.tree, &[operators::LOGICAL_AND, operators::LOGICAL_OR, operators::LOGICAL_NOT])
        {
            match context.resolve(condition) {
                Ok(Value::Bool(_)) => {}
                Ok(other) => {
                    let message = format!("a condition must be true or false, and this gives a {}", other.type_of());
                    return Err((message, "compare it with something".to_owned()));
                }
                Err(error) if holds_on_every_table(&error) => {
                    return Err((
                        format!("this fails on every table: {error}"),
                        "check the types on each side".to_owned(),
                    ));
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Leaves out the fields that are not known, and says why for the first of them.
    fn context(&self, subject: &Subject<'_>) -> (Context<'static, 'static>, Option<Undecided>) {
        let (mut table, mut missing) = (HashMap::new(), None);
        for field in &self.fields {
            match (field.value)(subject) {
                Ok(value) => drop(table.insert(field.name, value)),
                Err(undecided) => missing = missing.or(Some(undecided)),
            }
        }
        let mut context = Context::with_env(Arc::clone(&ENV));
        context.add_variable_from_value("table", table);
        context.add_variable_from_value("never", NEVER);
        (context, missing)
    }

    /// A fact is asked for only if the answer depends on it: `&&` and `||` pass over an operand that fails.
    pub fn holds(&self, subject: &Subject<'_>) -> Result<bool, Undecided> {
        let (context, missing) = self.context(subject);
        let failed = |why| Undecided::Failed(format!("`{}` failed: {why}", self.source));
        match context.resolve(&self.tree) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(other) => Err(failed(format!("it gave a {}, not true or false", other.type_of()))),
            Err(ExecutionError::NoSuchKey(key)) if missing.is_none() => {
                Err(failed(format!("there is no key `{key}`; test for it first with `in`")))
            }
            Err(error) => Err(missing.unwrap_or_else(|| failed(error.to_string()))),
        }
    }

    /// Each operand of the outermost `&&` apart, so that a breach is laid only on the properties that caused it.
    pub fn into_assertions(self) -> Vec<Box<dyn Rule>> {
        let part = |tree: &IdedExpr| Self::new(Arc::clone(&self.source), tree.clone()).expect("the whole was resolved");
        operands(&self.tree, &[operators::LOGICAL_AND]).into_iter().map(|tree| Box::new(part(tree)) as _).collect()
    }
}

/// The parser builds its whole tree before it checks the depth of a chain, and its frames are large.
fn on_a_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let worker =
            thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work).expect("a thread can be started");
        worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn holds_on_every_table(error: &ExecutionError) -> bool {
    matches!(
        error,
        ExecutionError::NoSuchOverload(_)
            | ExecutionError::UndeclaredReference(_)
            | ExecutionError::ValuesNotComparable(..)
            | ExecutionError::UnsupportedBinaryOperator(..)
            | ExecutionError::UnexpectedType { .. }
            | ExecutionError::IterationBudgetExceeded { .. }
    ) || matches!(error, ExecutionError::FunctionError { function, .. } if function == "matches")
}

/// What is left after taking apart calls of these operators.
fn operands<'a>(tree: &'a IdedExpr, operators: &[&str]) -> Vec<&'a IdedExpr> {
    match &tree.expr {
        Expr::Call(call) if operators.contains(&call.func_name.as_str()) => {
            call.args.iter().flat_map(|operand| operands(operand, operators)).collect()
        }
        _ => vec![tree],
    }
}

impl Rule for Expression {
    fn judge(&self, subject: &Subject<'_>) -> Verdict {
        let breach = || Breach { blames: self.reads.clone(), ..Breach::new(format!("fails `{}`", self.source)) };
        Ok((!self.holds(subject)?).then(breach))
    }

    fn reads(&self) -> &[Property] {
        &self.reads
    }

    fn needs_detail(&self) -> bool {
        self.fields.iter().any(|field| field.source == Source::Detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::standards::{
        subject::Need,
        testing::{daily, dataset, now, sized, table},
    };

    fn holds(source: &str, table: &Table) -> Result<bool, Undecided> {
        Expression::parse(source).unwrap().holds(&Subject::of(table, &dataset(), now()))
    }

    #[test]
    fn a_typo_is_found_without_a_table() {
        for (source, expected) in [
            (r#""owner" in table.lables"#, "did you mean `labels`?"),
            (r#"table["lables"].size() > 0"#, "did you mean `labels`?"),
            (r#"true || "a" in tabel.labels"#, "unknown name `tabel`"),
            (r#""owner" in labels"#, "did you mean `table.labels`?"),
            (r#"table.name.startswith("a")"#, "did you mean `startsWith`?"),
            (r#"table.columns.exists(c, c.nmae == "a")"#, "did you mean `name`?"),
            ("has(table.rows)", "would hold for every table"),
            ("table.name", "gives a string"),
            (r#"true || table.rows > "5""#, "fails on every table"),
            (r#"table.name.matches("(")"#, "fails on every table"),
            ("table.name.length > 3", "fails on every table"),
            ("table.rows = 5", "invalid expression at character 12"),
            ("table.partitioned and true", "invalid expression"),
            (&format!("{}true{}", "(".repeat(1000), ")".repeat(1000)), "invalid expression"),
            (&format!("1{} > 0", "+1".repeat(1000)), "invalid expression"),
            (&format!("[table.name]{}.size() > 0", ".map(x, x+x+x+x+x+x+x+x)".repeat(12)), "1 MiB of text"),
            (&format!("table.name{} == ''", ".replace('', table.name)".repeat(8)), "1 MiB of text"),
            (&"true && ".repeat(1000), "at most 4,096 bytes"),
        ] {
            let (message, help) = Expression::parse(source).expect_err(source);
            assert!(format!("{message} {help}").contains(expected), "{source}: {message} {help}");
        }
    }

    #[test]
    fn no_expiration_is_longer_than_any_number() {
        assert_eq!(holds("table.partition_expiration_days <= 400", &table(daily(0))), Ok(false));
        assert_eq!(holds("table.partition_expiration_days == never", &table(daily(0))), Ok(true));
        assert_eq!(holds("table.partition_expiration_days == 30", &table(daily(30))), Ok(true));
    }

    #[test]
    fn an_error_is_no_answer() {
        let verdict = holds(r#"table.labels.owner != "nobody""#, &table(daily(0)));
        assert!(matches!(verdict, Err(Undecided::Failed(why)) if why.contains("no key `owner`")));
        assert_eq!(holds("has(table.labels.owner)", &table(daily(0))), Ok(false));
    }

    #[test]
    fn a_fact_is_asked_for_only_when_it_decides() {
        const SOURCE: &str = "table.bytes < 1024 * 1024 || table.partitioned";
        assert_eq!(holds(SOURCE, &table(daily(0))), Ok(true));
        assert_eq!(holds(SOURCE, &table(Layout::default())), Err(Undecided::Needs(Need::Size)));
        assert_eq!(holds(SOURCE, &sized(Layout::default(), 1.0, 0)), Ok(false));
    }
}
