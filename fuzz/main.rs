//! The program that libFuzzer drives. `scripts/fuzz` builds and runs it.

#![no_main]

libfuzzer_sys::fuzz_target!(init: nodesmith::fuzz::start(), |input: &[u8]| nodesmith::fuzz::run(input));
