//! Validates a recipe against its schema, and words each violation for the line that it is on.

use std::sync::LazyLock;

use anyhow::{Error, Result, anyhow};
use boon::{Compiler, ErrorKind, InstanceToken, Schemas, ValidationError};
use serde_json::json;
use toml::{Table, Value};

use super::format;
use super::mistakes::{Document, Place, Places};
use super::schema::{self, SCHEMA};
use crate::support::error::failure;
use crate::support::text;

const SCHEMA_URL: &str = "file:///recipe.json";

static COMPILED: LazyLock<Result<(Schemas, boon::SchemaIndex), String>> = LazyLock::new(|| {
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    compiler.add_resource(SCHEMA_URL, SCHEMA.clone()).map_err(|error| format!("{error:#}"))?;
    let index = compiler.compile(SCHEMA_URL, &mut schemas).map_err(|error| format!("{error:#}"))?;
    Ok((schemas, index))
});

/// Notes the mistakes in `document`.
pub fn validate(table: &Table, places: &Places, document: &mut Document) -> Result<()> {
    let (schemas, index) = COMPILED.as_ref().map_err(|error| anyhow!("the schema of recipes is faulty: {error}"))?;
    let recipe = as_json(&table.clone().into());
    if let Err(violation) = schemas.validate(&recipe, *index) {
        Reporter { recipe: &recipe, places, document }.report(&violation);
    }
    Ok(())
}

/// No key takes a float or a date, and JSON would let `1.0` pass for an integer and a date for a table.
fn as_json(value: &Value) -> serde_json::Value {
    match value {
        Value::Table(table) => table.iter().map(|(key, value)| (key.clone(), as_json(value))).collect(),
        Value::Array(items) => items.iter().map(as_json).collect(),
        Value::Float(_) | Value::Datetime(_) => json!(0.5),
        other => json!(other),
    }
}

struct Reporter<'a> {
    recipe: &'a serde_json::Value,
    places: &'a Places,
    document: &'a mut Document,
}

impl Reporter<'_> {
    fn report(&mut self, violation: &ValidationError) {
        let token = |token: &InstanceToken| match token {
            InstanceToken::Prop(key) => key.to_string(),
            InstanceToken::Item(index) => index.to_string(),
        };
        let path: Vec<String> = violation.instance_location.tokens.iter().map(token).collect();
        let Some(place @ Place { name, .. }) = self.places.get(&path) else { return };
        let value = self.recipe.pointer(&violation.instance_location.to_string()).unwrap_or(self.recipe);
        let known = schema::form(place.schema, "object", place.by_architecture).map(schema::keys).unwrap_or_default();
        let mistake = match &violation.kind {
            _ if is_of_type(violation, path.len()) => {
                wrong_type(place, value, self.document.text.get(place.value.clone()).unwrap_or_default())
            }
            ErrorKind::AnyOf => {
                let mut meant = violation.causes.iter().filter(|cause| !is_of_type(cause, path.len()));
                let meant = if place.by_architecture { meant.next() } else { meant.next_back() };
                return meant.into_iter().for_each(|cause| self.report(cause));
            }
            ErrorKind::AdditionalProperties { got } => {
                let within = if name.is_empty() { String::new() } else { format!(" in `{name}`") };
                for key in got.iter().map(ToString::to_string) {
                    let Some(inner) = self.places.get(&[&path[..], std::slice::from_ref(&key)].concat()) else {
                        continue;
                    };
                    if value[&key].is_string() {
                        self.document.hide(inner.value.start + 1..inner.value.end.saturating_sub(1));
                    }
                    let mistake = failure!("unknown key `{key}`{within}", hint = "{}", text::choose_from(&key, &known));
                    self.document.note(inner.key.clone(), mistake);
                }
                return;
            }
            ErrorKind::Required { want } => {
                // A misspelt key has its own message.
                let written = value.as_object().into_iter().flatten().map(|(key, _)| key);
                let meant: Vec<&str> = written.filter_map(|key| text::closest(key, known.iter().copied())).collect();
                let missing =
                    Vec::from_iter(want.iter().filter(|key| !meant.contains(key)).map(|key| format!("`{key}`")));
                if missing.is_empty() {
                    return;
                }
                anyhow!("`{name}` needs the key {}", missing.join(" and "))
            }
            ErrorKind::Enum { want } => {
                let choices: Vec<&str> = want.iter().filter_map(|choice| choice.as_str()).collect();
                let written = value.as_str().unwrap_or_default();
                failure!("`{written}` is not a choice here", hint = "{}", text::choose_from(written, &choices))
            }
            ErrorKind::Maximum { want, .. } if name == "format" => {
                failure!("this nodesmith reads only `format = {want}`", hint = "upgrade it")
            }
            ErrorKind::MinItems { .. } | ErrorKind::MinLength { .. } => {
                failure!("`{name}` is empty", hint = "fill it in or remove it")
            }
            other if violation.causes.is_empty() => anyhow!("`{name}` {other}"),
            _ => return violation.causes.iter().for_each(|cause| self.report(cause)),
        };
        self.document.note(place.value.clone(), mistake);
    }
}

/// Whether the value at this depth has a type that the schema, or each of its alternatives, does not take.
fn is_of_type(violation: &ValidationError, depth: usize) -> bool {
    violation.instance_location.tokens.len() == depth
        && match violation.kind {
            ErrorKind::Type { .. } | ErrorKind::Const { .. } => true,
            ErrorKind::AnyOf => violation.causes.iter().all(|cause| is_of_type(cause, depth)),
            _ => false,
        }
}

fn wrong_type(Place { name, schema, .. }: &Place, value: &serde_json::Value, written: &str) -> Error {
    let form = |kind| schema::form(schema, kind, false);
    match (form("string").filter(|text| text.get("const").is_none()), form("array"), form("object")) {
        (Some(text), ..) if text[format::KEYWORD] == "mode" && value.is_i64() => {
            let octal = written.trim_start_matches("0o");
            failure!(
                "`{name}` is a number, which could be decimal or octal",
                hint = "write it as the text \"{octal:0>4}\""
            )
        }
        (Some(_), ..) if written.parse::<f64>().is_ok() && value.is_f64() => {
            failure!("`{name}` is a number, and as numbers 1.30 and 1.3 are the same", hint = "quote it: \"{written}\"")
        }
        (Some(_), ..) if value.is_object() => {
            failure!("`{name}` must be text, not a table", hint = "if the key has dots in it, quote it")
        }
        (Some(_), ..) if value.is_array() => anyhow!("`{name}` must be text, not a list"),
        (Some(_), ..) => failure!("`{name}` must be text", hint = "quote it: \"{written}\""),
        (_, Some(_), _) if value.is_object() => failure!("`{name}` is a list", hint = "write its header as [[{name}]]"),
        (_, Some(_), _) => failure!("`{name}` must be a list", hint = "write [{written}]"),
        (.., Some(table)) if schema::keys(table).is_empty() => anyhow!("`{name}` must be a table"),
        (.., Some(table)) => anyhow!("`{name}` must be a table, with keys such as {}", text::list(schema::keys(table))),
        _ if form("integer").is_some() => anyhow!("`{name}` must be a whole number"),
        _ if schema["const"] == true => failure!("`{name}` can only be true", hint = "write true, or remove the key"),
        _ => anyhow!("`{name}` must be true or false"),
    }
}
