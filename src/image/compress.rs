//! Compression on all cores whose output depends on the input alone.
//!
//! The stream is cut into blocks of a fixed size, and each is compressed by a fresh compressor in one call. A reused
//! compressor, or input fed in pieces, gives bytes that depend on scheduling.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::mpsc::{Receiver, sync_channel};

use serde::{Deserialize, Serialize};
use zlib_rs::{Deflate, DeflateFlush};

use crate::support::parallel::{self, StreamSlot};

const GZIP_LEVEL: i32 = 5;
const ZSTD_LEVEL: i32 = 3;
/// No name, no time, unknown operating system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
const DEFLATE_WINDOW: usize = 32 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// One gzip member, each block primed with the end of the one before.
    #[default]
    Gzip,
    /// One frame for each block.
    Zstd,
}

impl Compression {
    fn block_size(self) -> usize {
        match self {
            Self::Gzip => 1 << 20,
            Self::Zstd => 4 << 20,
        }
    }
}

pub struct Compressor<W> {
    out: W,
    compression: Compression,
    block: Vec<u8>,
    /// The end of the previous block.
    window: Vec<u8>,
    in_flight: VecDeque<Receiver<io::Result<Vec<u8>>>>,
    crc: flate2::Crc,
    _slot: StreamSlot,
}

impl<W: Write> Compressor<W> {
    pub fn new(mut out: W, compression: Compression) -> io::Result<Self> {
        if compression == Compression::Gzip {
            out.write_all(&GZIP_HEADER)?;
        }
        Ok(Self {
            out,
            compression,
            block: Vec::new(),
            window: Vec::new(),
            in_flight: VecDeque::new(),
            crc: flate2::Crc::new(),
            _slot: StreamSlot::wait(),
        })
    }

    pub fn finish(mut self) -> io::Result<W> {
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
        let compression = self.compression;
        if compression == Compression::Gzip {
            self.crc.update(&block);
        }
        let (sender, receiver) = sync_channel(1);
        self.in_flight.push_back(receiver);
        rayon::spawn(move || {
            let compressed = match compression {
                Compression::Gzip => deflate(&block, &window, flush),
                Compression::Zstd => zstd::bulk::compress(&block, ZSTD_LEVEL),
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
        self.block.reserve_exact(room);
        self.block.extend_from_slice(taken);
        Ok(taken.len())
    }

    /// Does nothing: where a block ends must not depend on the caller.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn deflate(block: &[u8], window: &[u8], flush: DeflateFlush) -> io::Result<Vec<u8>> {
    let failed = |error: zlib_rs::DeflateError| io::Error::other(format!("cannot deflate: {}", error.as_str()));
    let mut deflate = Deflate::new(if looks_compressed(block) { 0 } else { GZIP_LEVEL }, false, 15);
    if !window.is_empty() {
        deflate.set_dictionary(window).map_err(failed)?;
    }
    let mut out = vec![0; block.len() + block.len() / 8 + 1024];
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

    fn compress(data: &[u8], compression: Compression, piece: usize) -> Vec<u8> {
        let mut compressor = Compressor::new(Vec::new(), compression).unwrap();
        data.chunks(piece).for_each(|piece| compressor.write_all(piece).unwrap());
        compressor.finish().unwrap()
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
                let packed = compress(&data, compression, usize::MAX);
                assert!(packed == compress(&data, compression, random.gen_range(1000..100_000)));
                assert!(packed.len() < length * 3 / 4 + 64);
                let mut unpacked = Vec::new();
                decompress(&packed[..], packed.len() as u64).unwrap().read_to_end(&mut unpacked).unwrap();
                assert!(unpacked == data, "{compression:?}, {length} bytes");
            }
        }
    }
}
