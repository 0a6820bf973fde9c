//! From standards and waivers as written to ones that can judge, with every mistake reported.

use std::{collections::HashMap, path::Path};

use super::{Standard, Standards, cel::Expression, rules};
use crate::{
    model::SelectorIndex,
    policy::{
        Diagnostic, Place, PolicySet, Scope,
        standard::{self, Check, Waiver},
    },
    text::closest,
};

impl Standards {
    /// The result is fit for use only if no diagnostic is an error.
    pub fn compile(set: &PolicySet) -> (Self, Vec<Diagnostic>) {
        let mut problems = Vec::new();
        let mut named: HashMap<&str, (&Place, Option<usize>)> = HashMap::new();
        let mut standards = Vec::new();
        for written in &set.standards {
            let standard = compile(written, &mut problems);
            if let Some((first, _)) = named.get(written.name.as_str()) {
                let problem = Diagnostic::error(
                    &written.place,
                    format!("a standard named `{}` is already at {first}", written.name),
                );
                problems.push(problem.help("waivers and findings go by the name, so give each its own"));
            } else {
                named.insert(&written.name, (&written.place, standard.is_some().then_some(standards.len())));
                standards.extend(standard);
            }
        }
        let waivers: Vec<_> =
            set.waivers.iter().map(|waiver| (waiver.clone(), standard_of(waiver, &named, &mut problems))).collect();
        let compiled = Self {
            names: index(standards.iter().map(|standard| &standard.scope)),
            binds: standards.iter().any(Standard::binds),
            waived: index(waivers.iter().map(|(waiver, _)| &waiver.scope)),
            standards,
            waivers,
        };
        (compiled, problems)
    }
}

fn index<'a>(scopes: impl Iterator<Item = &'a Scope>) -> SelectorIndex<usize> {
    SelectorIndex::new(
        scopes.enumerate().flat_map(|(at, scope)| scope.tables.iter().map(move |name| (name.value.clone(), at))),
    )
}

fn compile(written: &standard::Standard, problems: &mut Vec<Diagnostic>) -> Option<Standard> {
    let when = written.when.as_ref().map(|source| Expression::compile(source, problems));
    let (kind, clauses) = match &written.check {
        Check::Rule { name, with } => {
            (rules::Kind::named(&name.value), vec![rules::build(name, with.as_ref(), problems)?])
        }
        Check::Assert(source) => (None, Expression::compile(source, problems)?.into_assertions()),
    };
    Some(Standard {
        name: written.name.clone(),
        place: written.place.clone(),
        scope: written.scope.clone(),
        severity: written.severity,
        message: written.message.clone(),
        when: when.map_or(Some(None), |compiled| compiled.map(Some))?,
        kind,
        clauses,
    })
}

/// The standard that a waiver counts for.
fn standard_of(
    waiver: &Waiver,
    named: &HashMap<&str, (&Place, Option<usize>)>,
    problems: &mut Vec<Diagnostic>,
) -> Option<usize> {
    let name = &waiver.standard;
    let Some(&(place, standard)) = named.get(name.value.as_str()) else {
        let help = closest(&name.value, named.keys().copied())
            .map_or("a waiver goes by the standard's `name`".to_owned(), |name| format!("did you mean `{name}`?"));
        problems.push(Diagnostic::error(&name.place, format!("no standard is named `{}`", name.value)).help(help));
        return None;
    };
    if Path::new(place.path()).parent() != Path::new(waiver.place.path()).parent() {
        let problem =
            Diagnostic::warning(&name.place, "this waiver waives nothing: it is outside its standard's folder");
        problems.push(problem.help(format!("ask the owners of {} to add it beside that file", place.path())));
        return None;
    }
    standard
}

#[cfg(test)]
mod tests {
    use crate::standards::testing::problems;

    #[test]
    fn every_mistake_is_reported_with_its_way_out() {
        let yaml = "standards:
- {name: a, table: '*.*', rule: max-retension, with: {days: 1}}
- {name: b, table: '*.*', rule: max-retention, with: {dayz: 1}}
- {name: c, table: '*.*', rule: min-retention}
- {name: c, table: '*.*', rule: weak-cluster-column, with: {days: 1}}
- {name: pii, table: '*.*', rule: max-retention, with: {days: 1.095}}
waivers:
- {standard: piii, table: d.t, owner: o, reason: r, until: 2030-01-01}
- {standard: a, table: d.t, owner: o, reason: r, until: 2030-01-01}";
        let expected = [
            "2: unknown rule `max-retension` (did you mean `max-retention`?)",
            "3: unknown key `dayz` (did you mean `days`?)",
            "4: `days` is missing (add `with: {days: N}`)",
            "5: unknown key `days` (the keys here are min_gib)",
            "5: a standard named `c` is already at main.yaml:4 (waivers and findings go by the name, so give each its own)",
            "6: 1.095 is ambiguous: the point may be a thousands separator or a decimal point (write 1095 for whole days, or 1.0950 for the fraction)",
            "8: no standard is named `piii` (did you mean `pii`?)",
        ];
        assert_eq!(problems(yaml), expected);
    }
}
