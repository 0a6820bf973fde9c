//! YAML as a tree in which every scalar is the text that was typed, and everything has its place.
//!
//! YAML's own typing would turn `1.10` into `1.1` and `030` into 24 or 30; here the key decides what a scalar means.
//! So the tree is built from `serde-saphyr`'s parser events rather than through serde, which also takes half the time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_saphyr::granit_parser::{self as yaml, Event, Parser, ScalarStyle, ScanError, Span, StrInput};

use super::{Diagnostic, Place, Placed, SourceFile};

const MAX_DEPTH: usize = 32;
/// With aliases expanded, where every [`BYTES_PER_VALUE`] of text count as one more.
const MAX_VALUES: usize = 4_000_000;
const BYTES_PER_VALUE: usize = 64;
const MERGE_KEY: &str = "<<";

pub type Node = Placed<Value>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    /// In the order written, then what merge keys add.
    Map(Vec<Pair>),
}

type Pair = (Placed<String>, Node);

/// The documents of a file that hold anything. A syntax error ends the file; a duplicate key does not.
pub fn parse(file: &Arc<SourceFile>, problems: &mut Vec<Diagnostic>) -> Vec<Node> {
    let events = Parser::new_from_str_with_options(&file.text, yaml::options! { emit_comments: false });
    let mut builder = Builder { file, events, anchors: HashMap::new(), values: 0, deepest: 0, problems };
    builder.documents().unwrap_or_else(|problem| {
        problems.push(*problem);
        Vec::new()
    })
}

pub(super) fn duplicate_key(key: &Placed<String>) -> Diagnostic {
    Diagnostic::error(&key.place, format!("duplicate key `{}`", key.value)).help("keep the one that you mean")
}

struct Builder<'a> {
    file: &'a Arc<SourceFile>,
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    /// Both count against the limits.
    values: usize,
    deepest: usize,
    problems: &'a mut Vec<Diagnostic>,
}

/// An anchor's node, and what each copy of it costs.
struct Anchored {
    node: Node,
    values: usize,
    height: usize,
}

type Built<T> = Result<T, Box<Diagnostic>>;

fn refuse<T>(place: &Place, message: &str, help: impl Into<String>) -> Built<T> {
    Err(Diagnostic::error(place, message).help(help).into())
}

impl Builder<'_> {
    fn documents(&mut self) -> Built<Vec<Node>> {
        let mut documents = Vec::new();
        while self.events.peek().is_some() {
            documents.extend(self.node(0)?.filter(|document| document.value != Value::Null));
        }
        Ok(documents)
    }

    /// The next node, or `None` at an event that is none, such as the end of a list.
    fn node(&mut self, depth: usize) -> Built<Option<Node>> {
        let Some(next) = self.events.next() else { return Ok(None) };
        let (event, span) = next.map_err(|error| syntax_error(self.file, &error))?;
        if !event.is_node() {
            return Ok(None);
        }
        let (place, anchor) = (place(self.file, span), event.anchor_id());
        if event
            .tag()
            .is_some_and(|tag| !["str", "int", "float", "bool"].iter().any(|own| tag.is_yaml_core_schema_tag(own)))
        {
            return refuse(&place, "YAML tags have no meaning here", "write the value itself");
        }
        let (values_before, deepest_before) = (self.values, std::mem::take(&mut self.deepest));
        self.spend(1 + event.scalar().map_or(0, |(text, _)| text.len() / BYTES_PER_VALUE), depth, &place)?;
        let node = match event {
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth, &place)?,
            Event::Scalar { value, style, .. } => {
                let is_null =
                    matches!(style, ScalarStyle::Plain { .. }) && ["", "~", "null", "Null", "NULL"].contains(&&*value);
                Placed { value: if is_null { Value::Null } else { Value::Text(value.into_owned()) }, place }
            }
            Event::SequenceStart { .. } => Placed { value: Value::List(self.items(depth + 1)?), place },
            _ => Placed { value: Value::Map(self.pairs(depth + 1)?), place },
        };
        if let Some(anchor) = anchor {
            let (values, height) = (self.values - values_before, self.deepest - depth);
            self.spend(values, depth, &node.place)?;
            self.anchors.insert(anchor, Anchored { node: node.clone(), values, height });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(Some(node))
    }

    fn spend(&mut self, values: usize, depth: usize, place: &Place) -> Built<()> {
        (self.values, self.deepest) = (self.values + values, self.deepest.max(depth));
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return refuse(place, "this file is past a limit", limits());
        }
        Ok(())
    }

    fn alias(&mut self, anchor: usize, depth: usize, place: &Place) -> Built<Node> {
        let Some(&Anchored { values, height, .. }) = self.anchors.get(&anchor) else {
            return refuse(place, "this alias is inside its own anchor", "a value cannot hold itself");
        };
        self.spend(values, depth + height, place)?;
        Ok(self.anchors[&anchor].node.clone())
    }

    fn items(&mut self, depth: usize) -> Built<Vec<Node>> {
        let mut items: Vec<_> = std::iter::from_fn(|| self.node(depth).transpose()).collect::<Built<_>>()?;
        items.shrink_to_fit();
        Ok(items)
    }

    fn pairs(&mut self, depth: usize) -> Built<Vec<Pair>> {
        let (mut pairs, mut merged) = (Vec::new(), Vec::new());
        while let Some((key, value)) = self.node(depth)?.map(|key| Built::Ok((key, self.node(depth)?))).transpose()? {
            let (Value::Text(name), Some(value)) = (key.value, value) else {
                return refuse(
                    &key.place,
                    "a key must be a word",
                    "a template such as {{ name }} is not filled in here",
                );
            };
            pairs.push((Placed { value: name, place: key.place }, value));
        }
        self.problems.extend(repeats(&pairs).into_iter().map(|at| duplicate_key(&pairs[at].0)));
        for (_, sources) in pairs.extract_if(.., |(key, _)| key.value == MERGE_KEY) {
            let sources = if let Value::List(items) = sources.value { items } else { vec![sources] };
            for source in sources {
                let Value::Map(source) = source.value else {
                    return refuse(&source.place, "only keys and values can be merged", "write `<<: *anchor`");
                };
                merged.extend(source);
            }
        }
        if !merged.is_empty() {
            // A key written here beats a merged one, and an earlier source beats a later one.
            let mut taken: HashSet<_> = pairs.iter().map(|(key, _)| key.value.clone()).collect();
            pairs.extend(merged.into_iter().filter(|(key, _)| taken.insert(key.value.clone())));
        }
        pairs.shrink_to_fit();
        Ok(pairs)
    }
}

