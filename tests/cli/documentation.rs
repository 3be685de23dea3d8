//! The recipes in the documentation are valid.

use std::fs;
use std::path::Path;

use crate::support::files_below;
use crate::support::project::Project;

fn toml_blocks(page: &str) -> impl Iterator<Item = &str> {
    page.split("```toml\n").skip(1).map(|block| block.split("```").next().unwrap())
}

#[track_caller]
fn assert_valid(recipes: &[&str]) {
    assert!(!recipes.is_empty());
    let project = Project::new();
    for recipe in recipes {
        project.write("nodesmith.toml", recipe);
        // A mistake in the recipe would end the run with status 2, before the lock is looked for.
        project.run("lock --check").fails(1, &["nodesmith.lock"]);
    }
}

#[test]
fn every_recipe_in_the_cookbook_is_valid() {
    assert_valid(&toml_blocks(include_str!("../../docs/cookbook.md")).collect::<Vec<_>>());
}

#[test]
fn so_is_every_whole_recipe_on_another_page() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages = files_below(&root.join("docs"));
    // The architecture page's recipe needs a component that its reader has added, and `fleet` builds that page's example.
    pages.retain(|name, _| {
        name.ends_with(".md") && !["architecture.md", "cookbook.md", "fleets.md"].contains(&name.as_str())
    });
    pages.insert("README.md".into(), fs::read(root.join("README.md")).unwrap());
    let blocks = pages.values().flat_map(|page| toml_blocks(str::from_utf8(page).unwrap()));
    assert_valid(&blocks.filter(|block| block.lines().any(|line| line.starts_with("extends"))).collect::<Vec<_>>());
}
