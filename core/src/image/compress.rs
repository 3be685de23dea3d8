//! Compression on all cores whose output depends on the input alone.
//!
//! The stream is cut into blocks of a fixed size, and each is compressed by a fresh compressor in one call. A reused
//! compressor, or input fed in pieces, gives bytes that depend on scheduling. Only the smallest zstd is one frame, made on
//! one core, since it must find what programs far apart in the stream have in common.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, sync_channel};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use zlib_rs::{Deflate, DeflateFlush};

use crate::support::parallel::{self, StreamSlot};

/// The largest window that zstd's decoders take without being told to.
const LONG_WINDOW_BITS: u32 = 27;
/// No name, no time, unknown operating system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const DEFLATE_WINDOW: usize = 32 << 10;
/// glibc keeps a smaller buffer, once freed, for the thread that made it, so every thread would hold blocks of its own.
/// One of this capacity goes back to the system, and its unwritten pages cost nothing.
const BUFFER_CAPACITY: usize = 32 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// One gzip member, each block primed with the end of the one before.
    #[default]
    Gzip,
    /// One frame for each block.
    Zstd,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Fastest,
    #[default]
    Balanced,
    Smallest,
}

impl Level {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Codec(pub Compression, pub Level);

impl Codec {
    pub const LONG_WINDOW: Self = Self(Compression::Zstd, Level::Smallest);

    fn number(self) -> i32 {
        match self {
            Self(_, Level::Fastest) => 1,
            Self(Compression::Gzip, Level::Balanced) => 5,
            Self(Compression::Gzip, Level::Smallest) => 9,
            Self(Compression::Zstd, Level::Balanced) => 3,
            Self(Compression::Zstd, Level::Smallest) => 19,
        }
    }

    /// Compresses what `fill` writes.
    pub fn compress<W: Write, T>(self, out: W, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<(T, W)> {
        let _slot = StreamSlot::wait();
        if self == Self::LONG_WINDOW {
            let mut encoder = zstd::Encoder::new(out, self.number())?;
            encoder.window_log(LONG_WINDOW_BITS)?;
            encoder.long_distance_matching(true)?;
            return Ok((fill(&mut encoder)?, encoder.finish()?));
        }
        let mut compressor = Compressor::new(out, self)?;
        Ok((fill(&mut compressor)?, compressor.finish()?))
    }
}

impl Compression {
    fn block_size(self) -> usize {
        match self {
            Self::Gzip => 1 << 20,
            Self::Zstd => 4 << 20,
        }
    }
}

struct Compressor<W> {
    out: W,
    compression: Compression,
    level: i32,
    block: Vec<u8>,
    /// The end of the previous block.
    window: Vec<u8>,
    in_flight: VecDeque<Receiver<io::Result<Vec<u8>>>>,
    crc: flate2::Crc,
}

impl<W: Write> Compressor<W> {
    fn new(mut out: W, codec @ Codec(compression, _): Codec) -> io::Result<Self> {
        if compression == Compression::Gzip {
            out.write_all(&GZIP_HEADER)?;
        }
        Ok(Self {
            out,
            compression,
            level: codec.number(),
            block: Vec::new(),
            window: Vec::new(),
            in_flight: VecDeque::new(),
            crc: flate2::Crc::new(),
        })
    }

    fn finish(mut self) -> io::Result<W> {
        self.submit(DeflateFlush::Finish);
        self.drain_to(0)?;
        if self.compression == Compression::Gzip {
            self.out.write_all(&self.crc.sum().to_le_bytes())?;
            self.out.write_all(&self.crc.amount().to_le_bytes())?;
        }
        Ok(self.out)
    }

    fn submit(&mut self, flush: DeflateFlush) {
        let block = std::mem::take(&mut self.block);
        let window = std::mem::replace(&mut self.window, block[block.len().saturating_sub(DEFLATE_WINDOW)..].to_vec());
        let (compression, level) = (self.compression, self.level);
        if compression == Compression::Gzip {
            self.crc.update(&block);
        }
        let (sender, receiver) = sync_channel(1);
        self.in_flight.push_back(receiver);
        rayon::spawn(move || {
            let compressed = match compression {
                Compression::Gzip => deflate(&block, &window, level, flush),
                Compression::Zstd => zstd_frame(&block, level),
            };
            // The receiver is gone only if the stream has already failed.
            let _ = sender.send(compressed);
        });
    }

