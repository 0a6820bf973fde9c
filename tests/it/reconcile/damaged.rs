//! Seeded damage to everything that we parse: the answer is a value or a message, never a panic,
//! and what is accepted reads back as itself.

use bqpolicy::{
    model::{Allow, Case, Selector, TableRef},
    plan::SavedPlan,
    policy::{PolicySet, SourceFile},
    report,
    snapshot::Snapshot,
    standards::Standards,
};
use proptest::{prelude::*, sample::Index};

use super::properties::seeded;

/// The text with a few stretches replaced by what means something to YAML or JSON.
fn damaged(text: &'static str) -> impl Strategy<Value = String> {
    let filler = "([-\\[\\]{}:,\"'`*&?!|>#.0-9 \n\r\t\\\\é日]|null|<<|never|\u{feff}|\u{2028}|9{20}){0,3}";
    prop::collection::vec((any::<Index>(), 0..12_usize, filler), 1..4).prop_map(move |edits| {
        let mut chars: Vec<_> = text.chars().collect();
        for (at, length, filler) in edits {
            let at = at.index(chars.len());
            chars.splice(at..chars.len().min(at + length), filler.chars());
        }
        chars.into_iter().collect()
    })
}

const POLICY: &str = "project: p
x-a: &a {cluster_by: [a, é]}
policies:
  - table: ['d*.t?', q:d.t]
    <<: *a
    partition_by: {field: id, range: {start: -5, end: 100, interval: 10}}
  - {table: d.t, labels: {a: b}, partition_expiration_days: 30.5, may_delete_older_than_days: 30}
standards: [{name: s, table: '*.*', rule: max-retention, with: {days: 9}}]
waivers: [{standard: s, table: d.t, owner: o, reason: r, until: 2030-01-31}]
";

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn every_problem_of_a_policy_has_a_place_and_prints(text in damaged(POLICY)) {
        let lines = text.split(['\n', '\r']).count();
        let (set, mut problems) = PolicySet::parse(vec![SourceFile { path: "f.yaml".into(), text }]);
        problems.extend(Standards::compile(&set).1);
        prop_assert!(problems.iter().all(|problem| problem.place.line as usize <= lines + 1));
        let mut printed = Vec::new();
        report::diagnostics::text(&mut printed, &problems).unwrap();
        prop_assert_eq!(String::from_utf8(printed).unwrap().matches("f.yaml:").count(), problems.len());
    }

    #[test]
    fn a_saved_plan_that_is_accepted_survives_being_saved_again(text in damaged(include_str!("formats/plan-1.0.json"))) {
        if let Ok(plan) = SavedPlan::parse(&text) {
            let saved = serde_json::to_string(&plan).unwrap();
            prop_assert_eq!(serde_json::to_string(&SavedPlan::parse(&saved).unwrap()).unwrap(), saved);
        }
    }

    #[test]
    fn a_snapshot_that_is_refused_is_refused_with_its_line(text in damaged(include_str!("formats/snapshot-1.0.jsonl"))) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        if let Err(error) = Snapshot::open(file.path()) {
            let message = error.to_string();
            let line = message.strip_prefix(&format!("{}:", file.path().display())).and_then(|rest| rest.split_once(": "));
            prop_assert!(line.is_some_and(|(line, _)| line.parse::<u32>().is_ok()), "{}", message);
        }
    }

    #[test]
    fn a_name_that_is_accepted_selects_itself_and_survives_storage(text in "[`\\[]?([a-c]{1,2}[-:./ `]){1,4}[aé* \u{3000}]{1,3}[`\\]]?") {
        if let Ok(name) = text.parse::<TableRef>() {
            prop_assert!(text.parse::<Selector>().unwrap().matches(&name, Case::Sensitive));
            prop_assert_eq!(&serde_json::from_value::<TableRef>(serde_json::to_value(&name).unwrap()).unwrap(), &name);

            let (kind, target) = (bqpolicy::model::HazardKind::DeletesData, bqpolicy::model::Target::Table(name));
            let words = shlex::split(&Allow::flag(kind, &target)).unwrap();
            prop_assert!(words[1].parse::<Allow>().unwrap().covers(kind, &target, Case::Sensitive), "{:?}", words);
        }
    }
}
