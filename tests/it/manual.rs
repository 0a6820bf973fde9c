//! The manual and `--help` say what the product does: their commands parse, their policies validate,
//! and their `console` blocks are real output. `BQPOLICY_BLESS=1` rewrites blocks that have no `...` line.

use std::{
    fs,
    path::{Path, PathBuf},
};

use bqpolicy::cli::Cli;
use clap::{CommandFactory, Parser};
use pulldown_cmark::{CodeBlockKind, Event, Tag};

use crate::support::{Run, World};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(folder: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(root().join(folder)).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let pages = files("docs").into_iter().filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.chain([root().join("README.md")]).map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let (mut blocks, mut inside) = (Vec::<String>::new(), false);
    for event in pulldown_cmark::Parser::new(page) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(tag))) if &*tag == language => {
                blocks.push(String::new());
                inside = true;
            }
            Event::Text(text) if inside => blocks.last_mut().unwrap().push_str(&text),
            _ => inside = false,
        }
    }
    blocks
}

/// The words of a `bqpolicy` command, up to any pipe or redirection.
fn command(line: &str) -> Option<Vec<String>> {
    let line = line.trim().replace("cargo run -q -- ", "bqpolicy ");
    let words = shlex::split(line.strip_prefix("bqpolicy ")?).unwrap();
    Some(words.into_iter().take_while(|word| !["|", ">", "&&", "||"].contains(&word.as_str())).collect())
}

#[track_caller]
fn assert_parses(script: &str) -> usize {
    let commands: Vec<_> = script.replace("\\\n", " ").lines().filter_map(command).collect();
    for words in &commands {
        if let Err(error) = Cli::try_parse_from(["bqpolicy".to_owned()].iter().chain(words)) {
            assert!(!error.use_stderr(), "{words:?}: {error}");
        }
    }
    commands.len()
}

fn checkout() -> World {
    let w = World::new();
    for path in files("policies").into_iter().chain(files("examples")) {
        w.write(path.strip_prefix(root()).unwrap().to_str().unwrap(), fs::read(&path).unwrap());
    }
    w
}

/// Whether the output is the lines shown, where `...` stands for any number of lines.
fn shows(shown: &[&str], output: &[&str]) -> bool {
    match shown.split_first() {
        None => output.is_empty(),
        Some((line, rest)) if line.trim() == "..." => (0..=output.len()).any(|skip| shows(rest, &output[skip..])),
        Some((line, rest)) => {
            output.first().map(|first| first.trim_end()) == Some(line.trim_end()) && shows(rest, &output[1..])
        }
    }
}

#[test]
fn console_blocks_show_real_output() {
    let mut wrong = Vec::new();
    for (path, mut page) in pages() {
        let w = checkout();
        for block in blocks(&page.clone(), "console") {
            for session in format!("\n{}", block.trim_end()).split("\n$ ").skip(1) {
                let (line, shown) = session.split_once('\n').unwrap_or((session, ""));
                let run = Run::of(w.command("").args(command(line).unwrap()));
                let output = run.stdout + &run.stderr;
                if shows(&shown.lines().collect::<Vec<_>>(), &output.lines().collect::<Vec<_>>()) {
                    continue;
                }
                if std::env::var_os("BQPOLICY_BLESS").is_some() && !shown.lines().any(|line| line.trim() == "...") {
                    page = page.replacen(&format!("$ {session}\n"), &format!("$ {line}\n{output}"), 1);
                    fs::write(&path, &page).unwrap();
                } else {
                    wrong.push(format!("{}: `{line}` prints\n{output}", path.display()));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn shell_blocks_parse_and_policy_blocks_validate() {
    let w = World::new();
    for (_, page) in pages() {
        blocks(&page, "sh").iter().for_each(|script| _ = assert_parses(script));
        let is_policy =
            |yaml: &&String| yaml.lines().any(|line| ["policies:", "datasets:", "standards:"].contains(&line));
        for yaml in blocks(&page, "yaml").iter().filter(is_policy) {
            w.write("policies/main.yaml", yaml);
            w.run("validate").exits(0);
        }
    }
}

#[test]
fn links_between_pages_lead_somewhere() {
    for (path, page) in pages() {
        for event in pulldown_cmark::Parser::new(&page) {
            let Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) = event else { continue };
            if dest_url.contains("://") {
                continue;
            }
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let slug = |line: &str| {
                line.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
            };
            let has_anchor = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == format!("-{anchor}"))
            };
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{} links to {dest_url}", path.display());
        }
    }
}

#[test]
fn every_command_has_a_working_example_in_its_help() {
    let mut commands = vec![Cli::command()];
    while let Some(command) = commands.pop() {
        let example = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(assert_parses(&example) > 0 && command.get_about().is_some(), "{}", command.get_name());
        commands.extend(command.get_subcommands().cloned());
    }
}

#[test]
fn init_starts_a_valid_folder_and_overwrites_nothing() {
    let w = World::new();
    w.run("init --project acme-prod").exits(0);
    w.run("validate").exits(0);
    assert!(w.read("policies/tables.yaml").starts_with("# yaml-language-server: $schema=bqpolicy.schema.json\n"));
    assert_eq!(w.read("policies/bqpolicy.schema.json"), w.run("schema").stdout);
    w.write("policies/tables.yaml", "# mine");
    w.run("init").exits(1).says("tables.yaml");
    assert_eq!(w.read("policies/tables.yaml"), "# mine");
}

#[test]
fn the_example_in_the_binary_is_the_example_in_the_repository() {
    let w = checkout();
    w.run("init --example demo").exits(0);
    for path in files("policies") {
        assert_eq!(
            fs::read(w.path("demo").join(path.strip_prefix(root()).unwrap())).unwrap(),
            fs::read(&path).unwrap()
        );
    }
    w.run("drift --policies demo/policies --snapshot demo/estate.jsonl").exits(2);
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let w = World::new();
    w.run("completions bash").exits(0).says("--detailed-exitcode");
    w.run("man --out man").exits(0);
    assert!(w.read("man/bqpolicy-migrate-run.1").contains("strategy"));
}
