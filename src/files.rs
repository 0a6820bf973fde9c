//! Reading and replacing the user's files.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rayon::prelude::*;

use crate::text;

/// A text file of at most `limit` bytes: UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let too_large = || format!("it is larger than the limit of {}", text::bytes(limit));
    ensure!(size <= limit, too_large());
    let mut bytes = Vec::with_capacity(size as usize);
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    // A pipe or a device has no size to check up front.
    decoder.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit, too_large());
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        anyhow!("line {} is not UTF-8 text; save the file as UTF-8", valid.split(|&byte| byte == b'\n').count())
    })
}

/// Writes a file beside `path` and renames it into place, so an interruption leaves the old file or the new.
/// An existing file keeps its permissions, and a symlink keeps pointing at it.
pub fn replace(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let attempt = || -> io::Result<()> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            // Renaming over /dev/stdout or a pipe would replace it.
            let mut out = BufWriter::new(File::create(path)?);
            return fill(&mut out).and_then(|()| out.flush());
        }
        let path = if existing.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
        let folder = path.parent().unwrap_or(&path);
        let mut draft = tempfile::Builder::new().prefix(".bqpolicy-").make_in(folder, |path| File::create_new(path))?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        let mut out = BufWriter::new(draft.as_file_mut());
        fill(&mut out)?;
        out.into_inner()?.sync_all()?;
        draft.persist(&path).map(drop).map_err(|error| error.error)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes new files, with their folders. Unless `overwrite`, writes none if one exists with other contents.
pub fn create_all(files: &[(PathBuf, String)], overwrite: bool) -> Result<()> {
    let is_there = |(path, text): &&(PathBuf, String)| fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes());
    let files: Vec<_> = files.iter().filter(|file| !is_there(file)).collect();
    let taken: Vec<_> =
        files.iter().map(|(path, _)| path).filter(|path| !overwrite && path.symlink_metadata().is_ok()).collect();
    let names = text::some_of(taken.iter().map(|path| path.display()), 3);
    ensure!(taken.is_empty(), "nothing was written, because that would overwrite {names}; pass --force to do so");
    files.par_iter().try_for_each(|(path, text)| {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        replace(path, |out| out.write_all(text.as_bytes()))
    })
}
