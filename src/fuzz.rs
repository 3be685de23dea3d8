//! A seeded mutation fuzzer. `make fuzz` runs its targets: the ignored tests named `fuzz_*`, beside what they read.
//!
//! A target gives valid inputs, and a function that says whether it accepts a damaged one. Refusing is fine. A panic,
//! an overflow or a hang is a fault.

mod mutate;
mod values;

use std::fmt::{Debug, Display};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, fs, io, process, thread};

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

const HANG: Duration = Duration::from_secs(30);
const MOST_FAULTS: usize = 3;

pub fn bytes(seeds: &[impl AsRef<[u8]>], mut accepts: impl FnMut(&[u8]) -> bool) {
    let name = thread::current().name().unwrap().replace("::", "-");
    let seed = setting("FUZZ_SEED", 1);
    let end = Instant::now() + Duration::from_secs_f64(setting("FUZZ_SECONDS", 5.0));
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let seeds: Vec<&[u8]> = seeds.iter().map(AsRef::as_ref).collect();
    for valid in &seeds {
        assert!(accepts(valid), "this seed is not valid: {}", valid.escape_ascii());
    }

    // A stack overflow or a failed allocation ends the process, so each input is on disk before it is tried.
    let saved = env::temp_dir().join(format!("nodesmith-{name}-{seed}.input"));
    let mut file = fs::File::create(&saved).unwrap();
    let heartbeat = watch(saved.clone());
    let (mut runs, mut accepted, mut faults) = (0, 0, 0);
    while Instant::now() < end && faults < MOST_FAULTS {
        let input = mutate::mutant(&mut random, &seeds);
        io::Seek::rewind(&mut file).unwrap();
        file.write_all(&input).and_then(|()| file.set_len(input.len() as u64)).unwrap();
        heartbeat.send(()).unwrap();
        runs += 1;
        match catch_unwind(AssertUnwindSafe(|| accepts(&input))) {
            Ok(is_accepted) => accepted += usize::from(is_accepted),
            Err(_) => {
                faults += 1;
                let kept = saved.with_extension(format!("{runs}.input"));
                fs::copy(&saved, &kept).unwrap();
                println!("the input, whole in {}: {:.600}", kept.display(), input.escape_ascii().to_string());
            }
        }
    }
    fs::remove_file(saved).unwrap();
    println!("seed {seed}: {runs} runs, {accepted} accepted, {faults} faults");
    assert_eq!(faults, 0);
}

pub fn text(seeds: &[&str], mut accepts: impl FnMut(&str) -> bool) {
    bytes(seeds, |input| accepts(&String::from_utf8_lossy(input)));
}

/// For readers that take a path.
pub fn file(seeds: &[&str], mut accepts: impl FnMut(&Path) -> bool) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("input");
    bytes(seeds, |input| {
        fs::write(&path, input).unwrap();
        accepts(&path)
    });
}

/// Whatever a type reads, it must show in a form that it reads as the same value: locks hold that form.
pub fn round_trip<T: FromStr<Err: Debug> + Display + Debug + PartialEq>(written: &str) -> bool {
    written.parse::<T>().map(|value| assert_eq!(value.to_string().parse::<T>().unwrap(), value)).is_ok()
}

fn setting<T: FromStr<Err: Debug>>(name: &str, default: T) -> T {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

/// Ends the process if the sender falls silent.
fn watch(input: PathBuf) -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        if std::iter::repeat_with(|| receiver.recv_timeout(HANG)).find_map(Result::err)
            == Some(RecvTimeoutError::Timeout)
        {
            eprintln!("no answer in {HANG:?} to {}", input.display());
            process::exit(1);
        }
    });
    sender
}
