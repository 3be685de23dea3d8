//! Recipes: parsed, extended and validated.

mod built_in;
mod components;
pub mod format;
mod merge;
mod mistakes;
pub mod model;
mod parse;
mod rules;
mod schema;
pub mod tags;
mod validate;

use std::path::{Path, PathBuf};

use anyhow::Result;
use toml::Table;

pub use self::built_in::Origin;
use self::format::ValueContext;
pub use self::format::{NETWORK_MANIFESTS, STORAGE_MANIFESTS};
pub use self::merge::merge_tables;
use self::mistakes::Document;
pub use self::model::Recipe;
use self::parse::Places;
pub use self::schema::SCHEMA;
use self::validate::Validator;
use crate::kubernetes::Release;
use crate::support::error::{Annotate, bad_input, fail};
use crate::support::files;

pub const DEFAULT_FILE: &str = "nodesmith.toml";
const LONGEST_CHAIN: usize = 32;

/// What a recipe took from a built-in one. A lock keeps it, so that a newer nodesmith changes no pin unasked.
#[derive(Clone, Debug)]
pub struct Inherited {
    pub name: String,
    pub recipe: Table,
}

pub struct Loaded {
    pub recipe: Recipe,
    /// Whether `platforms` has "host", and so means something else on another machine.
    pub follows_host: bool,
    pub inherited: Option<Inherited>,
}

pub struct Options<'a> {
    /// Replaces the recipe's Kubernetes version.
    pub kubernetes: Option<&'a Release>,
    /// Used in place of the built-in recipe of the same name.
    pub frozen: Option<&'a Inherited>,
    pub rule_ids: &'a [&'a str],
}

/// Reads a recipe and its parents. Fails with all their mistakes at once.
pub fn load(origin: &Origin, options: &Options) -> Result<Loaded> {
    let mut loader = Loader {
        options,
        validator: None,
        documents: Vec::new(),
        places: Vec::new(),
        files: Vec::new(),
        inherited: None,
    };
    let mut table = merge::extend(toml::toml! { platforms = ["linux/amd64", "linux/arm64"] }, loader.load(origin)?);
    if let Some(release) = options.kubernetes {
        table = with_release(table, release);
    }
    mistakes::report(&loader.documents)?;

    let follows_host =
        table.get("platforms").and_then(toml::Value::as_array).is_some_and(|all| all.contains(&"host".into()));
    let mut recipe: Recipe = table.try_into().map_err(|error| bad_input!("cannot use {}: {error}", origin.name()))?;
    recipe.platforms.sort();
    recipe.platforms.dedup();
    for (key, mistake) in rules::of_whole(&recipe) {
        let key: Vec<String> = key.split('.').map(str::to_owned).collect();
        let at = loader.places.iter().position(|places| places.contains_key(&key)).unwrap_or(0);
        match (loader.documents.get_mut(at), loader.places.get(at)) {
            (Some(document), Some(places)) => {
                document.note(places.get(&key).map_or(0..0, |it| it.key.clone()), mistake)
            }
            _ => return Err(mistake.context(format!("cannot use {}", origin.name())).bad_input()),
        }
    }
    mistakes::report(&loader.documents)?;
    Ok(Loaded { recipe, follows_host, inherited: loader.inherited })
}

struct Loader<'a> {
    options: &'a Options<'a>,
    /// Compiled on first use, since a built-in recipe that a lock holds needs none.
    validator: Option<Validator>,
    /// The recipe first, then its parents.
    documents: Vec<Document>,
    places: Vec<Places>,
    files: Vec<PathBuf>,
    inherited: Option<Inherited>,
}

impl Loader<'_> {
    fn load(&mut self, origin: &Origin) -> Result<Table> {
        let is_locked = |former: &Origin| self.options.frozen.is_some_and(|frozen| frozen.name == former.name());
        match origin.former_meaning().filter(is_locked).as_ref().unwrap_or(origin) {
            Origin::File(path) => {
                let text = files::read_text(path).bad_input()?;
                self.files.push(fs_err::canonicalize(path)?);
                self.read(Document::new(origin.name(), text), path.parent().unwrap_or(Path::new("")))
            }
            Origin::BuiltIn(name) => self.built_in(name, name),
            origin @ Origin::Release(release) => {
                Ok(with_release(self.built_in(&origin.name(), Origin::for_release(Some(release)))?, release))
            }
        }
    }

    /// `asked` is what the user wrote. A newer nodesmith may find another built-in recipe for the same release.
    fn built_in(&mut self, asked: &str, name: &str) -> Result<Table> {
        let recipe = match self.options.frozen.filter(|frozen| frozen.name == asked) {
            Some(frozen) => frozen.recipe.clone(),
            None => {
                self.read(Document::new(format!("built-in {name}"), built_in::text_of(name).to_owned()), Path::new(""))?
            }
        };
        self.inherited = Some(Inherited { name: asked.to_owned(), recipe: recipe.clone() });
        Ok(recipe)
    }

    fn read(&mut self, mut document: Document, directory: &Path) -> Result<Table> {
        let context = ValueContext { directory, rule_ids: self.options.rule_ids };
        let (table, places) = parse::parse(&mut document, context);
        let validator = self.validator.take().map_or_else(Validator::new, Ok)?;
        self.validator.insert(validator).validate(&table, &places, &mut document);
        let parent = table.get("extends").and_then(toml::Value::as_str).map(|name| self.find_parent(name, directory));
        let parent = parent.transpose().unwrap_or_else(|error| {
            document.note(places.get(&vec!["extends".to_owned()]).map_or(0..0, |place| place.key.clone()), error);
            None
        });
        self.documents.push(document);
        self.places.push(places);
        let parent = parent.map(|parent| self.load(&parent)).transpose()?;
        Ok(merge::extend(parent.unwrap_or_default(), table))
    }

    fn find_parent(&self, name: &str, directory: &Path) -> Result<Origin> {
        let parent = Origin::find(name, directory)?;
        if let Origin::File(path) = &parent
            && (self.files.contains(&fs_err::canonicalize(path)?) || self.files.len() >= LONGEST_CHAIN)
        {
            fail!(
                "extending `{name}` makes a loop, or a chain of more than {LONGEST_CHAIN} recipes",
                hint = "extend another"
            );
        }
        Ok(parent)
    }
}

fn with_release(recipe: Table, release: &Release) -> Table {
    let version = release.to_string();
    merge::extend(recipe, toml::toml! { kubernetes.version = version })
}
