//! The fuzz targets, compiled into the library so that they reach its parsers. See docs/fuzzing.md.

// A panic is how a target reports a fault.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod apt;
mod archives;
mod cluster;
mod documents;
mod elf;
mod node;
mod packages;
mod parser;
mod values;

use std::cell::RefCell;
use std::path::Path;
use std::{env, fs, process};

use self::parser::{Parser, Scratch};

/// Makes the parsers that share one run of libFuzzer and one corpus.
type Target = fn(&Scratch) -> Vec<Parser>;

const TARGETS: [(&str, Target); 12] = [
    ("values", values::target),
    ("recipe", documents::recipe),
    ("records", documents::records),
    ("apt", apt::target),
    ("script", packages::script),
    ("deb", packages::deb),
    ("system", packages::system),
    ("tar", archives::tar),
    ("image", archives::image),
    ("elf", elf::target),
    ("node", node::target),
    ("cluster", cluster::target),
];

/// Inputs pile up in the store, so the parsers get a new one after this many.
const INPUTS_PER_STORE: usize = 1000;

thread_local! {
    static RUNNING: RefCell<Option<Running>> = const { RefCell::new(None) };
}

struct Running {
    target: Target,
    parsers: Vec<Parser>,
    inputs: usize,
    _scratch: Scratch,
}

impl Running {
    fn new(target: Target) -> Self {
        let scratch = Scratch::new();
        Self { target, parsers: target(&scratch), inputs: 0, _scratch: scratch }
    }
}

/// Picks the target that `FUZZ_TARGET` names, and writes its seeds to `FUZZ_CORPUS`. Without a name, lists them all.
pub fn start() {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|(name, _)| println!("{name}"));
        process::exit(0);
    };
    let (_, target) = TARGETS.iter().find(|(known, _)| *known == name).expect("FUZZ_TARGET names no target");
    let running = Running::new(*target);
    if let Some(corpus) = env::var_os("FUZZ_CORPUS") {
        write_seeds(&running.parsers, Path::new(&corpus));
    }
    RUNNING.set(Some(running));
}

/// An input's first byte picks the parser, counting from `a`, and the parser gets the rest.
pub fn run(input: &[u8]) {
    let Some((letter, content)) = input.split_first() else { return };
    RUNNING.with_borrow_mut(|running| {
        let running = running.as_mut().expect("`start` comes first");
        if running.inputs == INPUTS_PER_STORE {
            *running = Running::new(running.target);
        }
        if let Some(parser) = running.parsers.get(usize::from(letter.wrapping_sub(b'a'))) {
            running.inputs += 1;
            (parser.accepts)(content);
        }
    });
}

fn write_seeds(parsers: &[Parser], corpus: &Path) {
    for (letter, parser) in (b'a'..).zip(parsers) {
        for (index, seed) in parser.seeds.iter().enumerate() {
            // A seed that a change of format has outdated would leave the fuzzer at the parser's first check.
            assert!((parser.accepts)(seed), "this seed is refused: {}", seed.escape_ascii());
            fs::write(corpus.join(format!("seed-{}{index}", char::from(letter))), [&[letter], &seed[..]].concat())
                .unwrap();
        }
    }
}
