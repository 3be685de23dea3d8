//! The first minute: help, `init`, completions, and what goes to which stream.

use std::process::Stdio;

use crate::support::assert_contains;
use crate::support::project::{Project, Running};

/// The commands that a help text lists.
fn commands_in(help: &str) -> Vec<String> {
    let listed = help.split_once("Commands:\n").map_or("", |(_, rest)| rest.split("\n\n").next().unwrap());
    let names = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !matches!(*name, "" | "help")).map(String::from).collect()
}

#[test]
fn every_command_has_an_example_whose_flags_exist() {
    let project = Project::new();
    let help = |command: &str| project.run(&format!("{command} --help")).ok().stdout.clone();
    let mut commands = commands_in(&help(""));
    assert_contains(&commands.join(" "), &["init", "lock", "build", "publish", "verify", "vendor", "cache", "schema"]);
    while let Some(command) = commands.pop() {
        let text = help(&command);
        let subcommands = commands_in(&text);
        let examples = text.split_once("Example").unwrap_or_else(|| panic!("`{command}` has no example:\n{text}"));
        assert_contains(examples.1, &[&format!("nodesmith {command}")]);
        let own = examples.1.lines().filter_map(|line| line.split_once(&format!("nodesmith {command} ")));
        let words =
            own.flat_map(|(_, arguments)| arguments.split(' ').take_while(|word| !matches!(*word, "|" | "&&" | "#")));
        for flag in words.filter(|word| word.starts_with("--") && subcommands.is_empty()) {
            assert_contains(examples.0, &[flag.split('=').next().unwrap()]);
        }
        commands.extend(subcommands.iter().map(|name| format!("{command} {name}")));
    }
}

#[test]
fn bad_usage_ends_with_status_2() {
    let project = Project::base("");
    project.run("biuld").fails(2, &["build"]);
    project.run("build --platform sparc").fails(2, &["sparc", "linux/amd64"]);
    project.run("build --expect abc").fails(2, &["abc"]);
    project.run("build --mirror nowhere").fails(2, &["FROM=TO"]);
    project.run("lock --update --check").fails(2, &["--check"]);
}

#[test]
fn init_writes_a_short_recipe_that_editors_can_check_and_overwrites_nothing() {
    let project = Project::new();
    project.run("init 1.35.4").ok();
    let recipe = project.read("nodesmith.toml");
    assert!(recipe.contains("v1.35.4") && recipe.lines().count() < 40, "{recipe}");
    let schema = recipe.lines().next().and_then(|line| line.strip_prefix("#:schema ")).expect("a schema directive");
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&project.read(schema)).unwrap(),
        project.run("schema").ok().json()
    );
    project.run("lock --check").fails(1, &["nodesmith.lock"]);

    project.run("init").fails(2, &["nodesmith.toml"]);
    assert_eq!(project.read("nodesmith.toml"), recipe);

    // Its suggestions are valid too.
    let is_toml = |line: &&str| line.parse::<toml::Table>().is_ok();
    let uncommented = recipe.lines().map(|line| line.strip_prefix("# ").filter(is_toml).unwrap_or(line));
    project.write("nodesmith.toml", uncommented.collect::<Vec<_>>().join("\n"));
    assert_ne!(project.read("nodesmith.toml").trim(), recipe.trim());
    project.run("lock --check").fails(1, &["nodesmith.lock"]);
}

#[test]
fn the_schema_describes_keys_and_refuses_others() {
    let schema = Project::new().run("schema").ok().json();
    assert_eq!(schema["additionalProperties"], false);
    assert!(schema["properties"]["base"]["properties"]["packages"]["description"].is_string());
}

#[test]
fn completions_know_the_commands_and_flags() {
    let project = Project::new();
    for shell in ["bash", "zsh", "fish"] {
        assert_contains(&project.run(&format!("completions {shell}")).ok().stdout, &["publish", "cache-dir"]);
    }
}

#[test]
fn a_build_prints_its_digest_and_ends_with_a_table_and_the_next_command() {
    let project = Project::node("");
    let run = project.run("build --archive node.tar");
    run.says(&["kB", "docker load", "kind create cluster"]).digest();
    assert!(!run.stderr.contains(['\x1b', '\r']), "off a terminal, progress is plain lines");
    project.node_recipe("check.allow = ['version-mismatch']");
    assert_eq!(project.run("build --quiet").ok().stderr, "");
    project.empty_cache();
    project.run("build --verbose").ok().says(&["GET http"]);
}

/// util-linux's `script` lends it a terminal.
#[cfg(target_os = "linux")]
#[test]
fn on_a_terminal_progress_is_redrawn_in_place() {
    let mut project = Project::base("");
    project.set_env("TERM", "xterm");
    let run =
        Running::start(&mut project.command_after("exec /usr/bin/script -qec \"$*\" /dev/null", "build")).finish();
    assert_contains(&run.ok().stdout, &["Downloading", "\x1b[2K", "sha256:"]);
}

#[test]
fn every_result_comes_as_json() {
    let project = Project::base("");
    let digest = project.run("build").digest();
    assert_contains(&project.run("build --json").ok().json().to_string(), &[&digest]);
    for arguments in [
        "lock",
        "lock --check",
        "lock --update",
        "vendor --out vendor",
        "cache dir",
        "cache size",
        "cache prune --max-size 0",
    ] {
        let result = project.run(&format!("{arguments} --json")).ok().json();
        assert!(result.is_object() || result.is_array(), "{arguments}: {result}");
    }
}

#[test]
fn no_color_outranks_forced_colour() {
    let mut project = Project::new();
    project.set_env("CLICOLOR_FORCE", "1");
    assert!(project.run("--help").ok().stdout.contains('\x1b'));
    project.set_env("NO_COLOR", "1");
    assert!(!project.run("--help").ok().stdout.contains('\x1b'));
    assert!(!project.run("build").fails(2, &["error"]).stderr.contains('\x1b'));
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let project = Project::base("check.allow = ['version-mismatch']");
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    for arguments in ["schema", "completions bash", "--help", "cache dir", "build --quiet"] {
        let output = project.command(arguments).stdout(closed()).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments}");
        assert_eq!(output.status.code(), Some(0), "{arguments}");
    }
    project.write("failed.log", "nodesmith: error: not-privileged: it lacks a capability; use --privileged\n");
    let verdict = project.command("doctor failed.log").stdout(closed()).output().unwrap();
    assert_eq!((verdict.status.code(), &*String::from_utf8_lossy(&verdict.stderr)), (Some(1), ""));
    let output = project.command("build").stderr(closed()).output().unwrap();
    assert!(output.status.success() && output.stdout.starts_with(b"sha256:"), "{output:?}");
}

#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let project = Project::new();
    let mut command = project.command_after("trap '' XFSZ; ulimit -f 1; exec >schema.json", "schema");
    Running::start(&mut command).finish().fails(1, &["File too large"]);
}
