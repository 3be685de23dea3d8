//! The number by which OpenSSL finds a certificate in a directory: what `openssl x509 -subject_hash` prints.

use sha1::{Digest, Sha1};

const UTF8_STRING: u8 = 0x0c;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const VERSION: u8 = 0xa0;

/// `None` if the DER is no certificate.
pub fn subject_hash(certificate: &[u8]) -> Option<u32> {
    let (_, signed) = *elements(elements(certificate)?.first()?.1)?.first()?;
    // The serial number, the algorithm, the issuer and the validity come first.
    let (_, subject) = elements(signed)?.into_iter().filter(|(tag, _)| *tag != VERSION).nth(4)?;
    let mut canonical = Vec::new();
    for (_, set) in elements(subject)? {
        let attributes = elements(set)?.into_iter().map(|(_, attribute)| canonical_attribute(attribute));
        let mut attributes = attributes.collect::<Option<Vec<_>>>()?;
        attributes.sort();
        canonical.extend(encode(SET, &attributes.concat()));
    }
    Some(u32::from_le_bytes(*Sha1::digest(&canonical).first_chunk()?))
}

/// Text of any encoding becomes lower-case UTF-8 with single spaces.
fn canonical_attribute(attribute: &[u8]) -> Option<Vec<u8>> {
    let [(id_tag, id), (tag, value)] = elements(attribute)?[..] else { return None };
    let decode = |width: usize| -> Option<String> {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, byte| number << 8 | u32::from(*byte));
        value.chunks(width).map(|bytes| char::from_u32(number(bytes))).collect()
    };
    let text = match tag {
        UTF8_STRING => String::from_utf8(value.to_vec()).ok(),
        // PrintableString, T61String, IA5String and VisibleString; BMPString; UniversalString.
        0x13 | 0x14 | 0x16 | 0x1a => decode(1),
        0x1e => decode(2),
        0x1c => decode(4),
        _ => return Some(encode(SEQUENCE, attribute)),
    };
    let text = text?.split_ascii_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
    Some(encode(SEQUENCE, &[encode(id_tag, id), encode(UTF8_STRING, text.as_bytes())].concat()))
}

/// Splits DER into the tags and contents of its outermost elements.
fn elements(mut der: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut elements = Vec::new();
    while let [tag, first, rest @ ..] = der {
        let (length, rest) = match usize::from(*first) {
            short @ ..=0x7f => (short, rest),
            long @ 0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(long - 0x80)?;
                (digits.iter().fold(0, |length, digit| length << 8 | usize::from(*digit)), rest)
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length)?;
        elements.push((*tag, content));
        der = rest;
    }
    Some(elements)
}

fn encode(tag: u8, content: &[u8]) -> Vec<u8> {
    let length = match u8::try_from(content.len()) {
        Ok(short @ ..0x80) => vec![short],
        _ => {
            let digits: Vec<u8> = content.len().to_be_bytes().into_iter().skip_while(|digit| *digit == 0).collect();
            [vec![0x80 | digits.len() as u8], digits].concat()
        }
    };
    [&[tag], &length[..], content].concat()
}
