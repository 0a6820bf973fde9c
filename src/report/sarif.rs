//! A check as SARIF 2.1.0, for code scanning: <https://docs.oasis-open.org/sarif/sarif/v2.1.0/sarif-v2.1.0.html>.

use std::{
    collections::HashMap,
    io::{self, BufWriter, Write},
    path::Path,
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{backup, findings, provenance};
use crate::{
    policy::Place,
    standards::{Audit, Finding, Tally},
};

const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn write(out: &mut dyn Write, audit: &Audit) -> io::Result<()> {
    let numbers: HashMap<_, _> =
        audit.standards.iter().enumerate().map(|(at, tally)| (tally.name.as_str(), at)).collect();
    let note = |level: &str, text: &str| json!({"level": level, "message": message(text)});
    let notes = [note("note", &provenance(&audit.source, &audit.datasets_seen))]
        .into_iter()
        .chain(audit.unknown.iter().map(|unknown| note("error", &findings::unknown(unknown, 20))))
        .chain(findings::warnings(audit).into_iter().map(|warning| note("warning", &warning)))
        .chain(audit.backups.iter().map(|work| note("note", &backup(audit.as_of, work))));
    let mut log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
                "rules": audit.standards.iter().map(rule).collect::<Value>(),
            }},
            "invocations": [{
                "executionSuccessful": audit.summary.unknown == 0,
                "toolExecutionNotifications": notes.collect::<Value>(),
            }],
        }],
    });
    log["runs"][0]["results"] =
        audit.findings.iter().map(|finding| result(audit, finding, numbers[finding.standard.as_str()])).collect();
    let mut out = BufWriter::new(out);
    serde_json::to_writer_pretty(&mut out, &log)?;
    writeln!(out)?;
    out.flush()
}

/// Braces are placeholders and square brackets are links, unless escaped.
fn message(text: &str) -> Value {
    let escaped = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({"text": escaped.replace('{', "{{").replace('}', "}}")})
}

fn rule(tally: &Tally) -> Value {
    json!({
        "id": tally.name,
        "shortDescription": {"text": tally.name},
        "fullDescription": message(&tally.problem),
        "help": message(tally.remedy.unwrap_or(&tally.problem)),
        "defaultConfiguration": {"level": tally.severity},
    })
}

fn location(place: &Place) -> Value {
    let path = place.path().replace(std::path::MAIN_SEPARATOR, "/");
    let uri = utf8_percent_encode(path.trim_start_matches("./"), ESCAPED_IN_PATH).to_string();
    let uri =
        if Path::new(place.path()).is_absolute() { format!("file:///{}", uri.trim_start_matches('/')) } else { uri };
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": place.line}}})
}

fn result(audit: &Audit, finding: &Finding, number: usize) -> Value {
    let standard = &audit.standards[number];
    let mut primary = location(finding.policy.as_ref().unwrap_or(&standard.place));
    primary["logicalLocations"] = json!([{"fullyQualifiedName": finding.table, "kind": "resource"}]);
    let fix = if finding.fix.is_empty() { String::new() } else { format!(" (fix: {})", finding.fix.join("; ")) };
    // Many tables share one line, and GitHub tells alerts apart by this key alone.
    let identity = Sha256::digest(format!("{}\n{}\n{}", finding.standard, finding.table, finding.waived));
    let fingerprint: String = identity[..16].iter().map(|byte| format!("{byte:02x}")).collect();
    let mut result = json!({
        "ruleId": finding.standard,
        "ruleIndex": number,
        "level": finding.severity,
        "message": message(&format!("{}: {}{fix}", finding.table, finding.message)),
        "locations": [primary],
        "partialFingerprints": {"primaryLocationLineHash": fingerprint},
    });
    if finding.policy.is_some() {
        result["relatedLocations"] = json!([location(&standard.place)]);
    }
    // Either every result of a run has this list or none has.
    let suppression = |waiver: usize| {
        let justification = findings::excuse(audit, finding);
        json!({"kind": "external", "status": "accepted", "justification": justification, "location": location(&audit.waivers[waiver].place)})
    };
    result["suppressions"] = finding.waiver.into_iter().map(suppression).collect();
    result
}
