//! Finds and decodes the files of a policy set.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use walkdir::{DirEntry, WalkDir};

use super::{Diagnostic, Place, SourceFile};
use crate::files::read_text;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// Every `.yaml` and `.yml` file under `root`, by path, and an error for each that cannot be read.
///
/// `root` is resolved once, so a symlink swapped meanwhile (as git-sync does) cannot mix two commits.
pub fn read_files(root: &Path) -> Result<(Vec<SourceFile>, Vec<Diagnostic>)> {
    let resolved = root.canonicalize().map_err(|error| {
        anyhow!(
            "cannot read the policies at {}: {error}; name them with --policies, or start some with `bqpolicy init`",
            root.display()
        )
    })?;
    let (mut files, mut diagnostics) = (Vec::new(), Vec::new());
    let walk = WalkDir::new(&resolved).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| entry.depth() == 0 || !is_tool_litter(entry)) {
        let entry = entry.with_context(|| format!("cannot read the policies at {}", root.display()))?;
        if entry.file_type().is_dir() || (entry.depth() > 0 && !is_yaml(entry.path())) {
            continue;
        }
        let typed = if entry.depth() == 0 { root.to_owned() } else { root.join(entry.path().strip_prefix(&resolved)?) };
        let path = typed.display().to_string();
        match read_text(entry.path(), MAX_FILE_BYTES) {
            Ok(text) => files.push(SourceFile { path, text }),
            Err(error) => {
                diagnostics.push(Diagnostic::error(&Place::at(&path, 1), format!("cannot read {path}: {error}")))
            }
        }
    }
    // git-sync deletes the old folder right after a swap, so what was read may be only part of it.
    let unmoved = root.canonicalize().is_ok_and(|now| now == resolved);
    ensure!(unmoved, "{} was replaced while it was being read; try again", root.display());
    Ok((files, diagnostics))
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml"))
}

/// Git's folder, the second copy inside a Kubernetes ConfigMap mount, and macOS and Emacs side files.
fn is_tool_litter(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    name == ".git" || ["..", "._", ".#"].iter().any(|prefix| name.starts_with(prefix))
}
