//! The builder revision, which changes when the same recipe and lock give another image.

/// The first release of each builder revision. A release adds itself if its images differ from those of the release
/// before it, which the golden digest test forces.
const FIRST_RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];
pub const BUILDER_REVISION: u32 = FIRST_RELEASES.len() as u32;

/// Such as `builder revision 1 (nodesmith 0.1.0)`, so that the user knows which release gives the old digest.
pub fn name_revision(revision: u32) -> String {
    let release = (1..).zip(FIRST_RELEASES).find(|(known, _)| *known == revision);
    let release = release.map_or("a later nodesmith".to_owned(), |(_, release)| format!("nodesmith {release}"));
    format!("builder revision {revision} ({release})")
}
