//! Reads one recipe file against the schema, into a table whose values each have one spelling.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use serde_json::Value as Schema;
use toml::de::{DeTable, DeValue, ValueDeserializer};
use toml::{Spanned, Table, Value};

use super::format::{self, Format, Surroundings};
use super::mistakes::Document;
use super::rules;
use crate::support::platform::Platform;
use crate::support::text;

/// Where each key of a file stands, by its dotted path.
pub type Places = BTreeMap<String, Range<usize>>;

/// Notes every mistake in `document`, and returns what is right in it.
pub fn parse(document: &mut Document, schema: &Schema, surroundings: Surroundings) -> (Table, Places) {
    let text = document.text.clone();
    let (table, errors) = DeTable::parse_recoverable(&text);
    let mut broken_lines = Vec::new();
    for error in &errors {
        let place = error.span().unwrap_or(0..0);
        // Recovery often reports one slip several times.
        if !broken_lines.contains(&document.line_of(place.start)) {
            broken_lines.push(document.line_of(place.start));
            document.note(place, format!("this is not TOML: {}", error.message()));
        }
    }
    let mut reader = Reader { document, surroundings, broken_lines, places: Places::new() };
    let table = reader.table(table.get_ref(), 0..0, schema, "");
    (table, reader.places)
}

struct Reader<'a> {
    document: &'a mut Document,
    surroundings: Surroundings<'a>,
    broken_lines: Vec<usize>,
    places: Places,
}

impl Reader<'_> {
    fn mistake<T>(&mut self, place: Range<usize>, message: String) -> Option<T> {
        if !self.broken_lines.contains(&self.document.line_of(place.start)) {
            self.document.note(place, message);
        }
        None
    }

    fn value(&mut self, value: &Spanned<DeValue>, schema: &Schema, key: &str) -> Option<Value> {
        let place = value.span();
        if schema.get("type").is_none() && schema.get("anyOf").is_none() {
            let any = Value::deserialize(ValueDeserializer::from(value.clone()));
            return any.map_or_else(|error| self.mistake(place, error.message().to_owned()), Some);
        }
        let Some(form) = matching_form(schema, value.get_ref()) else {
            return self.mistake(place.clone(), self.wrong_type(value, schema, key));
        };
        match value.get_ref() {
            DeValue::Table(table) => Some(self.table(table, place, form, key).into()),
            DeValue::Array(items) => {
                let items: Vec<(Value, Range<usize>)> = items
                    .iter()
                    .filter_map(|item| Some((self.value(item, &form["items"], key)?, item.span())))
                    .collect();
                for (place, message) in rules::of_list(form["x-rule"].as_str(), &items, self.document) {
                    self.mistake::<()>(place, message);
                }
                Some(Value::Array(items.into_iter().map(|(item, _)| item).collect()))
            }
            DeValue::String(text) => self.text(text, place, form).map(Value::String),
            DeValue::Integer(number) => match i64::from_str_radix(number.as_str(), number.radix()) {
                Ok(number) if form.get(format::KEYWORD).is_some() => Some(number.to_string().into()),
                Ok(number) if form["maximum"].as_i64() == Some(number) => Some(number.into()),
                _ => {
                    self.mistake(place, format!("this nodesmith reads only `{key} = {}`; upgrade it", form["maximum"]))
                }
            },
            _ => Some(false.into()),
        }
    }

    fn text(&mut self, written: &str, place: Range<usize>, schema: &Schema) -> Option<String> {
        if let Some(choices) = schema["enum"].as_array() {
            let choices: Vec<&str> = choices.iter().filter_map(Schema::as_str).collect();
            let chosen = written.trim().to_ascii_lowercase();
            if choices.contains(&chosen.as_str()) {
                return Some(chosen);
            }
            return self
                .mistake(place, format!("`{written}` is not a choice here; {}", text::choose_from(written, &choices)));
        }
        match Format::deserialize(&schema[format::KEYWORD]).map(|format| format.normalize(written, self.surroundings)) {
            Ok(Ok(normal)) => Some(normal),
            Ok(Err(error)) => self.mistake(place, error.to_string()),
            Err(_) => Some(written.to_owned()),
        }
    }

    fn table(&mut self, table: &DeTable, place: Range<usize>, schema: &Schema, parent: &str) -> Table {
        let mut read = Table::new();
        for (key, value) in table {
            let written: &str = key.get_ref();
            let path = if parent.is_empty() { written.to_owned() } else { format!("{parent}.{written}") };
            self.places.entry(path.clone()).or_insert(key.span());
            let (name, value_schema) = match (schema["properties"].get(written), &schema["additionalProperties"]) {
                (Some(known), _) => (Some(written.to_owned()), known),
                (None, Schema::Bool(false)) => {
                    self.mistake::<()>(key.span(), unknown_key(written, parent, schema));
                    continue;
                }
                (None, any) => (self.text(written, key.span(), &schema["propertyNames"]), any),
            };
            if let (Some(name), Some(value)) = (name, self.value(value, value_schema, &path))
                && read.insert(name.clone(), value).is_some()
            {
                self.mistake::<()>(key.span(), format!("`{name}` is given twice, in two spellings; remove one"));
            }
        }
        // A key that is misspelt has been reported, and should not be reported as missing too.
        let meant = |key: &Spanned<_>| text::closest(&format!("{}", key.get_ref()), known_keys(schema));
        let present: Vec<&str> = table.keys().filter_map(meant).collect();
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Schema::as_str);
        let missing =
            required.filter(|key| !present.contains(key)).map(|key| format!("`{parent}` needs the key `{key}`"));
        for message in missing.chain(rules::of_table(schema["x-rule"].as_str(), &present)) {
            self.mistake::<()>(place.clone(), message);
        }
        read
    }

    fn wrong_type(&self, value: &Spanned<DeValue>, schema: &Schema, key: &str) -> String {
        let written = self.document.text.get(value.span()).unwrap_or_default();
        let wanted: Vec<&str> = forms(schema).into_iter().flat_map(types).collect();
        match (value.get_ref(), wanted.first().copied()) {
            (DeValue::Integer(_), _) if schema[format::KEYWORD] == "mode" => {
                let octal = written.trim_start_matches("0o");
                format!("`{key}` is a number, which could be decimal or octal; write it as the text \"{octal:0>4}\"")
            }
            (DeValue::Float(_), _) if wanted.contains(&"string") => {
                format!("`{key}` is a number, and as numbers 1.30 and 1.3 are the same; quote it: \"{written}\"")
            }
            (DeValue::Table(_), Some("string")) => {
                format!("`{key}` must be text, not a table; if the key has dots in it, quote it")
            }
            (DeValue::Table(_), Some("array")) => format!("`{key}` is a list; write its header as [[{key}]]"),
            (DeValue::Array(_), Some("string")) => format!("`{key}` must be text, not a list"),
            (_, Some("string")) => format!("`{key}` must be text; quote it: \"{written}\""),
            (_, Some("array")) => format!("`{key}` must be a list; write [{written}]"),
            (_, Some("object")) => match forms(schema).into_iter().map(known_keys).find(|keys| !keys.is_empty()) {
                Some(keys) => format!("`{key}` must be a table, with keys such as {}", text::list(keys)),
                None => format!("`{key}` must be a table"),
            },
            _ => format!("`{key}` must be a whole number"),
        }
    }
}

