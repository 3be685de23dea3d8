//! Reads one recipe file into a table whose values each have one spelling.
//!
//! This applies our own annotations in the schema, `x-format` and `x-rule`. All else in it is left to `validate`.

use std::ops::Range;

use anyhow::anyhow;
use serde::Deserialize;
use serde_json::Value as Schema;
use toml::de::{DeTable, DeValue, ValueDeserializer};
use toml::{Spanned, Table, Value};

use super::format::{self, Format, ValueContext};
use super::lists::INHERITED;
use super::mistakes::{Document, Place, Places};
use super::rules;
use super::schema::{self, SCHEMA};
use crate::support::error::failure;
use crate::support::platform::Platform;
use crate::support::text;

/// Notes the mistakes that it meets in `document`.
pub fn parse(document: &mut Document, context: ValueContext) -> (Table, Places) {
    let text = document.text.clone();
    let (table, errors) = DeTable::parse_recoverable(&text);
    for error in &errors {
        document.note_broken(error.span().unwrap_or(0..0), anyhow!("this is not TOML: {}", error.message()));
    }
    let root = Place { name: String::new(), key: 0..0, value: 0..0, schema: &SCHEMA, by_architecture: false };
    let mut reader = Reader { document, context, places: Places::from([(Vec::new(), root.clone())]) };
    (reader.table(table.get_ref(), &SCHEMA, &[], &root), reader.places)
}

/// Whether the path is that of an entry in a list which a parent may have too.
fn can_inherit(path: &[String]) -> bool {
    let is_index = |key: &String| key.parse::<usize>().is_ok();
    matches!(path, [first, .., last] if is_index(last) && first != "extends" && first != "matrix")
        && path.iter().filter(|key| is_index(key)).count() == 1
}

struct Reader<'a> {
    document: &'a mut Document,
    context: ValueContext<'a>,
    places: Places,
}

impl Reader<'_> {
    fn value(&mut self, value: &Spanned<DeValue>, path: Vec<String>, mut place: Place) -> Option<Value> {
        let is_architecture = |(key, value): (&Spanned<_>, &Spanned<DeValue>)| {
            format!("{}", key.get_ref()).parse::<Platform>().is_ok() || value.get_ref().is_table()
        };
        place.by_architecture = value.get_ref().as_table().is_some_and(|table| table.iter().any(is_architecture));
        let form = |kind| schema::form(place.schema, kind, place.by_architecture);
        let read = match value.get_ref() {
            DeValue::Table(table) if let Some(form) = form("object") => self.table(table, form, &path, &place).into(),
            DeValue::Array(items) if let Some(form) = form("array") => self.list(items, form, &path, &place),
            DeValue::String(text) if text == INHERITED && can_inherit(&path) => INHERITED.into(),
            DeValue::String(text) if let Some(form) = form("string") => self.text(text, value.span(), form).into(),
            _ => match Value::deserialize(ValueDeserializer::from(value.clone())) {
                Ok(Value::Integer(number)) if let Some(form) = form("integer").and(form("string")) => {
                    self.text(&number.to_string(), value.span(), form).into()
                }
                Ok(other) => other,
                Err(error) => {
                    self.document.note(value.span(), anyhow!("{}", error.message()));
                    return None;
                }
            },
        };
        self.places.insert(path, place);
        Some(read)
    }

    fn list(&mut self, items: &[Spanned<DeValue>], schema: &'static Schema, path: &[String], place: &Place) -> Value {
        let mut read = Vec::new();
        for item in items {
            let inner = Place { value: item.span(), schema: &schema["items"], ..place.clone() };
            let value = self.value(item, [path, &[read.len().to_string()]].concat(), inner);
            read.extend(value.map(|value| (value, item.span())));
        }
        rules::of_list(schema["x-rule"].as_str(), &read, self.document);
        Value::Array(read.into_iter().map(|(item, _)| item).collect())
    }

    fn text(&mut self, written: &str, place: Range<usize>, schema: &Schema) -> String {
        match Format::deserialize(&schema[format::KEYWORD]).map(|format| format.normalize(written, self.context)) {
            Ok(Ok(normal)) => return normal,
            Ok(Err(error)) => self.document.note(place, error),
            Err(_) if schema.get("enum").is_some() => return written.trim().to_ascii_lowercase(),
            Err(_) => {}
        }
        written.to_owned()
    }

    fn table(&mut self, table: &DeTable, schema: &'static Schema, path: &[String], place: &Place) -> Table {
        let mut read = Table::new();
        for (key, value) in table {
            let written: &str = key.get_ref();
            let name = self.text(written, key.span(), &schema["propertyNames"]);
            let inner = Place {
                name: if path.is_empty() { written.to_owned() } else { format!("{}.{written}", place.name) },
                key: key.span(),
                value: value.span(),
                schema: schema["properties"].get(written).unwrap_or(&schema["additionalProperties"]),
                by_architecture: false,
            };
            if let Some(value) = self.value(value, [path, std::slice::from_ref(&name)].concat(), inner)
                && read.insert(name.clone(), value).is_some()
            {
                self.document
                    .note(key.span(), failure!("`{name}` is given twice, in two spellings", hint = "remove one"));
            }
        }
        // A misspelt key counts as present, so that one mistake gets one message.
        let meant = |key: &Spanned<_>| text::closest(&format!("{}", key.get_ref()), schema::keys(schema));
        let present: Vec<&str> = table.keys().filter_map(meant).collect();
        if let Err(mistake) = rules::of_table(schema["x-rule"].as_str(), &present) {
            self.document.note(place.value.clone(), mistake);
        }
        read
    }
}
