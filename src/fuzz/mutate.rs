//! Ways to damage a valid input.

use std::ops::Range;

use rand::Rng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

const LONGEST: usize = 1 << 17;
/// Among them are letters that are wide, have no width, count as space, or change length with their case.
const LETTERS: &str =
    "é日😀İßK\u{301}\u{a0}\u{85}\u{2028}\u{202e}\u{feff}\0\t\r\n\x1b \"'`\\/.,:;=@#$%&*+-<>?!|~_()[]{}0Aa";
const WORDS: &str = "0 -1 +1 00 255 256 65536 2147483648 4294967295 4294967296 9223372036854775807 \
    -9223372036854775808 18446744073709551615 18446744073709551616 77777777777 1e999 nan inf 0x 9999 \
    null true false .. ../ // :// \"\" \"\"\" [] {} {{ }} &a *a <<: --- \\u0000 \\ud800";
const BRACKETS: [(&str, &str); 10] = [
    ("[", "]"),
    ("{", "}"),
    ("(", ")"),
    ("\"$(", ")\""),
    ("{\"a\":", "}"),
    ("{a=", "}"),
    ("if ", ";then :;fi"),
    ("- ", ""),
    ("a.", ""),
    ("a/", ""),
];
const NUMBERS: [u64; 8] = [0, 1, 0x7f, 0x80, 0x7fff_ffff, i64::MAX as u64, u64::MAX - 7, u64::MAX];

pub fn mutant(random: &mut ChaCha8Rng, seeds: &[&[u8]]) -> Vec<u8> {
    let mut input = seeds.choose(random).unwrap().to_vec();
    // A binary format has offsets, and seldom survives a change of length.
    let in_place = if input.contains(&0) { 0.9 } else { 0.1 };
    for _ in 0..*[1, 1, 1, 2, 2, 3, 8].choose(random).unwrap() {
        let place = piece(random, &input);
        let donor = seeds.choose(random).unwrap();
        if random.gen_bool(in_place) {
            let new = match random.gen_range(0..3) {
                0 => vec![random.r#gen()],
                1 => NUMBERS.choose(random).unwrap().to_le_bytes()[..1 << random.gen_range(0..4)].to_vec(),
                _ => replacement(random, &input[place.clone()], donor),
            };
            input[place.start..].iter_mut().zip(new).take(64).for_each(|(old, new)| *old = new);
        } else if random.gen_bool(0.03) {
            input.truncate(place.start);
        } else {
            let new = replacement(random, &input[place.clone()], donor);
            input.splice(place, new);
            input.truncate(LONGEST);
        }
    }
    input
}

/// A gap, a few bytes, a word or a line.
fn piece(random: &mut ChaCha8Rng, input: &[u8]) -> Range<usize> {
    // Padding is most of a tar archive, and the least of its interest.
    let places = (0..4).map(|_| random.gen_range(0..=input.len()));
    let at = places.min_by_key(|at| input.get(*at) == Some(&0)).unwrap();
    let around = |inside: fn(&u8) -> bool| {
        let before = input[..at].iter().rev().take_while(|byte| inside(byte)).count();
        at - before..at + input[at..].iter().take_while(|byte| inside(byte)).count()
    };
    match random.gen_range(0..5) {
        0 => at..at,
        1 => at..input.len().min(at + random.gen_range(1..9)),
        2 | 3 => around(u8::is_ascii_alphanumeric),
        _ => {
            let line = around(|byte| !b"\n\0".contains(byte));
            line.start..input.len().min(line.end + 1)
        }
    }
}

fn replacement(random: &mut ChaCha8Rng, old: &[u8], donor: &[u8]) -> Vec<u8> {
    let times = if random.gen_bool(0.03) { 70_000 } else { *[2, 3, 30, 120, 240].choose(random).unwrap() };
    let repeated = |part: &[u8]| part.repeat(times.min(LONGEST / part.len().max(1)));
    let letter = LETTERS.chars().collect::<Vec<_>>().choose(random).unwrap().to_string().into_bytes();
    match random.gen_range(0..12) {
        0 => Vec::new(),
        1 => old.to_ascii_uppercase(),
        2 | 3 => letter,
        4 => repeated(&letter),
        5 | 6 => WORDS.split(' ').collect::<Vec<_>>().choose(random).unwrap().as_bytes().to_vec(),
        7 | 8 => donor[piece(random, donor)].to_vec(),
        9 => [old, &donor[piece(random, donor)]].concat(),
        10 => repeated(old),
        _ => {
            let (open, close) = BRACKETS.choose(random).unwrap();
            let depth = times.min(8000);
            [open.repeat(depth).as_bytes(), old, close.repeat(depth).as_bytes()].concat()
        }
    }
}
