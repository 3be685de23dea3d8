use super::{Kind, Paragraph, Release, Root};
use crate::fuzz;

#[test]
#[ignore = "make fuzz"]
fn fuzz_release_dates() {
    let seed = "Date: Sat,  5 Dec 2026 08:10:00 UTC\nValid-Until: Thu, 30 Dec 9999 08:10:00 +0100\n";
    fuzz::text(&[seed], |text| {
        let Ok(fields) = Paragraph::parse(text) else { return false };
        let root = Root { url: String::new(), is_snapshot: false, kind: Kind::Named };
        let release = Release { root, directory: String::new(), fields };
        release.snapshot().is_ok() & release.date("Valid-Until").is_ok()
    });
}
