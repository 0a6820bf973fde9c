//! Turns nodes into typed values, collecting every problem on the way rather than stopping at the first.
//!
//! A type that implements [`Read`] also says how it looks in the JSON Schema, so the two cannot part.

use schemars::{Schema, SchemaGenerator, json_schema};

use super::{Diagnostic, Node, Place, Placed, Value, node::duplicate_key};
use crate::text::closest;

pub trait Read: Sized {
    /// How to write this, for the message about a blank value.
    const HINT: &'static str = "give it a value";

    /// `None` only after reporting why.
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self>;

    fn schema(generator: &mut SchemaGenerator) -> Schema;
}

/// Reports an error, as the result of a [`Read::read`].
pub fn refuse<T>(problems: &mut Vec<Diagnostic>, problem: Diagnostic) -> Option<T> {
    problems.push(problem);
    None
}

/// The text of a scalar, trimmed, or an error that says what was `expected`.
pub fn scalar<'a>(node: &'a Node, expected: &str, problems: &mut Vec<Diagnostic>) -> Option<&'a str> {
    match &node.value {
        Value::Text(text) => Some(text.trim()),
        Value::Null | Value::List(_) | Value::Map(_) => refuse(problems, mismatch(node, expected)),
    }
}

pub fn mismatch(node: &Node, expected: &str) -> Diagnostic {
    let found = match &node.value {
        Value::Null => "nothing".to_owned(),
        Value::Text(text) => format!("{text:?}"),
        Value::List(_) => "a list".to_owned(),
        Value::Map(_) => "keys and values".to_owned(),
    };
    Diagnostic::error(&node.place, format!("expected {expected}, found {found}"))
}

/// One of some words, in any letter case.
pub fn word<T: Copy>(node: &Node, words: &[(&str, T)], problems: &mut Vec<Diagnostic>) -> Option<T> {
    let names = || words.iter().map(|&(name, _)| name);
    let typed = if let Value::Text(text) = &node.value { text.trim() } else { "" };
    if let Some(&(_, value)) = words.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed)) {
        return Some(value);
    }
    let problem = mismatch(node, &format!("one of {}", names().collect::<Vec<_>>().join(", ")));
    refuse(
        problems,
        Diagnostic { help: closest(typed, names()).map(|name| format!("did you mean `{name}`?")), ..problem },
    )
}

/// A key of a mapping: absent, present but unreadable (and reported), or read.
#[derive(Clone, Debug, Default)]
pub enum Field<T> {
    #[default]
    Absent,
    Invalid,
    Given(Placed<T>),
}

impl<T> Field<T> {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self, Self::Invalid)
    }

    pub fn placed(self) -> Option<Placed<T>> {
        match self {
            Self::Given(placed) => Some(placed),
            Self::Absent | Self::Invalid => None,
        }
    }

    pub fn value(self) -> Option<T> {
        self.placed().map(|placed| placed.value)
    }

    /// The value, or an error at `owner` if the key was left out.
    pub fn required(self, key: &str, owner: &Place, problems: &mut Vec<Diagnostic>) -> Option<Placed<T>> {
        if self.is_absent() {
            problems.push(Diagnostic::error(owner, format!("`{key}` is missing")));
        }
        self.placed()
    }
}

impl<T: Read> Field<T> {
    #[doc(hidden)]
    pub fn fill(&mut self, key: &Placed<String>, node: &Node, problems: &mut Vec<Diagnostic>) {
        let value = if !self.is_absent() {
            refuse(problems, duplicate_key(key))
        } else if node.value == Value::Null {
            let problem = Diagnostic::error(&key.place, format!("`{}` is blank, which is ambiguous", key.value));
            refuse(problems, problem.help(format!("{}; or leave the key out", T::HINT)))
        } else {
            T::read(node, problems)
        };
        *self = value.map_or(Self::Invalid, |value| Self::Given(Placed { value, place: key.place.clone() }));
    }
}

/// Whether a typed key is `name`. dbt's project file puts a `+` before its keys.
#[doc(hidden)]
pub fn is_key(typed: &str, name: &str) -> bool {
    typed.strip_prefix('+').unwrap_or(typed).eq_ignore_ascii_case(name.strip_prefix("r#").unwrap_or(name))
}

#[doc(hidden)]
pub fn unknown_key(key: &Placed<String>, known: &[&str]) -> Diagnostic {
    let known = || known.iter().map(|name| name.strip_prefix("r#").unwrap_or(name));
    let help = if key.value.bytes().all(|byte| byte.is_ascii_digit()) {
        "inside { } a comma ends the value before it; write a number without commas".to_owned()
    } else if let Some(name) = closest(&key.value, known()) {
        format!("did you mean `{name}`?")
    } else {
        format!("the keys here are {}", known().collect::<Vec<_>>().join(", "))
    };
    Diagnostic::error(&key.place, format!("unknown key `{}`", key.value)).help(help)
}

