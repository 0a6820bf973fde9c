//! YAML as a tree in which every scalar is the text that was typed, and everything has its place.
//!
//! YAML's own typing would turn `1.10` into `1.1` and `030` into 24 or 30; here the key decides what a scalar means.

use std::{fmt, sync::Arc};

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, Location, NonFiniteFloatPolicy, Options, Spanned};

use super::{Diagnostic, Place, Placed, SourceFile};

const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 5_000_000;
/// Of those, how many may come from aliases.
const MAX_ALIASED: usize = 2_500_000;

pub type Node = Placed<Value>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    /// In the order written, with merge keys expanded.
    Map(Vec<(Placed<String>, Node)>),
}

/// The documents of a file. A syntax error ends the file; a duplicate key does not.
pub fn parse(file: &Arc<SourceFile>, diagnostics: &mut Vec<Diagnostic>) -> Vec<Node> {
    let read = |duplicates| {
        let documents = serde_saphyr::iter_from_str_with_options::<Located>(&file.text, options(duplicates));
        documents.map(|raw| raw.map(|raw| node(file, raw)).map_err(Box::new)).collect::<Result<Vec<_>, _>>()
    };
    let error = match read(DuplicateKeyPolicy::Error) {
        Ok(documents) => return documents,
        Err(error) => error,
    };
    diagnostics.push(syntax_error(file, &error));
    if !matches!(error.original_error(), serde_saphyr::Error::DuplicateMappingKey { .. }) {
        return Vec::new();
    }
    read(DuplicateKeyPolicy::PassThrough).unwrap_or_else(|error| {
        diagnostics.push(syntax_error(file, &error));
        Vec::new()
    })
}

fn options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        duplicate_keys: duplicate_keys,
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_aliases: MAX_NODES,
            max_anchors: MAX_NODES,
            max_merge_keys: MAX_NODES,
            max_documents: MAX_NODES,
            max_total_scalar_bytes: 128 << 20,
            enforce_alias_anchor_ratio: false,
        },
    }
}

fn syntax_error(file: &Arc<SourceFile>, error: &serde_saphyr::Error) -> Diagnostic {
    let place = error_place(file, error.location().unwrap_or(Location::UNKNOWN));
    if let serde_saphyr::Error::DuplicateMappingKey { key, .. } = error.original_error() {
        return duplicate_key(&place, key.as_deref().unwrap_or(place.text()));
    }
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let diagnostic = Diagnostic::error(&place, format!("invalid YAML: {message}"));
    let (line, _) = place.snippet();
    if error.budget_breach().is_some() || message.contains("limit exceeded") {
        diagnostic.help(format!(
            "a file can nest {MAX_DEPTH} deep and hold {MAX_NODES} values, {MAX_ALIASED} of them from aliases; split a larger one"
        ))
    } else if line.contains('\t') {
        diagnostic.help("this line has a tab, and YAML indents with spaces only")
    } else if [": *", "- *", "[*", ", *"].iter().any(|alias| line.contains(alias)) {
        diagnostic.help("YAML reads a leading * as an alias; put a pattern in quotes, as in \"*.events\"")
    } else if line.contains('`') {
        diagnostic
            .help("YAML does not let a value start with a backtick; drop the backticks, or put quotes around them")
    } else {
        diagnostic
    }
}

pub(super) fn duplicate_key(place: &Place, key: &str) -> Diagnostic {
    Diagnostic::error(place, format!("duplicate key `{key}`")).help("keep the one that you mean")
}

/// A [`Location`] in half the room, since every value of a file has one.
#[derive(Clone, Copy)]
struct Spot {
    line: u32,
    column: u32,
    start: u32,
    end: u32,
}

impl From<Location> for Spot {
    fn from(location: Location) -> Self {
        let span = location.span();
        let (start, len) = (span.byte_offset().unwrap_or(0) as u32, span.byte_len().unwrap_or(0) as u32);
        Self { line: location.line() as u32, column: location.column() as u32, start, end: start + len }
    }
}

impl Spot {
    fn place(self, file: &Arc<SourceFile>) -> Place {
        Place::new(file, self.line, self.column, self.start as usize..self.end as usize)
    }
}

fn error_place(file: &Arc<SourceFile>, location: Location) -> Place {
    let mut spot = Spot::from(location);
    if location.span().byte_offset().is_none() {
        // An error from the scanner counts characters only.
        let at = file.text.char_indices().nth(location.span().offset() as usize);
        spot.start = at.map_or(file.text.len(), |(at, _)| at) as u32;
    }
    spot.place(file)
}

fn node(file: &Arc<SourceFile>, Located(raw, spot): Located) -> Node {
    let place = spot.place(file);
    let value = match raw {
        Raw::Null => Value::Null,
        Raw::Typed => Value::Text(place.text().to_owned()),
        Raw::Text(text) => Value::Text(text),
        Raw::List(items) => Value::List(items.into_iter().map(|item| node(file, item)).collect()),
        Raw::Map(pairs) => {
            let key = |raw| {
                let Placed { value, place } = node(file, raw);
                Placed { value: if let Value::Text(text) = value { text } else { place.text().to_owned() }, place }
            };
            Value::Map(pairs.into_iter().map(|(name, value)| (key(name), node(file, value))).collect())
        }
    };
    Placed { value, place }
}

struct Located(Raw, Spot);

impl<'de> serde::Deserialize<'de> for Located {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer).map(|spanned| Self(spanned.value, spanned.defined.into()))
    }
}

enum Raw {
    Null,
    /// A number or a boolean, whose text is taken from the file.
    Typed,
    Text(String),
    List(Vec<Located>),
    Map(Vec<(Located, Located)>),
}

impl<'de> serde::Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

macro_rules! visit_as_typed {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, _: $type) -> Result<Raw, E> {
            Ok(Raw::Typed)
        }
    )*};
}

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value without a tag")
    }

    visit_as_typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| pairs.next_entry().transpose()).collect::<Result<_, _>>().map(Raw::Map)
    }
}
