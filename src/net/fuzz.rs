use super::{Mirrors, redact};
use crate::fuzz;

#[test]
#[ignore = "make fuzz"]
fn fuzz_mirrors() {
    fuzz::text(&["https://a.test/b=https://user:word@[::1]:80/c?d#e", "a.test=b.test/"], |text| {
        redact(text);
        let Ok(mirror) = text.parse() else { return false };
        let mirrors = Mirrors(vec![mirror]);
        redact(&mirrors.url("https://a.test/b/é"));
        mirrors.rewrite(text);
        true
    });
}
