//! Certificates in PEM.

use pem::{EncodeConfig, LineEnding, Pem};

const TAG: &str = "CERTIFICATE";

/// The DER of each certificate in a file, whatever else it holds. `None` if one is damaged.
pub fn decode(file: &str) -> Option<Vec<Vec<u8>>> {
    // One block at a time, since the crate passes over a block that has no end.
    let begin = format!("-----BEGIN {TAG}-----");
    file.split(&begin).skip(1).map(|block| Some(pem::parse(format!("{begin}{block}")).ok()?.into_contents())).collect()
}

pub fn encode(der: &[u8]) -> String {
    pem::encode_config(&Pem::new(TAG, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}
