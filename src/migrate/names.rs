//! The names of a migration's work tables, and the way back from such a name to its table.

use jiff::Timestamp;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::Seal;
use crate::{
    model::{Table, TableRef, WORK_TABLE_PREFIX},
    warehouse::{self, Warehouse, if_exists},
};

const BACKUP: &str = "backup_";
const COPY: &str = "new_";
const PROBES: [&str; 2] = ["probe_", "probed_"];

/// The longest table name that fits behind every prefix in BigQuery's 1,024 bytes.
const LONGEST_STEM: usize = 1024 - WORK_TABLE_PREFIX.len() - BACKUP.len();

/// Every name that the migration of one table uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub live: TableRef,
    /// The new table, until it takes the live name.
    pub copy: TableRef,
    /// The old table, once it has left the live name.
    pub backup: TableRef,
    /// An empty table that tries a rename out, before and after.
    pub probes: [TableRef; 2],
}

impl Names {
    pub fn of(live: &TableRef) -> Self {
        let name = live.table();
        let stem = if name.len() <= LONGEST_STEM {
            name.to_owned()
        } else {
            format!("{}_{}", &name[..name.floor_char_boundary(LONGEST_STEM - 17)], short_hash(name, 8))
        };
        let work = |role: &str| live.sibling(&[WORK_TABLE_PREFIX, role, &stem].concat());
        Self { live: live.clone(), copy: work(COPY), backup: work(BACKUP), probes: PROBES.map(work) }
    }
}

/// The first bytes of a text's SHA-256, in hex.
pub(super) fn short_hash(text: &str, bytes: usize) -> String {
    Sha256::digest(text)[..bytes].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A table that a migration made or set aside.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WorkTable {
    #[serde(rename = "table")]
    pub name: TableRef,
    /// The table being migrated. A name of over 1,000 bytes is cut short here.
    pub origin: TableRef,
    pub is_backup: bool,
    /// When a backup was set aside, or another work table created. A backup has none in mid-swap.
    pub since: Option<Timestamp>,
}

/// Recognises a work table from its listing entry.
pub fn work_table(table: &Table) -> Option<WorkTable> {
    let rest = table.name.table().strip_prefix(WORK_TABLE_PREFIX)?;
    let stem = [BACKUP, COPY, PROBES[0], PROBES[1]].iter().find_map(|role| rest.strip_prefix(role))?;
    let is_backup = rest.starts_with(BACKUP);
    // A rename keeps the creation time, which therefore says nothing of a backup's age.
    let since = if is_backup { Seal::read(&table.labels).map(|seal| seal.at) } else { table.created };
    (!stem.is_empty()).then(|| WorkTable {
        name: table.name.clone(),
        origin: table.name.sibling(stem),
        is_backup,
        since,
    })
}

/// One table's backup and its new copy, as far as they exist, in that order.
pub async fn work_tables(warehouse: &dyn Warehouse, origin: &TableRef) -> warehouse::Result<Vec<Table>> {
    let names = Names::of(origin);
    let (backup, copy) = futures::join!(warehouse.table(&names.backup), warehouse.table(&names.copy));
    Ok([if_exists(backup)?, if_exists(copy)?].into_iter().flatten().collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Layout;

    #[test]
    fn a_work_table_leads_back_to_its_origin() {
        let live = TableRef::new("p", "d", "backup_events");
        let names = Names::of(&live);
        let found = |name: &TableRef| work_table(&Table::new(name.clone(), Layout::default()));
        assert_eq!(names.copy.table(), "__bqpolicy_new_backup_events");
        assert_eq!(found(&names.copy).map(|work| (work.origin, work.is_backup)), Some((live.clone(), false)));
        assert_eq!(found(&names.backup).map(|work| (work.origin, work.is_backup)), Some((live.clone(), true)));
        assert_eq!(found(&live), None);
    }

    #[test]
    fn the_longest_names_get_work_tables_that_fit_and_differ() {
        let backup = |last: &str| Names::of(&TableRef::new("p", "d", &("é".repeat(511) + last))).backup;
        assert!(backup("a").table().len() <= 1024);
        assert_ne!(backup("a"), backup("b"));
    }
}
