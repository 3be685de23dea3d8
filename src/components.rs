//! The components of a node. Each is one file in `recipes/components/`, whose name is its key in a recipe.

use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use include_dir::{Dir, include_dir};
use serde::Deserialize;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/recipes/components");
static COMPONENTS: LazyLock<Result<Vec<Component>, String>> = LazyLock::new(read);

/// docs/architecture.md describes the keys.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Component {
    #[serde(skip)]
    pub name: &'static str,
    position: Option<u32>,
    pub url: Option<String>,
    #[serde(default)]
    pub checksums: Vec<String>,
    pub directory: String,
    pub programs: Vec<String>,
    #[serde(default)]
    pub unused: Vec<String>,
    #[serde(default)]
    pub layer: Layer,
    #[serde(default)]
    pub required: bool,
    pub licence: Option<Licence>,
    pub go_module: Option<String>,
    #[serde(default)]
    pub stamped: Vec<String>,
    /// The checks give these their meaning.
    #[serde(default)]
    pub known_bad: Vec<toml::Table>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layer {
    #[default]
    Runtime,
    Kubernetes,
    Configuration,
}

/// The licences whose text nodesmith carries.
#[derive(Clone, Copy, Debug, Deserialize)]
pub enum Licence {
    #[serde(rename = "Apache-2.0")]
    Apache2,
}

fn read() -> Result<Vec<Component>, String> {
    let mut components = Vec::new();
    for file in FILES.files() {
        // An editor may leave other files in a checkout.
        let name = file.path().to_str().and_then(|name| name.strip_suffix(".toml"));
        let Some(name) = name.filter(|name| !name.starts_with('.')) else { continue };
        let component = toml::from_slice(file.contents()).map_err(|error| format!("{name}.toml: {error}"))?;
        components.push(Component { name, ..component });
    }
    components.sort_by_key(|component| (component.position.unwrap_or(u32::MAX), component.name));
    Ok(components)
}

/// Every command calls this first, so that [`all`] need not fail.
pub fn validate() -> Result<()> {
    COMPONENTS
        .as_ref()
        .map(drop)
        .map_err(|error| anyhow!("this nodesmith was built with a faulty recipes/components/{error}"))
}

pub fn all() -> &'static [Component] {
    COMPONENTS.as_deref().unwrap_or_default()
}

pub fn get(name: &str) -> Result<&'static Component> {
    let found = all().iter().find(|component| component.name == name);
    found.ok_or_else(|| anyhow!("this nodesmith does not know the component `{name}`; upgrade it"))
}
