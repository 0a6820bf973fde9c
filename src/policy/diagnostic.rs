//! Places in policy files, and what is wrong there.

use std::{cmp::Ordering, fmt, ops::Range, sync::Arc};

use serde::Serialize;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SourceFile {
    /// As the user would type it.
    pub path: String,
    pub text: String,
}

/// A stretch of a policy file. Prints as `path:line`.
#[derive(Clone)]
pub struct Place {
    pub file: Arc<SourceFile>,
    /// Both count from 1.
    pub line: u32,
    pub column: u32,
    start: u32,
    len: u32,
}

impl Place {
    /// `bytes` is clamped to the file, which is far smaller than 4 GiB.
    pub fn new(file: &Arc<SourceFile>, line: u32, column: u32, bytes: Range<usize>) -> Self {
        let [start, end] = [bytes.start, bytes.end.max(bytes.start)].map(|at| file.text.floor_char_boundary(at) as u32);
        Self { file: Arc::clone(file), line: line.max(1), column: column.max(1), start, len: end - start }
    }

    /// A place known only by its path and line, such as one read back from a saved plan.
    pub fn at(path: &str, line: u32) -> Self {
        Self::new(&Arc::new(SourceFile { path: path.to_owned(), text: String::new() }), line, 1, 0..0)
    }

    pub fn path(&self) -> &str {
        &self.file.path
    }

    pub fn text(&self) -> &str {
        &self.file.text[self.start as usize..][..self.len as usize]
    }

    /// The line that this starts on, cropped if it is very long, and where in it this lies.
    pub fn snippet(&self) -> (&str, Range<usize>) {
        const REACH: usize = 200;
        let (text, start) = (&self.file.text, self.start as usize);
        let (near, far) =
            (text.floor_char_boundary(start.saturating_sub(REACH)), text.floor_char_boundary(start + REACH));
        let from = text[near..start].rfind(['\n', '\r']).map_or(near, |at| near + at + 1);
        let to = text[start..far].find(['\n', '\r']).map_or(far, |at| start + at);
        (&text[from..to], start - from..(start + self.len as usize).min(to) - from)
    }

    fn key(&self) -> (&str, u32, u32) {
        (self.path(), self.line, self.column)
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Place {}

impl Ord for Place {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Place {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.path(), self.line)
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}:{}", self.column)
    }
}

#[derive(Serialize, serde::Deserialize)]
struct FileAndLine<T> {
    file: T,
    line: u32,
}

impl Serialize for Place {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        FileAndLine { file: self.path(), line: self.line }.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Place {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        FileAndLine::<String>::deserialize(deserializer).map(|stored| Self::at(&stored.file, stored.line))
    }
}

/// A value and where it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placed<T> {
    pub value: T,
    pub place: Place,
}

impl<T> Placed<T> {
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Placed<U> {
        Placed { value: convert(self.value), place: self.place }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Error,
    Warning,
}

/// One problem in a policy file. Sorts by place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    pub place: Place,
    pub severity: Severity,
    pub message: String,
    /// The way out.
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(place: &Place, message: impl Into<String>) -> Self {
        Self { place: place.clone(), severity: Severity::Error, message: message.into(), help: None }
    }

    pub fn warning(place: &Place, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(place, message) }
    }

    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}
