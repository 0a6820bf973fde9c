//! Pipe syntax: `FROM t |> WHERE … |> SELECT …`.

use std::{collections::HashSet, ops::ControlFlow};

use sqlparser::ast::{Expr, PipeOperator, Visit, visit_expressions};

use super::relation::{Output, Relation, Scope, Source, Visibility, Walk, Walker, folded, limit};
use crate::workload::Verdict;

/// The best that a condition can be once it has passed the analytic functions here, if there are any.
fn past_windows(node: &impl Visit) -> Verdict {
    let window = visit_expressions(node, |expr| match expr {
        Expr::Function(function) if function.over.is_some() => ControlFlow::Break(Verdict::Pushdown),
        _ => ControlFlow::Continue(()),
    });
    window.break_value().unwrap_or(Verdict::Filtered)
}

impl Walker<'_> {
    pub(super) fn pipes(
        &mut self,
        pipes: &[PipeOperator],
        mut sources: Vec<Source>,
        outer: &Scope<'_>,
    ) -> Walk<Relation> {
        let flatten = |sources: Vec<Source>| -> Relation {
            let columns = sources.into_iter().flat_map(|source| source.columns);
            columns.filter(|column| column.visibility == Visibility::Plain).collect()
        };
        for pipe in pipes {
            let scope = outer.within(&sources);
            self.spend(sources.iter().flat_map(|source| &source.columns).map(|c| 1 + c.origins.len()).sum())?;
            let stop = match pipe {
                PipeOperator::Where { expr } => {
                    // An analytic function makes this a QUALIFY.
                    let stop = past_windows(expr);
                    self.filter(Some(expr), stop, &scope)?;
                    stop
                }
                PipeOperator::Join(join) => {
                    self.join(join, &mut sources, outer)?;
                    Verdict::Filtered
                }
                PipeOperator::Select { exprs } => {
                    sources = vec![Source { alias: None, columns: self.project(exprs, &[], &scope)? }];
                    Verdict::Filtered
                }
                PipeOperator::As { alias } => {
                    sources = vec![Source { alias: Some(folded(alias)), columns: flatten(sources) }];
                    Verdict::Filtered
                }
                PipeOperator::Extend { exprs } => {
                    // The window of an added column stands in the way of the old ones too.
                    let columns = self.project(exprs, &[], &scope)?;
                    sources.push(Source { alias: None, columns });
                    past_windows(exprs)
                }
                PipeOperator::Drop { columns } => {
                    let dropped: HashSet<_> = columns.iter().map(folded).collect();
                    for column in sources.iter_mut().flat_map(|source| &mut source.columns) {
                        if column.name.as_deref().is_some_and(|name| dropped.contains(name)) {
                            column.visibility = Visibility::Qualified;
                        }
                    }
                    Verdict::Filtered
                }
                PipeOperator::OrderBy { .. } => {
                    self.survey(pipe, &scope)?;
                    Verdict::Filtered
                }
                PipeOperator::Limit { .. } => Verdict::AfterLimit,
                _ => {
                    self.survey(pipe, &scope)?;
                    sources.push(Source { alias: None, columns: vec![Output::UNKNOWN] });
                    Verdict::Pushdown
                }
            };
            sources.iter_mut().for_each(|source| limit(&mut source.columns, stop));
        }
        Ok(flatten(sources))
    }
}
