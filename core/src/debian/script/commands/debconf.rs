//! debconf's commands, with a front end that asks nothing.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};

use crate::debian::control;
use crate::debian::script::machine::{Machine, SUCCESS};

const NO_SUCH_QUESTION: u8 = 10;
const NOT_ASKED: u8 = 30;

/// Each question of a package's templates file, with its default.
pub fn defaults(templates: &str) -> Result<BTreeMap<String, String>> {
    let answer = |template: control::Paragraph| (template.get("Template").into(), template.get("Default").into());
    control::paragraphs(templates.as_bytes()).map(|template| template.map(answer)).collect()
}

/// Returns the status and the value of `$RET`.
pub fn run(machine: &mut Machine, name: &str, arguments: &[&str]) -> Result<(u8, String)> {
    let answers = machine.answers.as_mut().context("debconf's answers are not known");
    Ok(match (name, arguments) {
        ("db_beginblock" | "db_capb" | "db_endblock" | "db_fset" | "db_go" | "db_purge" | "db_settitle", _)
        | ("db_stop" | "db_subst" | "db_title" | "db_unregister" | "db_version", _) => (SUCCESS, String::new()),
        ("db_input", _) => (NOT_ASKED, String::new()),
        ("db_fget", [_, "seen"]) => answers.map(|_| (SUCCESS, "false".to_owned()))?,
        ("db_get", [question]) => match answers?.get(*question) {
            Some(answer) => (SUCCESS, answer.clone()),
            None if question.starts_with(machine.control.name()) => (NO_SUCH_QUESTION, String::new()),
            None => bail!("the question is another package's"),
        },
        ("db_set", [question, value @ ..]) => {
            answers?.insert((*question).to_owned(), value.join(" "));
            (SUCCESS, String::new())
        }
        _ => bail!("its arguments are not known"),
    })
}
