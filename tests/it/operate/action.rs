//! The scripts of the CI templates, run for real. The fake plays GitHub's API too. They need bash, curl and jq.

use std::{
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use super::operator::{SECRET, messages, webhook};
use crate::{
    fake::Reply,
    support::{BINARY, Run, World},
};

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

fn with_binary(mut command: Command) -> Command {
    command.env("PATH", format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), env!("PATH")));
    command
}

fn action(w: &World, command: &str, inputs: &[(&str, &str)]) -> Run {
    let mut script = with_binary(w.program(format!("{DEPLOY}/github/action/run.sh")));
    script.env("RUNNER_TEMP", w.dir()).env("GITHUB_OUTPUT", "output").env("GITHUB_STEP_SUMMARY", "summary");
    script.env("GITHUB_ACTIONS", "true").env("GITHUB_TOKEN", "t0k3n");
    script.env("GITHUB_API_URL", w.fake.url()).env("GITHUB_REPOSITORY", "acme/data");
    Run::of(script.env("INPUT_COMMAND", command).envs(inputs.iter().copied())).never_says("t0k3n")
}

/// The comments of pull request 7, which start as these.
fn pull_request(w: &World, comments: Vec<Value>) -> Arc<Mutex<Vec<Value>>> {
    let shared = Arc::new(Mutex::new(comments));
    let comments = Arc::clone(&shared);
    w.fake.before(move |call, _| {
        let (path, mut comments) = (call.path.strip_prefix("/repos/acme/data/issues/")?, comments.lock().unwrap());
        assert_eq!(call.header("authorization"), Some("Bearer t0k3n"));
        let next = comments.len();
        match (call.verb.as_str(), path.split_once('/')?) {
            ("GET", ("7", "comments")) => {
                let page: usize = call.param("page")?.parse().ok()?;
                return Some(Reply::ok(comments.iter().skip((page - 1) * 100).take(100).cloned().collect()));
            }
            ("POST", ("7", "comments")) => {
                comments.push(json!({"id": next, "user": {"type": "Bot"}, "body": call.body["body"]}))
            }
            ("PATCH", ("comments", id)) => comments[id.parse::<usize>().ok()?]["body"] = call.body["body"].clone(),
            _ => return None,
        }
        Some(Reply::ok(json!({})))
    });
    shared
}

fn lossy() -> World {
    let w = World::new();
    w.table("d.my table").expires(100).ages([1, 50]);
    w.policy("table: d.my table, partition_expiration_days: 10");
    w
}

#[test]
fn a_pull_request_has_one_comment_that_follows_its_commits() {
    let w = lossy();
    let chatter = (0..150).map(|id| json!({"id": id, "user": {"type": "User"}, "body": "fine by me"}));
    let comments = pull_request(&w, chatter.collect());
    let plan = || action(&w, "plan", &[("PULL_REQUEST", "7")]);
    let ours = || comments.lock().unwrap()[150]["body"].as_str().unwrap().to_owned();

    plan().exits(0).says("file=policies/main.yaml");
    assert!(ours().contains("deletes-data") && w.read("summary").contains("deletes-data"), "{}", ours());
    assert!(w.read("output").contains("exit-code=2\n"));
    let quoted = ours();
    comments.lock().unwrap()[0]["body"] = quoted.as_str().into();

    w.policy("table: d.my table, partition_expiration_dayz: 10");
    plan().exits(1);
    assert!(ours().contains("plan failed") && ours().contains("partition_expiration_dayz"), "{}", ours());
    w.policy("table: d.my table, partition_expiration_days: 100");
    plan().exits(0);
    assert!(!ours().contains("failed") && !ours().contains("deletes-data"), "{}", ours());

    let comments = comments.lock().unwrap();
    assert_eq!((comments.len(), &comments[0]["body"]), (151, &json!(quoted)));
    w.untouched();
}

#[test]
fn a_comment_that_cannot_be_posted_fails_the_step() {
    let w = lossy();
    assert_ne!(action(&w, "plan", &[("PULL_REQUEST", "7")]).says("404").code, Some(0));
}

#[test]
fn apply_deletes_only_with_consent_and_inputs_stay_text() {
    let w = lossy();
    action(&w, "apply", &[]).exits(0).says("::warning::Differences remain");
    action(&w, "apply", &[("INPUT_ALLOW", "$(touch ran)"), ("INPUT_ARGS", "; touch ran")]).exits(1);
    action(&w, "migrate", &[]).exits(1);
    assert!(!w.path("ran").exists());
    w.untouched();

    let inputs = [("INPUT_ALLOW", "breaks-queries, deletes-data=d.my table"), ("INPUT_ARGS", "--via\napi\n")];
    action(&w, "apply", &inputs).exits(0).never_says("::warning::");
    assert_eq!((w.live("d.my table").rows(), w.fake.count("tables.patch")), (1, 1));
}

#[test]
fn drift_fails_the_job_and_tells_the_webhook() {
    let w = lossy();
    webhook(&w);
    action(&w, "drift", &[("BQPOLICY_WEBHOOK", &format!("{}{SECRET}", w.fake.url()))]).exits(2).says("::error::");
    assert_eq!(messages(&w).len(), 1);
}

#[test]
fn the_gitlab_jobs_plan_apply_and_write_valid_credentials() {
    let w = lossy();
    let template: Value =
        serde_saphyr::from_str(include_str!("../../../deploy/gitlab/bqpolicy.gitlab-ci.yml")).unwrap();
    let job = |name: &str, allow: &str| {
        let steps = [&template[".bqpolicy"]["before_script"][0], &template[name]["script"][0]];
        let [before, script] = steps.map(|step| step.as_str().unwrap());
        let script = format!("{before}\ncp \"$GOOGLE_APPLICATION_CREDENTIALS\" seen.json\n{script}");
        let mut shell = with_binary(w.program("/bin/sh"));
        shell.env("TMPDIR", w.dir()).env("BQPOLICY_ID_TOKEN", "jwt").env("BQPOLICY_IDENTITY_PROVIDER", "projects/1/x");
        Run::of(shell.env("BQPOLICY_ALLOW", allow).args(["-ec", &script]))
    };
    job("bqpolicy-plan", "").exits(0);
    assert!(w.read("plan.md").contains("deletes-data"));
    let credentials: Value = serde_json::from_str(&w.read("seen.json")).unwrap();
    assert_eq!(credentials["audience"], "//iam.googleapis.com/projects/1/x");
    assert_eq!(w.read(credentials["credential_source"]["file"].as_str().unwrap()), "jwt");

    job("bqpolicy-apply", "").exits(2);
    job("bqpolicy-drift", "").exits(2);
    job("bqpolicy-apply", "deletes-data=d.my table").exits(0);
    job("bqpolicy-drift", "").exits(0);
}

#[test]
fn the_manifests_give_arguments_that_the_binary_takes() {
    let w = World::new();
    let workloads = [
        include_str!("../../../deploy/kubernetes/operator/deployment.yaml"),
        include_str!("../../../deploy/kubernetes/drift/cronjob.yaml"),
    ];
    for yaml in workloads {
        let workload: Value = serde_saphyr::from_str(yaml).unwrap();
        let spec = workload["spec"].get("jobTemplate").map_or(&workload["spec"], |job| &job["spec"]);
        let args: Vec<String> =
            serde_json::from_value(spec["template"]["spec"]["containers"][0]["args"].clone()).unwrap();
        // An unknown flag before it is an error even so.
        Run::of(w.command("").args(args).arg("--help")).exits(0);
    }
}
