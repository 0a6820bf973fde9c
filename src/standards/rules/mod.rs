//! The built-in rules, one to a file, each with its parameters and its tests.

mod date_sharded;
mod expiration_required;
mod filter_required;
mod large_table_unclustered;
mod large_table_unpartitioned;
mod max_retention;
mod min_retention;
mod parameters;
mod partition_limit;
mod policy_coverage;
mod rows_outside_range;
mod small_partitions;
mod small_table_partitioned;
mod stale_backup;
mod weak_cluster_column;

use std::fmt::Debug;

use schemars::{Schema, SchemaGenerator};
use serde_json::{Value as Json, json};

use super::{
    Finding,
    subject::{Subject, Verdict},
};
use crate::{
    model::Property,
    policy::{
        Diagnostic, Node, Placed, Value,
        read::{Read, refuse},
    },
    text::closest,
};

pub trait Rule: Debug + Send + Sync {
    /// A breach's message is a predicate, as in "has no expiration".
    fn judge(&self, subject: &Subject<'_>) -> Verdict;

    /// The properties that the verdict depends on, and so the policy values that this rule can refuse.
    fn reads(&self) -> &[Property];

    /// Whether the verdict on a value that a policy changes can depend on the table's size or schema.
    fn needs_detail(&self) -> bool {
        false
    }

    /// Whether it judges a migration's work tables in place of the others.
    fn judges_work_tables(&self) -> bool {
        false
    }

    /// A standard's findings as they are reported.
    fn merge(&self, findings: Vec<Finding>) -> Vec<Finding> {
        findings
    }
}

trait BuiltIn: Rule + Sized + 'static {
    const NAME: &'static str;
    /// Why a breach matters.
    const PROBLEM: &'static str;
    const REMEDY: &'static str;

    /// The keys under `with`.
    type Parameters: Read;

    fn new(parameters: Self::Parameters, problems: &mut Vec<Diagnostic>) -> Option<Self>;
}

/// Makes a rule from what is under `with`.
type Build = fn(&Node, &mut Vec<Diagnostic>) -> Option<Box<dyn Rule>>;

/// A built-in rule, before it has parameters.
#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    pub problem: &'static str,
    pub remedy: &'static str,
    build: Build,
    schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Kind {
    const fn of<R: BuiltIn>() -> Self {
        Self {
            name: R::NAME,
            problem: R::PROBLEM,
            remedy: R::REMEDY,
            build: |with, problems| {
                let before = problems.len();
                let parameters = R::Parameters::read(with, problems).filter(|_| problems.len() == before)?;
                Some(Box::new(R::new(parameters, problems)?))
            },
            schema: R::Parameters::schema,
        }
    }

    /// In any letter case, and with `_` for `-`.
    pub fn named(typed: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(&typed.replace('_', "-")))
    }
}

static KINDS: &[Kind] = &[
    Kind::of::<expiration_required::ExpirationRequired>(),
    Kind::of::<max_retention::MaxRetention>(),
    Kind::of::<min_retention::MinRetention>(),
    Kind::of::<filter_required::FilterRequired>(),
    Kind::of::<partition_limit::PartitionLimit>(),
    Kind::of::<large_table_unpartitioned::LargeTableUnpartitioned>(),
    Kind::of::<small_table_partitioned::SmallTablePartitioned>(),
    Kind::of::<small_partitions::SmallPartitions>(),
    Kind::of::<large_table_unclustered::LargeTableUnclustered>(),
    Kind::of::<weak_cluster_column::WeakClusterColumn>(),
    Kind::of::<rows_outside_range::RowsOutsideRange>(),
    Kind::of::<date_sharded::DateSharded>(),
    Kind::of::<policy_coverage::PolicyCoverage>(),
    Kind::of::<stale_backup::StaleBackup>(),
];

pub fn build(name: &Placed<String>, with: Option<&Node>, problems: &mut Vec<Diagnostic>) -> Option<Box<dyn Rule>> {
    let Some(kind) = Kind::named(&name.value) else {
        let names = || KINDS.iter().map(|kind| kind.name);
        let help = match closest(&name.value, names()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("the rules are {}", names().collect::<Vec<_>>().join(", ")),
        };
        return refuse(problems, Diagnostic::error(&name.place, format!("unknown rule `{}`", name.value)).help(help));
    };
    let defaults = Node { value: Value::Map(Vec::new()), place: name.place.clone() };
    (kind.build)(with.unwrap_or(&defaults), problems)
}

/// Adds the rules' names and parameters to [`crate::policy::schema`].
pub fn extend_schema(schema: &mut Schema) {
    let standard =
        schema.pointer_mut("/properties/standards/items").expect("a policy document has a list of standards");
    let generator = &mut SchemaGenerator::default();
    let parameters = |kind: &Kind| {
        json!({
            "if": {"properties": {"rule": {"const": kind.name}}, "required": ["rule"]},
            "then": {"properties": {"with": (kind.schema)(generator)}},
        })
    };
    standard["allOf"] = KINDS.iter().map(parameters).collect();
    let names = KINDS
        .iter()
        .map(|kind| json!({"const": kind.name, "description": format!("{} {}", kind.problem, kind.remedy)}));
    standard["properties"]["rule"]["oneOf"] = names.collect::<Json>();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_gives_every_rule_its_problem_remedy_and_parameters() {
        let manual = include_str!("../../../docs/standards.md");
        for kind in KINDS {
            let section =
                manual.split(&format!("### {}\n", kind.name)).nth(1).expect(kind.name).split("\n#").next().unwrap();
            let schema = (kind.schema)(&mut SchemaGenerator::default());
            let keys =
                schema.get("properties").and_then(Json::as_object).into_iter().flatten().map(|(key, _)| key.as_str());
            keys.chain([kind.problem, kind.remedy])
                .for_each(|text| assert!(section.contains(text), "{}: {text}", kind.name));
        }
    }

    #[test]
    fn the_schema_gives_each_rule_its_own_parameters() {
        let mut schema = crate::policy::schema();
        extend_schema(&mut schema);
        let cases = schema.pointer("/properties/standards/items/allOf").unwrap().as_array().unwrap();
        let case = cases.iter().find(|case| case["if"]["properties"]["rule"]["const"] == "partition-limit").unwrap();
        assert!(case["then"]["properties"]["with"]["properties"]["within_days"].is_object());
    }
}
