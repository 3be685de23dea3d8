use std::cmp::Ordering;
use std::process::Command;

use proptest::prelude::*;

use super::{has_program, seeded};
use crate::debian::version::compare;

fn versions() -> impl Strategy<Value = String> {
    "([01]:)?[0-2](0|1|10|[a.+~Z]|99999999999999999999){0,3}(-(0|1|[a.+~]){1,3}){0,2}"
}

#[test]
fn sorts_the_hard_cases() {
    let ascending = ["1~~", "1~", "1", "1-1~bpo1", "1-1", "1-1+b1", "1a", "1+dfsg0~1", "1+dfsg", "1.9", "1.10", "1:0"];
    for pair in ascending.windows(2) {
        assert_eq!(compare(pair[0], pair[1]), Ordering::Less, "{pair:?}");
    }
    assert_eq!(compare("0:1.01-0", "1.1"), Ordering::Equal);
}

#[test]
fn agrees_with_dpkg() {
    if !has_program("dpkg") {
        return;
    }
    proptest!(seeded(500), |(left in versions(), right in versions(), shared: bool)| {
        // Most random pairs differ at the first digit.
        let right = if shared { format!("{left}{}", right.replace(':', ".")) } else { right };
        let operator = match compare(&left, &right) {
            Ordering::Less => "lt",
            Ordering::Equal => "eq",
            Ordering::Greater => "gt",
        };
        let status = Command::new("dpkg").args(["--compare-versions", &left, operator, &right]).status().unwrap();
        prop_assert!(status.success(), "{left} {operator} {right}");
    });
}