/// The positions of keys that an earlier pair has too.
fn repeats(pairs: &[Pair]) -> Vec<usize> {
    let key = |at: usize| &pairs[at].0.value;
    let mut order: Vec<_> = (0..pairs.len()).collect();
    order.sort_by_key(|&at| key(at));
    order.windows(2).filter(|two| key(two[0]) == key(two[1])).map(|two| two[1]).collect()
}

fn limits() -> String {
    format!(
        "a file can nest {MAX_DEPTH} deep and hold {MAX_VALUES} values with its aliases expanded; split a larger one"
    )
}

fn place(file: &Arc<SourceFile>, span: Span) -> Place {
    Place::new(file, span.start.line() as u32, span.start.col() as u32 + 1, span.byte_range().unwrap_or_default())
}

fn syntax_error(file: &Arc<SourceFile>, error: &ScanError) -> Diagnostic {
    let (place, cause) = (place(file, Span::empty(*error.marker())), error.info());
    let (line, _) = place.snippet();
    let diagnostic = Diagnostic::error(&place, format!("invalid YAML: {cause}"));
    if cause.contains("limit exceeded") {
        diagnostic.help(limits())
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

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn plain(node: &Node) -> Json {
        match &node.value {
            Value::Null => Json::Null,
            Value::Text(text) => json!(text),
            Value::List(items) => items.iter().map(plain).collect(),
            Value::Map(pairs) => pairs.iter().map(|(key, value)| (key.value.clone(), plain(value))).collect(),
        }
    }

    fn read(text: &str) -> (Vec<Json>, Vec<String>) {
        let mut problems = Vec::new();
        let documents = parse(&Arc::new(SourceFile { path: "f".into(), text: text.into() }), &mut problems);
        (documents.iter().map(plain).collect(), problems.into_iter().map(|problem| problem.message).collect())
    }

    #[test]
    fn anchors_and_merges_mean_what_they_do_to_the_library() {
        for text in [
            "a: &a {x: p, w: q}\nb: {<<: *a, x: r}\nc: {x: r, <<: *a}",
            "a: &a {x: p}\nb: &b {x: q, w: q}\nc: {<<: [*a, *b]}\nd: {<<: [*b, *a]}",
            "a: &a {x: p}\nb: &b {<<: *a, w: &s q}\nc: {<<: *b, z: [*s, *a, ~, 'null']}",
            "a: &a p\nb: &a q\nc: *a\nd:\ne: >\n  folded\n  text\n",
        ] {
            assert_eq!(read(text), (vec![serde_saphyr::from_str(text).unwrap()], vec![]), "{text}");
        }
    }

    #[test]
    fn scalars_keep_their_spelling() {
        assert_eq!(
            read("[1.10, 030, 0x1E, True]\n---\n---\nb").0,
            [json!(["1.10", "030", "0x1E", "True"]), json!("b")]
        );
    }

    #[test]
    fn what_has_no_one_meaning_is_refused() {
        let chain: String = (1..40).map(|n| format!("- &a{n} [*a{}]\n", n - 1)).collect();
        for (text, cause) in [
            ("a: &a [*a]", "its own anchor"),
            ("a: !env DAYS", "tags"),
            ("a: {{ days }}", "must be a word"),
            ("<<: 1", "can be merged"),
            ("a: &a {x: 1}\nb: {<<: *a, <<: *a}", "duplicate key `<<`"),
            ("a: &a x\n---\nb: *a", "invalid YAML"),
            (&format!("- &a0 x\n{chain}"), "past a limit"),
        ] {
            let (_, problems) = read(text);
            assert!(problems.len() == 1 && problems[0].contains(cause), "{text}: {problems:?}");
        }
    }
}
