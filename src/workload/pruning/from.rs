//! FROM clauses: tables, CTEs, views and joins.

use std::sync::Arc;

use sqlparser::ast::{Ident, Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor, TableWithJoins};

use super::{
    catalog::Resolved,
    condition::Effects,
    relation::{Output, Relation, Scope, Source, Visibility, Walk, Walker, folded, limit},
};
use crate::{model::fold_case, workload::Verdict};

fn idents(name: &ObjectName) -> impl Iterator<Item = &Ident> {
    name.0.iter().filter_map(|part| part.as_ident())
}

/// The parts of a table's name. One pair of backticks can hold several.
pub(super) fn parts(name: &ObjectName) -> Vec<&str> {
    idents(name).flat_map(|ident| ident.value.split('.')).collect()
}

fn aliased(alias: Option<&TableAlias>, columns: Relation) -> Source {
    Source { alias: alias.map(|alias| folded(&alias.name)), columns }
}

impl Walker<'_> {
    pub(super) fn from(&mut self, item: &TableWithJoins, sources: &mut Vec<Source>, outer: &Scope<'_>) -> Walk<()> {
        self.factor(&item.relation, sources, outer)?;
        item.joins.iter().try_for_each(|join| self.join(join, sources, outer))
    }

    /// Adds what the factor brings into scope to `sources`.
    pub(super) fn factor(&mut self, factor: &TableFactor, sources: &mut Vec<Source>, outer: &Scope<'_>) -> Walk<()> {
        let scope = outer.within(sources);
        self.spend(scope.width() / 4 + 1)?;
        let source = match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                let implicit = parts(name).last().map(|last| fold_case(last));
                let source = aliased(alias.as_ref(), self.named(name, &scope)?);
                Source { alias: source.alias.or(implicit), ..source }
            }
            TableFactor::Derived { subquery, alias, .. } => aliased(alias.as_ref(), self.query(subquery, &scope)?),
            TableFactor::UNNEST { alias, array_exprs, with_offset_alias, .. } => {
                self.survey(array_exprs, &scope)?;
                let offset = with_offset_alias.iter().map(|name| Output::new(folded(name), Vec::new()));
                aliased(alias.as_ref(), [Output::UNKNOWN].into_iter().chain(offset).collect())
            }
            TableFactor::NestedJoin { table_with_joins, .. } => {
                let mut inner = Vec::new();
                self.from(table_with_joins, &mut inner, &scope)?;
                sources.extend(inner);
                return Ok(());
            }
            TableFactor::Pivot { table, alias, .. }
            | TableFactor::Unpivot { table, alias, .. }
            | TableFactor::MatchRecognize { table, alias, .. } => {
                let mut inner = Vec::new();
                self.factor(table, &mut inner, &scope)?;
                let kept = inner.into_iter().flat_map(|source| source.columns);
                let mut columns: Relation =
                    [Output::UNKNOWN].into_iter().chain(kept).chain([Output::UNKNOWN]).collect();
                self.spend_on_copy(&columns)?;
                limit(&mut columns, Verdict::Pushdown);
                aliased(alias.as_ref(), columns)
            }
            // A table function can read any table, and any way.
            other => {
                self.doubt(Verdict::HiddenSource);
                let alias = if let TableFactor::Table { alias, .. } = other { alias.as_ref() } else { None };
                aliased(alias, vec![Output::UNKNOWN])
            }
        };
        sources.push(source);
        Ok(())
    }

    fn named(&mut self, name: &ObjectName, scope: &Scope<'_>) -> Walk<Relation> {
        let path = parts(name);
        let first = path.first().map(|first| fold_case(first)).unwrap_or_default();
        self.spend(self.ctes.len() / 4 + self.job.referenced.len())?;
        let cte = self.ctes.iter().rfind(|(name, _)| path.len() == 1 && *name == first).map(|(_, cte)| Arc::clone(cte));
        self.reads += usize::from(!cte.as_ref().is_some_and(|cte| cte.constant));
        if let Some(cte) = cte {
            return self.instantiate(&cte);
        }
        if path.len() == 1 {
            if self.temporary_tables.contains(&first) {
                return Ok(vec![Output::UNKNOWN]);
            }
        } else if idents(name).next().is_some_and(|first| first.quote_style.is_none()) && scope.has_alias(&first) {
            // `FROM orders, orders.items` unnests an array.
            return Ok(vec![Output::UNKNOWN]);
        }
        match self.catalog.resolve(&path, self.job) {
            Resolved::Judged(name, schema) => {
                self.seen.named.insert(name.clone());
                return self.table(Some(name), schema);
            }
            Resolved::Table(Some(schema)) => return self.table(None, schema),
            Resolved::View(view) => return self.view(view),
            Resolved::Table(None) => {}
            Resolved::Unknown(name) => drop(self.seen.unknown.insert(name)),
            Resolved::Hidden => self.doubt(Verdict::HiddenSource),
        }
        Ok(vec![Output::UNKNOWN])
    }

    pub(super) fn join(&mut self, join: &Join, sources: &mut Vec<Source>, outer: &Scope<'_>) -> Walk<()> {
        use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        let split = sources.len();
        self.factor(&join.relation, sources, outer)?;
        let (constraint, nullable) = match &join.join_operator {
            Join(on) | Inner(on) | CrossJoin(on) => (on, [false, false]),
            Left(on) | LeftOuter(on) => (on, [false, true]),
            Right(on) | RightOuter(on) => (on, [true, false]),
            FullOuter(on) => (on, [true, true]),
            _ => {
                self.doubt(Verdict::Unparsed);
                return Ok(());
            }
        };
        let mut merged = Vec::new();
        match constraint {
            JoinConstraint::On(condition) => {
                let effects = self.effects(condition, &outer.within(sources))?;
                self.credit(effects.at_most(Verdict::OnlyInOn));
            }
            JoinConstraint::Using(names) => {
                for name in names.iter().flat_map(idents) {
                    self.spend(outer.within(sources).width())?;
                    merged.push(self.using(folded(name), sources.split_at_mut(split).into(), nullable));
                }
            }
            _ => {}
        }
        let sides: [_; 2] = sources.split_at_mut(split).into();
        for source in sides.into_iter().zip(nullable).filter(|&(_, nullable)| nullable).flat_map(|(side, _)| side) {
            self.spend_on_copy(&source.columns)?;
            source.columns.iter_mut().flat_map(|column| &mut column.origins).for_each(|origin| origin.nullable = true);
        }
        if !merged.is_empty() {
            self.spend_on_copy(&merged)?;
            sources.insert(0, Source { alias: None, columns: merged });
        }
        Ok(())
    }

    /// The one column that USING makes of two. Its value is the left one's, or in a right join the right one's.
    fn using(&mut self, name: String, sides: [&mut [Source]; 2], nullable: [bool; 2]) -> Output {
        let supplies = [!nullable[0], nullable == [true, false]];
        let mut origins = Vec::new();
        for (side, supplies) in sides.into_iter().zip(supplies) {
            let mut columns = side.iter_mut().flat_map(|source| &mut source.columns);
            let Some(column) = columns.find(|column| column.is(&name) && column.visibility == Visibility::Plain) else {
                continue;
            };
            column.visibility = Visibility::Qualified;
            self.credit(Effects::on(column.origins.iter().map(|origin| origin.place), Verdict::JoinValue));
            let mut copy = [column.clone()];
            limit(&mut copy, if supplies { Verdict::Filtered } else { Verdict::Inferred });
            origins.append(&mut copy[0].origins);
        }
        Output::new(name, origins)
    }
}
