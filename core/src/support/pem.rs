//! Certificates in PEM and DER. No part of a bundle is passed over that may have been meant as one.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pem::{EncodeConfig, LineEnding, Pem};
use regex::Regex;

use super::text;

const TAG: &str = "CERTIFICATE";
const DASHES: &str = "-----";
const SEQUENCE: u8 = 0x30;
/// The DER of the object identifiers of `serverAuth` and `anyExtendedKeyUsage`.
const SERVER_USES: [&[u8]; 2] = [b"\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x01", b"\x06\x04\x55\x1d\x25\x00"];

/// Also matches a marker that has lost dashes, or whose dashes a word processor has replaced.
static MARKER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new("([-\u{2010}-\u{2015}]{0,5}) ?(BEGIN|END) ([A-Z0-9]+(?: [A-Z0-9]+)*) ?([-\u{2010}-\u{2015}]{0,5})").ok()
});

/// The DER of each certificate in a PEM text. Keys, revocation lists and comments are left behind.
pub fn decode(file: &str) -> Result<Vec<Vec<u8>>> {
    let at = |offset: usize, cause: &str| anyhow!("line {}: {cause}", text::line_at(file, offset));
    let outside = |start: usize, end: usize| match stray_base64(file.get(start..end).unwrap_or_default()) {
        Some(offset) => Err(at(start + offset, "this looks like a certificate, but has no BEGIN line")),
        None => Ok(()),
    };
    let (mut found, mut open, mut done) = (Vec::new(), None, 0);
    for marker in MARKER.iter().flat_map(|marker| marker.captures_iter(file)) {
        let (whole, (written, [before, word, label, after])) = (marker.get_match(), marker.extract());
        if before.is_empty() && after.is_empty() {
            continue;
        }
        if written != format!("{DASHES}{word} {label}{DASHES}") {
            return Err(at(whole.start(), &format!("it should read {DASHES}{word} {label}{DASHES}")));
        }
        match (word, open.take()) {
            ("BEGIN", None) => open = outside(done, whole.start()).map(|()| Some((label, whole.start())))?,
            ("END", Some((begun, start))) if begun == label => {
                found.extend(
                    block(label, file.get(done..whole.start()).unwrap_or_default())
                        .map_err(|error| at(start, &error.to_string()))?,
                );
            }
            (_, Some((_, start))) => return Err(at(start, "this block has no END line of the same name")),
            (_, None) => return Err(at(whole.start(), "this block has no BEGIN line")),
        }
        done = whole.end();
    }
    match open {
        Some((_, start)) => Err(at(start, "this block has no END line")),
        None => outside(done, file.len()).map(|()| found),
    }
}

/// The base64 of any sequence of 256 bytes or more starts with `MI`.
fn stray_base64(text: &str) -> Option<usize> {
    let is_base64 = |line: &str| line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let line = text.lines().map(str::trim).find(|line| line.len() >= 60 && line.starts_with("MI") && is_base64(line));
    text.find(line?)
}

fn block(label: &str, body: &str) -> Result<Vec<Vec<u8>>> {
    if ["KEY", "PARAMETERS", "CRL", "REQUEST"].iter().any(|ending| label.ends_with(ending)) {
        return Ok(Vec::new());
    }
    if ![TAG, "X509 CERTIFICATE", "TRUSTED CERTIFICATE"].contains(&label) {
        bail!("a {label} block cannot be read");
    }
    let Ok(bytes) = STANDARD.decode(body.split_whitespace().collect::<String>()) else {
        bail!("this certificate's base64 is damaged")
    };
    match split_certificate(&bytes) {
        Some((der, trust)) if label.starts_with("TRUSTED") && trusts_servers(trust) => Ok(vec![der.to_vec()]),
        Some(_) if label.starts_with("TRUSTED") => {
            bail!("this certificate is marked as not trusted for some use, which a plain bundle cannot say")
        }
        _ => from_der(&bytes).ok_or_else(|| anyhow!("this certificate is damaged")),
    }
}

