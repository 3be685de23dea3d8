//! Reads the names and files of an image as text, in such a way that writing them back restores every byte.
//!
//! They need not be UTF-8: an old `/etc/passwd` may be Latin-1. As with Python's `surrogateescape`, each invalid byte
//! stands as one reserved character. Rust's strings have no surrogates, so these are Unicode's last 128 code points.

const FIRST_RESERVED: u32 = 0x10_ff80;

pub fn is_reserved(letter: char) -> bool {
    u32::from(letter) >= FIRST_RESERVED
}

pub fn decode(bytes: &[u8]) -> String {
    let escape = |byte: u8| char::from_u32(FIRST_RESERVED + u32::from(byte & 0x7f));
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        if chunk.valid().is_ascii() {
            text.push_str(chunk.valid());
        } else {
            for letter in chunk.valid().chars() {
                match is_reserved(letter) {
                    true => text.extend(letter.to_string().bytes().filter_map(escape)),
                    false => text.push(letter),
                }
            }
        }
        text.extend(chunk.invalid().iter().copied().filter_map(escape));
    }
    text
}

pub fn encode(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for piece in text.split_inclusive(is_reserved) {
        bytes.extend(piece.trim_end_matches(is_reserved).as_bytes());
        bytes.extend(piece.chars().next_back().filter(|last| is_reserved(*last)).map(|last| u32::from(last) as u8));
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives() {
        for bytes in [&b"Ren\xe9 \xff\x80\xf4\x8f"[..], "é\u{10ff7f}\u{10ff80}\u{10ffff}\u{fffd}".as_bytes(), b""] {
            assert_eq!(encode(&decode(bytes)), bytes);
        }
        assert_eq!(decode("René".as_bytes()), "René");
    }
}
