//! HTTPS on loopback. The certificate signs itself, names only `127.0.0.1`, `0.0.0.0` and `beyond.test`, and is trusted
//! only where a test says so. Its key is no secret.
#![expect(deprecated, reason = "the program uses ring too")]

use std::io::{self, Write};
use std::net::TcpStream;

use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const CERTIFICATE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/support/server/tls/certificate.pem");

type Stream = StreamOwned<ServerConnection, TcpStream>;

pub fn session(socket: TcpStream, serve: impl FnOnce(&mut Stream) -> io::Result<()>) -> io::Result<()> {
    let chain = vec![CertificateDer::from_pem_file(CERTIFICATE).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(include_bytes!("tls/key.pem")).unwrap();
    let builder = ServerConfig::builder_with_provider(ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let config = builder.with_no_client_auth().with_single_cert(chain, key).unwrap();
    let mut stream = StreamOwned::new(ServerConnection::new(config.into()).unwrap(), socket);
    serve(&mut stream)?;
    stream.conn.send_close_notify();
    stream.flush()
}
