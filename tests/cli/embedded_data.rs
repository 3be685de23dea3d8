//! The data files that are compiled into the program parse, and take effect.

use crate::support::project::Project;

#[test]
fn a_rule_that_is_only_data_fires_on_a_matching_file() {
    let project = Project::new();
    let build = |content: &str| {
        project.base_recipe(&format!("files = [{{ path = '/etc/iscsi/initiatorname.iscsi', content = {content:?} }}]"));
        project.run("build")
    };
    let finding = ["warning: baked-identity", "/etc/iscsi/initiatorname.iscsi", "the same iSCSI initiator name"];
    build("# Ours.\nInitiatorName=iqn.2000-01.test:a\n").ok().says(&finding);
    assert!(!build("#InitiatorName=\nGenerateName=yes\n").ok().stderr.contains("baked-identity"));
}

/// Spoiling each file in a copy of the program shows that the command which passes does read it. macOS would refuse
/// to run the copy, whose signature no longer fits.
#[cfg(target_os = "linux")]
#[test]
fn every_file_parses_and_a_faulty_one_is_named() {
    use std::fs;
    use std::path::Path;

    use crate::support::files_below;
    use crate::support::project::Running;

    let project = Project::node("");
    project.write("quiet.log", "nothing is wrong\n");
    let reader_of = |path: &str| match path.rsplit('/').next() {
        Some("symptoms.toml") => "doctor quiet.log",
        Some("end-of-life.toml") => "outdated",
        Some("feature-gates.toml" | "flags.toml") => "verify oci:out --kind-config kind.yaml",
        _ => "build",
    };
    let header = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4";
    project.write("kind.yaml", format!("{header}\nfeatureGates: {{A: true}}\nnodes: [{{labels: {{a: b}}}}]"));
    project.build("");
    project.run("doctor quiet.log").ok();

    let program = fs::read(env!("CARGO_BIN_EXE_nodesmith")).unwrap();
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    // `init` only copies its template, and all components, like all parts, are read at once.
    let paths_in =
        |folder: &'static str| files_below(&root.join(folder)).into_keys().map(move |name| format!("{folder}/{name}"));
    let data = paths_in("recipes/data").chain(paths_in("core/data"));
    let data = data.filter(|path| path.ends_with(".toml") && !path.ends_with("/init.toml"));
    for path in data.chain(["recipes/components/runc.toml", "base/routes/part.toml"].map(str::to_owned)) {
        let text = fs::read_to_string(root.join(&path)).unwrap();
        let first_line = regex::bytes::Regex::new(&regex::escape(text.lines().next().unwrap())).unwrap();
        let starts = first_line.find_iter(&program).map(|found| found.start());
        let spoil: String = (starts.filter(|start| program[*start..].starts_with(text.as_bytes())))
            .map(|start| format!("printf = | /bin/dd of=../faulty bs=1 seek={start} conv=notrunc\n"))
            .collect();
        let prelude = format!("/bin/cp \"$1\" ../faulty\n{spoil}shift\nset -- ../faulty \"$@\"");
        // With the lock's answers, a build would not need all that is known about upstream.
        let _ = fs::remove_file(project.path("nodesmith.lock"));
        let run = Running::start(&mut project.command_after(&prelude, reader_of(&path))).finish();
        run.fails(1, &[&format!("error: this nodesmith was built with a faulty {path}: ")]);
    }
}