/// Certificates in DER, one after another.
pub fn from_der(mut bytes: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut found = Vec::new();
    while found.is_empty() || !bytes.trim_ascii().is_empty() {
        let (der, rest) = split_certificate(bytes)?;
        found.push(der.to_vec());
        bytes = rest;
    }
    Some(found)
}

/// A certificate is a sequence that starts with a sequence; a key starts with a number.
fn split_certificate(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (SEQUENCE, [SEQUENCE, ..], rest) = element(bytes)? else { return None };
    Some(bytes.split_at(bytes.len() - rest.len()))
}

/// OpenSSL appends a sequence with the uses that are trusted, under tag 0 those that are rejected, and names.
fn trusts_servers(settings: &[u8]) -> bool {
    let Some((SEQUENCE, mut fields, _)) = element(settings) else { return settings.is_empty() };
    while let Some((tag, uses, rest)) = element(fields) {
        let has_server = SERVER_USES.iter().any(|id| uses.windows(id.len()).any(|window| window == *id));
        if (tag == SEQUENCE && !has_server) || (tag == 0xa0 && !uses.is_empty()) {
            return false;
        }
        fields = rest;
    }
    true
}

/// The tag and content of the first element of DER, and what follows it.
fn element(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (&[tag, short], rest) = bytes.split_first_chunk()?;
    let (digits, rest) = rest.split_at_checked(usize::from(short.saturating_sub(0x80)))?;
    let long = || digits.iter().try_fold(0_usize, |sum, digit| Some(sum.checked_mul(256)? + usize::from(*digit)));
    let (content, rest) = rest.split_at_checked(if short < 0x80 { short.into() } else { long()? })?;
    Some((tag, content, rest))
}

pub fn encode(der: &[u8]) -> String {
    pem::encode_config(&Pem::new(TAG, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEM: &str = include_str!("../debian/tests/certificate.pem");

    fn trusted(settings: &[u8]) -> String {
        encode(&[&decode(PEM).unwrap()[0], settings].concat()).replace(TAG, "TRUSTED CERTIFICATE")
    }

    #[test]
    fn reads_every_spelling_of_a_certificate() {
        let der = decode(PEM).unwrap().remove(0);
        let for_servers = [b"\x30\x0c\x30\x0a", SERVER_USES[0]].concat();
        let key = "# THE END OF IT\n-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4\n-----END EC PRIVATE KEY-----\n";
        let old = PEM.replace(TAG, "X509 CERTIFICATE");
        for second in [trusted(b""), trusted(&for_servers), old, PEM.replace('\n', " "), format!("{key}{PEM}")] {
            assert_eq!(decode(&format!("{}{second}", PEM.trim_end())).unwrap(), [der.clone(), der.clone()]);
        }
        assert_eq!(from_der(&der.repeat(2)).unwrap(), [der.clone(), der]);
    }

    #[test]
    fn names_the_line_of_what_it_cannot_take() {
        let lines: Vec<&str> = PEM.lines().collect();
        let (body, last) = (lines[1..lines.len() - 1].join("\n"), lines.len() + 1);
        for (block, line) in [
            (PEM.replacen('-', "", 1), 2),
            (PEM.replacen(DASHES, "\u{2014}\u{2013}", 1), 2),
            (PEM.replace("-----END", "----END"), last),
            (PEM.replace(TAG, "PKCS7"), 2),
            (PEM.replace(lines[2], ""), 2),
            (lines[..4].join("\n"), 2),
            (lines[1..].join("\n"), last - 1),
            (body, 2),
            (trusted(&[b"\x30\x0c\xa0\x0a", SERVER_USES[0]].concat()), 2),
            (trusted(b"\x30\x0c\x30\x0a\x06\x08\x2b\x06\x01\x05\x05\x07\x03\x04"), 2),
        ] {
            let error = decode(&format!("# Ours\n{block}\n{PEM}")).unwrap_err().to_string();
            assert!(error.starts_with(&format!("line {line}: ")), "{error}\n{block}");
        }
    }
}
