//! A check as a pull-request comment: the verdict first, the findings folded, and nothing cut silently.

use std::io::{self, Write};

use super::{by_standard, excuse, label, unknown, verdict, warnings};
use crate::{
    report::{
        backup,
        markdown::{self as md, COMMENT_LIMIT},
        provenance,
    },
    standards::{Audit, Finding},
    text,
};

/// Kept free for the closing lines, and for a marker that a caller may add.
const RESERVE: usize = 2000;

/// A text that takes only what fits, and counts the rest.
struct Comment {
    room: usize,
    left_out: usize,
}

impl Comment {
    fn fit(&mut self, pieces: impl Iterator<Item = String>, share: usize) -> String {
        let (mut kept, most) = (String::new(), share.min(self.room));
        for piece in pieces {
            if kept.len() + piece.len() <= most {
                kept += &piece;
            } else {
                self.left_out += 1;
            }
        }
        self.room -= kept.len();
        kept
    }
}

pub fn markdown(out: &mut dyn Write, audit: &Audit) -> io::Result<()> {
    const HEADER: &str = "| Table | | Finding | Fix |\n|---|---|---|---|\n";
    let mut comment = Comment { room: COMMENT_LIMIT - RESERVE, left_out: 0 };
    let source = provenance(&audit.source, &audit.datasets_seen);
    let source = comment.fit([format!("{}\n", md::text(&source))].into_iter(), usize::MAX);
    writeln!(out, "### {}\n", verdict(audit))?;

    let unknowns = audit.unknown.iter().map(|it| ("Unknown", unknown(it, 3)));
    let backups = audit.backups.iter().map(|work| ("Backup", backup(audit.as_of, work)));
    let notes = unknowns.chain(warnings(audit).into_iter().map(|warning| ("Warning", warning))).chain(backups);
    let notes =
        comment.fit(notes.map(|(label, note)| format!("- **{label}:** {}\n", md::prose(&note))), COMMENT_LIMIT / 4);
    if !notes.is_empty() {
        writeln!(out, "{notes}")?;
    }

    let groups = by_standard(audit);
    for (at, (tally, findings)) in groups.iter().enumerate() {
        let counts = [(tally.broken, "broken"), (tally.unknown, "unknown"), (tally.waived, "waived")];
        let counts =
            counts.into_iter().filter(|&(n, _)| n > 0).map(|(n, what)| format!("{} {what}", text::number(n as u64)));
        let title = format!("{} {}: {}", label(findings[0]), tally.name, counts.collect::<Vec<_>>().join(", "));
        let advice = format!(
            "{} {} ({})",
            md::text(&tally.problem),
            md::prose(tally.remedy.unwrap_or_default()),
            md::text(&tally.place.to_string())
        );
        let frame = |rows: &str| md::details(&title, &format!("{advice}\n\n{HEADER}{rows}"));
        let Some(room) = comment.room.checked_sub(frame("").len()) else {
            comment.left_out += findings.len();
            continue;
        };
        comment.room = room;
        // One standard with thousands of findings must not crowd out the next.
        let rows = comment.fit(findings.iter().map(|finding| row(audit, finding)), room / (groups.len() - at).min(8));
        out.write_all(frame(&rows).as_bytes())?;
    }
    if comment.left_out > 0 {
        let lines = text::count(comment.left_out, "line");
        writeln!(
            out,
            "**{lines} left out to fit a comment.** The counts are complete; `bqpolicy check --all` lists everything.\n"
        )?;
    }
    out.write_all(source.as_bytes())
}

fn row(audit: &Audit, finding: &Finding) -> String {
    let fix = match excuse(audit, finding) {
        Some(excuse) => md::text(&excuse),
        None => finding.fix.iter().map(|line| md::cell_code(line)).collect::<Vec<_>>().join("<br>"),
    };
    format!("| {} | {} | {} | {fix} |\n", md::cell_code(&finding.table), label(finding), md::text(&finding.message))
}
