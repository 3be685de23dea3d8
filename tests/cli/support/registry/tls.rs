//! HTTPS on loopback. The certificate signs itself, names only `127.0.0.1`, `0.0.0.0` and `beyond.test`, and is trusted
//! only where a test says so. Its key is no secret.
#![expect(deprecated, reason = "the program uses ring too")]

use std::io::{self, Write};
use std::sync::Arc;

use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::http::{Listener, Reply, Request};

pub const CERTIFICATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/support/registry/tls/certificate.pem");

pub fn listen(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Listener {
    let chain = vec![CertificateDer::from_pem_file(CERTIFICATE).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("tls/key.pem")).unwrap();
    let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(builder.with_no_client_auth().with_single_cert(chain, key).unwrap());
    Listener::connections(move |socket| {
        let mut stream =
            StreamOwned::new(ServerConnection::new(Arc::clone(&config)).map_err(io::Error::other)?, socket);
        let request = Request::read(&mut stream)?;
        answer(&request).write(&mut stream, request.method != "HEAD")?;
        stream.conn.send_close_notify();
        stream.flush()
    })
}
