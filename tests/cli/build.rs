//! From a recipe to an image.

use crate::support::project::Project;

#[test]
fn builds_a_node_for_both_architectures() {
    let index = Project::new().build("node.toml");
    assert_eq!(index.architectures(), ["amd64", "arm64"]);
}
