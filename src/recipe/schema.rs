//! The JSON Schema that the recipe's types generate. Editors and nodesmith itself validate against it.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

use super::Recipe;

pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    // Rust's defaults, such as `null`, say nothing about a recipe, whose defaults come from its parent.
    let no_defaults = RecursiveTransform(|schema: &mut schemars::Schema| drop(schema.remove("default")));
    settings.with_transform(no_defaults).into_generator().into_root_schema_for::<Recipe>().to_value()
});

/// The alternative of a schema that takes a value of this type. Of two for a table, the first is by architecture.
pub fn form<'a>(schema: &'a Value, kind: &str, by_architecture: bool) -> Option<&'a Value> {
    let Some(alternatives) = schema["anyOf"].as_array() else {
        let mut types = schema["type"].as_array().into_iter().flatten().chain([&schema["type"]]);
        return types.any(|own| own == kind).then_some(schema);
    };
    let mut forms = alternatives.iter().filter_map(|alternative| form(alternative, kind, by_architecture));
    if by_architecture { forms.next() } else { forms.next_back() }
}

pub fn keys(schema: &Value) -> Vec<&str> {
    schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str()).collect()
}
