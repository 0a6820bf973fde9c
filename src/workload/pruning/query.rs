//! Queries: which columns come out of each, and what stops a condition on them from going back in.

use std::{collections::HashSet, sync::Arc};

use sqlparser::ast::{
    Expr, GroupByExpr, Ident, NamedWindowDefinition, NamedWindowExpr, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, SetExpr, SetOperator, SetQuantifier, ValueTableMode, WildcardAdditionalOptions,
    WindowSpec,
};

use super::{
    from::parts,
    operand::path,
    relation::{Found, Output, Place, Relation, Scope, Source, Template, Visibility, Walk, Walker, folded, limit},
};
use crate::{model::fold_case, workload::Verdict};

/// The PARTITION BY of an analytic function. Only a condition on those columns can run before it.
#[derive(Clone, Debug, Default)]
pub(super) struct WindowKeys {
    places: HashSet<Place>,
    /// It also has keys that are not plain columns.
    computed: bool,
    /// The named window that it extends.
    base: Option<String>,
}

impl WindowKeys {
    pub fn named(name: &Ident) -> Self {
        Self { base: Some(folded(name)), ..Self::default() }
    }
}

impl Walker<'_> {
    pub(super) fn query(&mut self, query: &Query, outer: &Scope<'_>) -> Walk<Relation> {
        let visible = self.ctes.len();
        let recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        let ctes = || query.with.iter().flat_map(|with| &with.cte_tables);
        if recursive {
            self.ctes.extend(ctes().map(|cte| (folded(&cte.alias.name), Arc::new(Template::of_unknown_columns()))));
        }
        for cte in ctes() {
            let (first, reads) = (self.scans.len(), self.reads);
            let mut columns = self.query(&cte.query, outer)?;
            if recursive {
                limit(&mut columns, Verdict::Pushdown);
            }
            let mut template = self.set_aside(first, columns);
            template.constant = self.reads == reads;
            if recursive {
                // A CTE may use a later one, and then meets only the placeholder above.
                self.instantiate(&template)?;
            }
            self.ctes.push((folded(&cte.alias.name), Arc::new(template)));
        }
        let columns = match &*query.body {
            SetExpr::Select(select) if select.projection.is_empty() && !query.pipe_operators.is_empty() => {
                let sources = self.sources(select, outer)?;
                self.pipes(&query.pipe_operators, sources, outer)?
            }
            body => {
                let mut columns = self.set_expr(body, outer)?;
                self.survey(&query.order_by, outer)?;
                if query.limit_clause.is_some() {
                    limit(&mut columns, Verdict::AfterLimit);
                }
                match &query.pipe_operators[..] {
                    [] => columns,
                    pipes => self.pipes(pipes, vec![Source { alias: None, columns }], outer)?,
                }
            }
        };
        self.ctes.truncate(visible);
        Ok(columns)
    }

    fn set_expr(&mut self, body: &SetExpr, outer: &Scope<'_>) -> Walk<Relation> {
        // A chain of UNIONs is as deep as it is long, so go down its left side without recursion.
        let (mut first, mut later) = (body, Vec::new());
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = first {
            later.push((op, set_quantifier, right));
            first = left;
        }
        let mut columns = match first {
            SetExpr::Select(select) => self.select(select, outer)?,
            SetExpr::Query(query) => self.query(query, outer)?,
            _ => {
                self.doubt(Verdict::Unparsed);
                vec![Output::UNKNOWN]
            }
        };
        for (op, quantifier, branch) in later.into_iter().rev() {
            let mut branch = self.set_expr(branch, outer)?;
            if *op != SetOperator::Union {
                limit(&mut branch, Verdict::Pushdown);
            }
            let by_name =
                matches!(quantifier, SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName);
            self.unite(&mut columns, branch, by_name)?;
        }
        Ok(columns)
    }

    /// Adds a later branch's origins to the columns of the first. Columns pair by position, which is
    /// known only before the first and after the last run of unknown columns.
    fn unite(&mut self, columns: &mut Relation, mut branch: Relation, by_name: bool) -> Walk<()> {
        self.spend(columns.len())?;
        let known = |(a, b): &(&mut Output, &mut Output)| !by_name && a.name.is_some() && b.name.is_some();
        let pair = |(a, b): (&mut Output, &mut Output)| a.origins.append(&mut b.origins);
        let front = columns.iter_mut().zip(&mut branch).take_while(known).map(pair).count();
        columns[front..].iter_mut().rev().zip(branch[front..].iter_mut().rev()).take_while(known).for_each(pair);
        if !by_name {
            limit(&mut branch, Verdict::Pushdown);
        }
        let mut unplaced = Vec::new();
        for mut column in branch.into_iter().filter(|column| by_name || !column.origins.is_empty()) {
            self.spend(columns.len() / 4)?;
            match columns.iter_mut().find(|own| own.name == column.name) {
                Some(own) => own.origins.append(&mut column.origins),
                None => unplaced.push(column),
            }
        }
        // Unknown columns on both sides keep a later branch from pairing with these by position.
        match columns.iter().position(|column| column.name.is_none()) {
            Some(at) if !unplaced.is_empty() => {
                drop(columns.splice(at..at, [Output::UNKNOWN].into_iter().chain(unplaced)))
            }
            _ if by_name => columns.extend(unplaced),
            _ => {}
        }
        Ok(())
    }

    fn sources(&mut self, select: &Select, outer: &Scope<'_>) -> Walk<Vec<Source>> {
        let mut sources = Vec::new();
        select.from.iter().try_for_each(|item| self.from(item, &mut sources, outer))?;
        Ok(sources)
    }

    pub(super) fn filter(&mut self, condition: Option<&Expr>, at_most: Verdict, scope: &Scope<'_>) -> Walk<()> {
        if let Some(condition) = condition {
            let effects = self.effects(condition, scope)?;
            self.credit(effects.at_most(at_most));
        }
        Ok(())
    }

    fn select(&mut self, select: &Select, outer: &Scope<'_>) -> Walk<Relation> {
        let sources = self.sources(select, outer)?;
        let scope = outer.within(&sources);
        self.filter(select.selection.as_ref(), Verdict::Filtered, &scope)?;
        self.filter(select.having.as_ref(), Verdict::Pushdown, &scope)?;
        self.survey(&select.group_by, &scope)?;
        self.survey(&select.named_window, &scope)?;
        let mut columns = self.project(&select.projection, &select.named_window, &scope)?;
        if select.qualify.is_some() {
            let qualify = self.survey(&select.qualify, &scope)?;
            self.stop_at_windows(&mut columns, qualify.windows, &select.named_window, Verdict::AfterLimit, &scope)?;
        }
        if matches!(select.value_table_mode, Some(ValueTableMode::AsValue | ValueTableMode::DistinctAsValue)) {
            // The fields of the value become columns.
            columns.push(Output::UNKNOWN);
        }
        let subtotals = |key: &Expr| matches!(key, Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_));
        if matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.iter().any(subtotals)) {
            limit(&mut columns, Verdict::Pushdown);
        }
        Ok(columns)
    }

    pub(super) fn project(
        &mut self,
        items: &[SelectItem],
        named: &[NamedWindowDefinition],
        scope: &Scope<'_>,
    ) -> Walk<Relation> {
        let (mut columns, mut windows) = (Vec::new(), Vec::new());
        for item in items {
            let (expr, alias) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, path(expr).and_then(<[_]>::last)),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias)),
                SelectItem::Wildcard(options) => {
                    columns.extend(self.star(scope.columns(), options, scope, &mut windows)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(of, options) => {
                    self.survey(of, scope)?;
                    let source = match of {
                        SelectItemQualifiedWildcardKind::ObjectName(name) => match parts(name)[..] {
                            [alias] => scope.source(&fold_case(alias)),
                            _ => None,
                        },
                        SelectItemQualifiedWildcardKind::Expr(_) => None,
                    };
                    let unknown = [Output::UNKNOWN];
                    let all = source.map_or(&unknown[..], |source| &source.columns);
                    columns.extend(self.star(all.iter(), options, scope, &mut windows)?);
                    continue;
                }
                SelectItem::ExprWithAliases { expr, .. } => (expr, None),
            };
            let operand = self.operand(expr, scope)?;
            windows.extend(operand.windows);
            columns.push(Output::new(alias.map(folded).unwrap_or_default(), operand.origins));
        }
        // BigQuery drops an analytic function whose column nothing uses, so this one may not be in the way.
        self.stop_at_windows(&mut columns, windows, named, Verdict::Pushdown, scope)?;
        Ok(columns)
    }

    fn star<'o>(
        &mut self,
        all: impl Iterator<Item = &'o Output>,
        options: &WildcardAdditionalOptions,
        scope: &Scope<'_>,
        windows: &mut Vec<WindowKeys>,
    ) -> Walk<Relation> {
        self.spend(scope.width())?;
        let except =
            options.opt_except.iter().flat_map(|e| [&e.first_element].into_iter().chain(&e.additional_elements));
        let except: HashSet<String> = except.map(folded).collect();
        let shown = |column: &&Output| {
            column.visibility != Visibility::Pseudo && !column.name.as_deref().is_some_and(|name| except.contains(name))
        };
        let plain = |column: &Output| Output { visibility: Visibility::Plain, ..column.clone() };
        let mut columns: Relation = all.filter(shown).map(plain).collect();
        self.spend_on_copy(&columns)?;
        for replacement in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            self.spend(columns.len() / 4)?;
            let (name, operand) = (folded(&replacement.column_name), self.operand(&replacement.expr, scope)?);
            windows.extend(operand.windows);
            if let Some(column) = columns.iter_mut().find(|column| column.is(&name)) {
                column.origins = operand.origins;
            }
        }
        Ok(columns)
    }

    pub(super) fn window_keys(&mut self, spec: &WindowSpec, scope: &Scope<'_>) -> Walk<WindowKeys> {
        let mut keys = WindowKeys { base: spec.window_name.as_ref().map(folded), ..WindowKeys::default() };
        for key in &spec.partition_by {
            self.spend(scope.width() / 4 + 1)?;
            match path(key).map(|path| scope.find(path)) {
                Some(Found::Column(column)) => {
                    self.spend(4 * column.origins.len())?;
                    keys.places.extend(column.origins.iter().filter(|origin| origin.bare).map(|origin| origin.place));
                    keys.computed |= column.origins.iter().any(|origin| !origin.bare);
                }
                Some(Found::Varying) => {}
                Some(Found::Nothing { .. }) | None => keys.computed = true,
            }
        }
        Ok(keys)
    }

    fn stop_at_windows(
        &mut self,
        columns: &mut Relation,
        windows: Vec<WindowKeys>,
        named: &[NamedWindowDefinition],
        verdict: Verdict,
        scope: &Scope<'_>,
    ) -> Walk<()> {
        for mut keys in windows {
            // A window can extend only one defined before it.
            for NamedWindowDefinition(name, definition) in named.iter().rev() {
                self.spend(4)?;
                if keys.base.as_ref().is_some_and(|base| *base == folded(name)) {
                    let base = match definition {
                        NamedWindowExpr::NamedWindow(name) => WindowKeys::named(name),
                        NamedWindowExpr::WindowSpec(spec) => self.window_keys(spec, scope)?,
                    };
                    keys.places.extend(base.places);
                    (keys.computed, keys.base) = (keys.computed || base.computed, base.base);
                }
            }
            self.spend(columns.iter().map(|column| 1 + column.origins.len()).sum())?;
            let origins = columns.iter_mut().flat_map(|column| &mut column.origins);
            for origin in origins.filter(|origin| !keys.places.contains(&origin.place)) {
                origin.limit = origin.limit.min(if keys.computed { Verdict::Pushdown } else { verdict });
            }
        }
        Ok(())
    }
}