#[doc(hidden)]
pub fn mapping_schema(fields: Vec<(&str, &str, Schema)>) -> Schema {
    let property = |(name, doc, mut schema): (&str, &str, Schema)| {
        schema.insert("description".to_owned(), doc.trim().into());
        (name.trim_start_matches("r#").to_owned(), schema.to_value())
    };
    let properties: serde_json::Map<_, _> = fields.into_iter().map(property).collect();
    json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
}

/// Declares a struct that mirrors a YAML mapping: each field becomes a [`Field`], and its doc
/// comment becomes its description in the JSON Schema. The struct also gets `place`, and
/// `has_unknown_keys`, so that a misspelt key is not reported a second time as a missing one.
#[macro_export]
macro_rules! mapping {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[doc = $doc:literal])+ $field:ident: $type:ty,)+ }) => {
        $(#[$meta])*
        $vis struct $name {
            #[allow(dead_code, reason = "not every mapping has a use for it")]
            pub place: $crate::policy::Place,
            #[allow(dead_code, reason = "not every mapping has a use for it")]
            pub has_unknown_keys: bool,
            $($(#[doc = $doc])+ pub $field: $crate::policy::read::Field<$type>,)+
        }

        impl $crate::policy::read::Read for $name {
            fn read(node: &$crate::policy::Node, problems: &mut Vec<$crate::policy::Diagnostic>) -> Option<Self> {
                use $crate::policy::read::{Field, is_key, mismatch, refuse, unknown_key};
                let $crate::policy::Value::Map(pairs) = &node.value else {
                    return refuse(problems, mismatch(node, "keys and values"));
                };
                let mut read = Self { place: node.place.clone(), has_unknown_keys: false, $($field: Field::Absent,)+ };
                for (key, value) in pairs {
                    $(if is_key(&key.value, stringify!($field)) {
                        read.$field.fill(key, value, problems);
                        continue;
                    })+
                    read.has_unknown_keys = true;
                    problems.push(unknown_key(key, &[$(stringify!($field)),+]));
                }
                Some(read)
            }

            fn schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $crate::policy::read::mapping_schema(vec![$((
                    stringify!($field),
                    concat!($($doc),+),
                    <$type as $crate::policy::read::Read>::schema(generator),
                )),+])
            }
        }
    };
}

impl Read for String {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        match scalar(node, "text", problems)? {
            "" => refuse(problems, mismatch(node, "text")),
            text => Some(text.to_owned()),
        }
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

impl Read for bool {
    const HINT: &'static str = "write `true` or `false`";

    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        word(node, &[("true", true), ("false", false)], problems)
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "boolean"})
    }
}

impl Read for i64 {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        const EXPECTED: &str = "a whole number, in digits alone";
        let digits = scalar(node, EXPECTED, problems)?.replace('_', "");
        digits.strip_suffix(".0").unwrap_or(&digits).parse().ok().or_else(|| refuse(problems, mismatch(node, EXPECTED)))
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer"})
    }
}

/// Left for a later stage to read.
impl Read for Node {
    fn read(node: &Node, _: &mut Vec<Diagnostic>) -> Option<Self> {
        Some(node.clone())
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

/// A list, without the items that could not be read.
impl<T: Read> Read for Vec<T> {
    const HINT: &'static str = "give it a list";

    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        let Value::List(items) = &node.value else {
            return refuse(problems, mismatch(node, "a list").help("start each item with `- `"));
        };
        Some(items.iter().filter_map(|item| T::read(item, problems)).collect())
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "array", "items": T::schema(generator)})
    }
}

/// One value, or a list of them.
#[derive(Clone, Debug)]
pub struct OneOrMany<T>(pub Vec<Placed<T>>);

impl<T: Read> Read for OneOrMany<T> {
    fn read(node: &Node, problems: &mut Vec<Diagnostic>) -> Option<Self> {
        let items = if let Value::List(items) = &node.value { items } else { std::slice::from_ref(node) };
        let read = |item: &Node| T::read(item, problems).map(|value| Placed { value, place: item.place.clone() });
        let mut read: Vec<_> = items.iter().filter_map(read).collect();
        read.shrink_to_fit();
        (read.len() == items.len()).then_some(Self(read))
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [T::schema(generator), Vec::<T>::schema(generator)]})
    }
}