    fn drain_to(&mut self, remaining: usize) -> io::Result<()> {
        while self.in_flight.len() > remaining
            && let Some(oldest) = self.in_flight.pop_front()
        {
            self.out.write_all(&oldest.recv().map_err(io::Error::other)??)?;
        }
        Ok(())
    }
}

impl<W: Write> Write for Compressor<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let block_size = self.compression.block_size();
        if self.block.len() == block_size {
            self.submit(DeflateFlush::SyncFlush);
            // Together the streams keep every core busy, and hold no more blocks than that takes.
            self.drain_to((parallel::width() + 1).div_ceil(parallel::open_streams().max(1)))?;
        }
        let room = block_size - self.block.len();
        let taken = &bytes[..bytes.len().min(room)];
        self.block.reserve_exact(BUFFER_CAPACITY - self.block.len());
        self.block.extend_from_slice(taken);
        Ok(taken.len())
    }

    /// Does nothing: where a block ends must not depend on the caller.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn zstd_frame(block: &[u8], level: i32) -> io::Result<Vec<u8>> {
    let mut out = Vec::with_capacity(BUFFER_CAPACITY);
    zstd::bulk::Compressor::new(level)?.compress_to_buffer(block, &mut out)?;
    Ok(out)
}

fn deflate(block: &[u8], window: &[u8], level: i32, flush: DeflateFlush) -> io::Result<Vec<u8>> {
    let failed = |error: zlib_rs::DeflateError| io::Error::other(format!("cannot deflate: {}", error.as_str()));
    let mut deflate = Deflate::new(if looks_compressed(block) { 0 } else { level }, false, 15);
    if !window.is_empty() {
        deflate.set_dictionary(window).map_err(failed)?;
    }
    let mut out = Vec::with_capacity(BUFFER_CAPACITY);
    out.resize(block.len() + block.len() / 8 + 1024, 0);
    deflate.compress(block, &mut out, flush).map_err(failed)?;
    if deflate.total_in() != block.len() as u64 || deflate.total_out() == out.len() as u64 {
        return Err(io::Error::other("cannot deflate: a block outgrew its buffer"));
    }
    out.truncate(deflate.total_out() as usize);
    Ok(out)
}

/// Whether byte values are spread so evenly that deflating would waste its time. Integers only, so that every
/// processor decides alike.
fn looks_compressed(block: &[u8]) -> bool {
    let mut counts = [0u64; 256];
    block.iter().step_by(13).for_each(|byte| counts[usize::from(*byte)] += 1);
    let samples: u64 = counts.iter().sum();
    let collisions: u64 = counts.iter().map(|count| count * count).sum();
    // Two samples are equal once in 256 times for random bytes, and far more often for code or text.
    samples >= 4096 && collisions * 220 < samples * samples
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::tree::decompress::decompress;

    fn compress(data: &[u8], codec: Codec, piece: usize) -> Vec<u8> {
        let fill = |out: &mut dyn Write| Ok(data.chunks(piece).try_for_each(|piece| out.write_all(piece))?);
        codec.compress(Vec::new(), fill).unwrap().1
    }

    #[test]
    fn only_the_long_window_finds_a_distant_repeat() {
        let mut program = vec![0u8; 1 << 20];
        rand_chacha::ChaCha8Rng::seed_from_u64(1).fill(&mut program[..]);
        let data = [&program[..], &vec![0; 20 << 20], &program].concat();
        assert!(compress(&data, Codec(Compression::Zstd, Level::Balanced), usize::MAX).len() > 2 << 20);
        let packed = compress(&data, Codec::LONG_WINDOW, usize::MAX);
        assert!(packed.len() < 11 << 17, "{}", packed.len());
        assert!(packed == compress(&data, Codec::LONG_WINDOW, 1234));
        assert!(zstd::decode_all(&packed[..]).unwrap() == data);
    }

    #[test]
    fn round_trips_and_ignores_how_the_input_arrives() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        for length in [0, 1, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, (5 << 20) + 17] {
            let mut data = vec![0u8; length];
            random.fill(&mut data[..]);
            // The first half compresses and the second does not.
            data.iter_mut().take(length / 2).for_each(|byte| *byte &= 3);
            for compression in [Compression::Gzip, Compression::Zstd] {
                let codec = Codec(compression, Level::Balanced);
                let packed = compress(&data, codec, usize::MAX);
                assert!(packed == compress(&data, codec, random.gen_range(1000..100_000)));
                assert!(packed.len() < length * 3 / 4 + 64);
                let mut unpacked = Vec::new();
                decompress(&packed[..], packed.len() as u64).unwrap().read_to_end(&mut unpacked).unwrap();
                assert!(unpacked == data, "{compression:?}, {length} bytes");
            }
        }
    }
}
