//! The order of Debian versions, as deb-version(7) defines it.

use std::cmp::Ordering;

pub fn compare(left: &str, right: &str) -> Ordering {
    let parts = split(left).into_iter().zip(split(right));
    parts.fold(Ordering::Equal, |order, (left, right)| order.then_with(|| compare_part(left, right)))
}

/// The epoch, the upstream version and the revision.
fn split(version: &str) -> [&str; 3] {
    let (epoch, rest) = version.split_once(':').unwrap_or(("", version));
    let (upstream, revision) = rest.rsplit_once('-').unwrap_or((rest, ""));
    [epoch, upstream, revision]
}

fn compare_part(mut left: &str, mut right: &str) -> Ordering {
    while !left.is_empty() || !right.is_empty() {
        let text = weights(take(&mut left, false)).cmp(weights(take(&mut right, false)));
        // Numbers may be of any length, so they are compared as digits.
        let [left_number, right_number] =
            [take(&mut left, true), take(&mut right, true)].map(|run| run.trim_start_matches('0'));
        let order = text.then((left_number.len(), left_number).cmp(&(right_number.len(), right_number)));
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

/// Takes the leading run of digits, or of other characters.
fn take<'a>(rest: &mut &'a str, digits: bool) -> &'a str {
    let (run, tail) = rest.split_at(rest.find(|c: char| c.is_ascii_digit() != digits).unwrap_or(rest.len()));
    *rest = tail;
    run
}

/// A tilde sorts before the end of the text, and letters before all other characters.
fn weights(text: &str) -> impl Iterator<Item = i32> {
    let weight = |byte: u8| match byte {
        b'~' => -1,
        _ if byte.is_ascii_alphabetic() => i32::from(byte),
        _ => i32::from(byte) + 256,
    };
    text.bytes().map(weight).chain([0])
}
