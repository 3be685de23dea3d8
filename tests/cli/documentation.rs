//! The recipes in the documentation are valid.

use crate::support::project::Project;

#[test]
fn every_recipe_in_the_cookbook_is_valid() {
    let project = Project::new();
    let blocks = include_str!("../../docs/cookbook.md").split("```toml\n").skip(1);
    let recipes: Vec<&str> = blocks.map(|block| block.split("```").next().unwrap()).collect();
    assert!(recipes.len() > 10);
    for recipe in recipes {
        project.write("nodesmith.toml", recipe);
        // A mistake in the recipe would end the run with status 2, before the lock is looked for.
        project.run("lock --check").fails(1, &["nodesmith.lock"]);
    }
}
