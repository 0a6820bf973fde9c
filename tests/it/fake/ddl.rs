//! `SET OPTIONS`, `RENAME TO` and `DROP TABLE`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{Answer, Catalog, DAY_MS, Name, Refusal, Statement, select::split_commas};

static DDL: LazyLock<Regex> = LazyLock::new(|| {
    let head = r"(?<verb>ALTER|DROP) (?<kind>TABLE|SCHEMA) (?<lenient>IF EXISTS )?`(?<path>[^`]+)`";
    let tail = r"(?: SET OPTIONS ?\((?<options>.*)\)| RENAME TO `(?<to>[^`.]+)`)?";
    Regex::new(&format!(r"(?s)^(?:--[^\n]*\n)*{head}{tail};?$")).unwrap()
});

/// `None` when the statement is none of these.
pub fn run(statement: &Statement, catalog: &mut Catalog) -> Option<Result<Answer, Refusal>> {
    let parts = DDL.captures(statement.sql.trim())?;
    let part = |name| parts.name(name).map(|found| found.as_str());
    let of_table = &parts["kind"] == "TABLE";
    let name = if of_table { Name::table(&parts["path"]) } else { Name::dataset(&parts["path"]) };
    let mut run = || {
        statement.check_location(name.with_table(""), catalog.writable(&name)?.location())?;
        match (&parts["verb"], of_table, part("options"), part("to")) {
            _ if statement.dry_run => Ok(()),
            ("ALTER", true, Some(options), _) => catalog.find_table(&name)?.patch(&as_patch(options, true)?),
            ("ALTER", false, Some(options), _) => {
                catalog.writable(&name)?.edit(&as_patch(options, false)?);
                Ok(())
            }
            ("ALTER", true, _, Some(to)) => catalog.rename(&name, to),
            ("DROP", true, None, None) => catalog.delete(&name).map(drop),
            _ => Err(Refusal::invalid_query("Syntax error")),
        }
    };
    Some(match run() {
        Err(refusal) if refusal.status != 404 || part("lenient").is_none() => Err(refusal),
        _ => Ok(Answer::default()),
    })
}

fn as_patch(options: &str, of_table: bool) -> Result<Value, Refusal> {
    let mut patch = json!({});
    for option in split_commas(options) {
        let refusal = || Refusal::invalid_query(format!("Unknown option or invalid value: {option}"));
        let (key, value) = option.split_once('=').ok_or_else(refusal)?;
        let value = value.trim().to_lowercase();
        let millis = || match value.parse::<f64>().map(|days| (days * DAY_MS as f64).round() as i64) {
            Ok(ms) if ms > 0 => Ok(json!(ms.to_string())),
            _ if value == "null" => Ok(Value::Null),
            _ => Err(refusal()),
        };
        match (key.trim(), of_table) {
            ("partition_expiration_days", true) => patch["timePartitioning"] = json!({"expirationMs": millis()?}),
            ("default_partition_expiration_days", false) => patch["defaultPartitionExpirationMs"] = millis()?,
            ("expiration_timestamp", true) if value == "null" => patch["expirationTime"] = Value::Null,
            ("require_partition_filter", true) => {
                patch["requirePartitionFilter"] = value.parse::<bool>().map_err(|_| refusal())?.into();
            }
            _ => return Err(refusal()),
        }
    }
    Ok(patch)
}
