//! `standards:` and `waivers:` as written. The `standards` stage gives them their meaning.

use jiff::civil::Date;
use schemars::{Schema, SchemaGenerator, json_schema};

use super::{
    Diagnostic, Node, Place, Placed, Scope, Severity,
    document::scope,
    read::{OneOrMany, Read, mismatch, refuse, scalar, word},
    values::may_be_thousands,
};
use crate::{
    mapping,
    model::{Labels, Selector},
};

mapping! {
    pub struct StandardKeys {
        /// What findings and waivers call this standard.
        name: String,
        /// The tables to judge. A name without a project, in a document without one, holds in every project.
        table: OneOrMany<Selector>,
        /// Tables to leave out.
        except: OneOrMany<Selector>,
        /// Only tables that carry all of these labels.
        labels: Labels,
        /// A built-in rule.
        rule: String,
        /// The rule's parameters.
        with: Node,
        /// A CEL expression over `table` that must be true, in place of `rule`.
        assert: String,
        /// A CEL expression; the standard holds only for tables where it is true.
        when: String,
        /// What a finding says.
        message: String,
        /// `error` if left out.
        severity: Severity,
    }
}

mapping! {
    pub struct WaiverKeys {
        /// The name of a standard in the same folder.
        standard: String,
        /// The tables that are excused.
        table: OneOrMany<Selector>,
        /// Who answers for the exception.
        owner: String,
        /// Why it is needed.
        reason: String,
        /// The last day on which it holds, as YYYY-MM-DD.
        until: Date,
    }
}

#[derive(Clone, Debug)]
pub enum Check {
    Rule { name: Placed<String>, with: Option<Node> },
    Assert(Placed<String>),
}

#[derive(Clone, Debug)]
pub struct Standard {
    pub place: Place,
    pub name: String,
    pub scope: Scope,
    pub check: Check,
    pub when: Option<Placed<String>>,
    pub message: Option<String>,
    pub severity: Severity,
}

#[derive(Clone, Debug)]
pub struct Waiver {
    pub place: Place,
    pub standard: Placed<String>,
    pub scope: Scope,
    pub owner: String,
    pub reason: String,
    pub until: Date,
}

impl StandardKeys {
    pub(super) fn resolve(self, project: Option<&str>, problems: &mut Vec<Diagnostic>) -> Option<Standard> {
        if self.has_unknown_keys || self.rule.is_invalid() || self.assert.is_invalid() {
            return None;
        }
        let check = match (self.rule.placed(), self.assert.placed(), self.with.value()) {
            (Some(name), None, with) => Some(Check::Rule { name, with }),
            (None, Some(expression), None) => Some(Check::Assert(expression)),
            _ => refuse(
                problems,
                Diagnostic::error(&self.place, "a standard has either `rule` (and `with`) or `assert`"),
            ),
        };
        let name = self.name.required("name", &self.place, problems);
        let tables = self.table.required("table", &self.place, problems)?;
        Some(Standard {
            name: name?.value,
            scope: scope(tables, self.except.value(), self.labels.value(), project, problems),
            check: check?,
            when: self.when.placed(),
            message: self.message.value(),
            severity: self.severity.value().unwrap_or_default(),
            place: self.place,
        })
    }
}

impl WaiverKeys {
    pub(super) fn resolve(self, project: Option<&str>, problems: &mut Vec<Diagnostic>) -> Option<Waiver> {
        if self.has_unknown_keys {
            return None;
        }
        let [standard, owner, reason] = [("standard", self.standard), ("owner", self.owner), ("reason", self.reason)]
            .map(|(key, field)| field.required(key, &self.place, problems));
        let until = self.until.required("until", &self.place, problems);
        let tables = self.table.required("table", &self.place, problems)?;
        Some(Waiver {
            standard: standard?,
            scope: scope(tables, None, None, project, problems),
            owner: owner?.value,
            reason: reason?.value,
            until: until?.value,
            place: self.place,
        })
    }
}

/// A parameter of a rule: a number that is not negative.
#[derive(Clone, Copy, Debug)]
pub struct Amount(pub f64);

impl Read for Amount {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        const EXPECTED: &str = "a number, without a sign, a unit or a thousands separator";
        let typed = scalar(node, EXPECTED, problems)?.replace('_', "");
        let is_plain = typed.chars().all(|c| c.is_ascii_digit() || c == '.') && !may_be_thousands(&typed);
        typed.parse().ok().filter(|_| is_plain).map(Self).or_else(|| refuse(problems, mismatch(node, EXPECTED)))
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "number", "minimum": 0})
    }
}

impl Read for Severity {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        word(node, &[("error", Self::Error), ("warning", Self::Warning)], problems)
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"enum": ["error", "warning"]})
    }
}

impl Read for Date {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        /// The year comes first or the month is a word, so day and month cannot be confused.
        const FORMATS: [&str; 9] = [
            "%Y-%m-%d",
            "%Y/%m/%d",
            "%Y.%m.%d",
            "%d %B %Y",
            "%d %b %Y",
            "%d-%b-%Y",
            "%B %d, %Y",
            "%b %d, %Y",
            "%B %d %Y",
        ];
        let typed = scalar(node, "a date", problems)?;
        let spelled = FORMATS.iter().filter_map(|format| Self::strptime(format, typed).ok());
        let iso = typed.split(['T', ' ']).next().and_then(|day| day.parse().ok());
        spelled.chain(iso).find(|date: &Self| date.year() >= 1000).or_else(|| {
            let help = "write it as YYYY-MM-DD: in other orders the day and the month are ambiguous";
            refuse(problems, mismatch(node, "a date").help(help))
        })
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date"})
    }
}
