//! Reads a stream whatever it is compressed with, going by its first bytes and never by its name.

use std::io::{self, BufReader, Read};

use anyhow::Result;

use crate::support::error::fail;
use crate::support::parallel::StreamSlot;

/// The most that one compressed stream may expand to. A whole node image is about 1 GiB.
const EXPANSION_LIMIT: u64 = 32 << 30;
/// Past this many bytes, a stream may not outgrow its compressed form by more than `MOST_RATIO`.
const ALWAYS_ALLOWED: u64 = 512 << 20;
const MOST_RATIO: u64 = 200;
/// The most memory that a stream may ask its decoder for: enough for `xz -9` and `zstd --long`.
const WINDOW_BITS: u32 = 27;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Plain,
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Format {
    pub fn of(head: &[u8]) -> Self {
        match head {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, ..] => Self::Bzip2,
            _ => Self::Plain,
        }
    }
}

/// Decompresses a stream of `size` bytes. Plain data passes through.
pub fn decompress<'a>(mut stream: impl Read + 'a, size: u64) -> Result<impl Read + 'a> {
    let mut head = Vec::new();
    stream.by_ref().take(6).read_to_end(&mut head)?;
    let format = Format::of(&head);
    let slot = (format != Format::Plain).then(StreamSlot::wait);
    let stream = BufReader::with_capacity(1 << 16, io::Cursor::new(head).chain(stream));
    let inner: Box<dyn Read + 'a> = match format {
        Format::Plain => Box::new(stream),
        Format::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        Format::Xz => {
            let decoder = liblzma::stream::Stream::new_stream_decoder(1 << WINDOW_BITS, liblzma::stream::CONCATENATED)?;
            Box::new(liblzma::bufread::XzDecoder::new_stream(stream, decoder))
        }
        Format::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(stream)?;
            decoder.window_log_max(WINDOW_BITS)?;
            Box::new(decoder)
        }
        Format::Bzip2 => fail!("it is compressed with bzip2", hint = "use gzip, xz or zstd"),
    };
    Ok(BufReader::with_capacity(1 << 17, Limited { inner, limit: expansion_limit(size), passed: 0, _slot: slot }))
}

pub fn expansion_limit(compressed_size: u64) -> u64 {
    compressed_size.saturating_mul(MOST_RATIO).clamp(ALWAYS_ALLOWED, EXPANSION_LIMIT)
}

struct Limited<R> {
    inner: R,
    limit: u64,
    passed: u64,
    _slot: Option<StreamSlot>,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.passed += length as u64;
        if self.passed > self.limit {
            return Err(io::Error::other(format!("it expands past {} MiB, the limit for its size", self.limit >> 20)));
        }
        Ok(length)
    }
}