/// The alternatives that a schema allows.
fn forms(schema: &Schema) -> Vec<&Schema> {
    schema["anyOf"].as_array().map_or_else(|| vec![schema], |choices| choices.iter().flat_map(forms).collect())
}

fn types(schema: &Schema) -> Vec<&str> {
    let listed = schema["type"].as_array().into_iter().flatten();
    listed.chain([&schema["type"]]).filter_map(Schema::as_str).collect()
}

fn known_keys(schema: &Schema) -> Vec<&str> {
    schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
}

fn matching_form<'a>(schema: &'a Schema, value: &DeValue) -> Option<&'a Schema> {
    let kind = match value {
        DeValue::String(_) => "string",
        DeValue::Integer(_) => "integer",
        DeValue::Boolean(false) => "boolean",
        DeValue::Array(_) => "array",
        DeValue::Table(_) => "object",
        _ => return None,
    };
    // Of two forms of table, the first is the one by architecture.
    let by_architecture =
        value.as_table().is_some_and(|table| table.keys().any(|key| key.get_ref().parse::<Platform>().is_ok()));
    let mut matching = forms(schema).into_iter().filter(|form| types(form).contains(&kind));
    if by_architecture { matching.next() } else { matching.next_back() }
}

fn unknown_key(key: &str, parent: &str, schema: &Schema) -> String {
    let within = if parent.is_empty() { String::new() } else { format!(" in `{parent}`") };
    format!("unknown key `{key}`{within}; {}", text::choose_from(key, &known_keys(schema)))
}
