//! Whether a materialized view reads a table. BigQuery keeps no list of base tables, only the view's query.

use crate::model::{Case, TableRef, fold_case};

/// Whether the query of a view in the table's project names the table. A mention in a comment counts too.
pub(super) fn reads(query: &str, table: &TableRef, case: Case) -> bool {
    let fold = |text: &str| if case == Case::Insensitive { fold_case(text) } else { text.to_owned() };
    let parts: Vec<_> = query.split('.').map(|part| part.trim().replace('`', "")).collect();
    let (query, path) = (fold(&parts.join(".")), fold(&format!("{}.{}", table.dataset(), table.table())));
    let is_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    query.match_indices(&path).any(|(at, _)| {
        let (before, after) = (&query[..at], &query[at + path.len()..]);
        let before = match before.strip_suffix(['.', ':']) {
            Some(project) => project.strip_suffix(table.project()),
            None => Some(before),
        };
        // Without its backticks a name can touch the keyword before it.
        let starts = |before: &str| {
            let word = before.rsplit(|c| !is_name(c)).next().unwrap_or_default();
            ["", "from", "join"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword))
        };
        before.is_some_and(starts) && !after.starts_with(is_name)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_view_reads_a_table_under_any_spelling_and_no_other() {
        let reads =
            |from: &str| reads(&format!("SELECT 1 FROM{from}"), &TableRef::new("a-b", "d", "t"), Case::Sensitive);
        for from in
            [" d.t", "`a-b.d.t`", " `a-b`.`d`.`t` x", " a-b . d . t\nGROUP BY 1", " d.u JOIN (SELECT * FROM d.t)"]
        {
            assert!(reads(from), "{from}");
        }
        for from in [" d.t2", " old.t", " `other.d.t`", " `xa-b.d.t`", " d.T", " `d.t-1`"] {
            assert!(!reads(from), "{from}");
        }
    }
}
