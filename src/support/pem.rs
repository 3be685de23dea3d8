//! Certificates in PEM.

use base64::prelude::*;

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// The DER of each certificate in a text, whatever else it holds. `None` if one is damaged.
pub fn decode(text: &str) -> Option<Vec<Vec<u8>>> {
    let decode =
        |block: &str| BASE64_STANDARD.decode(block.split_once(END)?.0.split_whitespace().collect::<String>()).ok();
    text.split(BEGIN).skip(1).map(decode).collect()
}

pub fn encode(der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("{BEGIN}\n{lines}{END}\n")
}
