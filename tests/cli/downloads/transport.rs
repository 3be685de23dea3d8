//! TLS, redirects and SOCKS.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::support::project::Project;
use crate::support::server::{CERTIFICATE, Listener, Reply, Request, Server};

fn fetching(url: &str) -> Project {
    Project::base(&format!("files = [{{ path = '/file', source.url = '{url}' }}]"))
}

fn content(_: &Request) -> Reply {
    Reply::new(200).body("content")
}

#[test]
fn a_private_ca_is_trusted_only_once_it_is_named() {
    let server = Server::https(content);
    let mut project = fetching(&format!("https://{}/file", server.address));
    project.run("lock").fails(1, &["--ca-file"]);
    project.write("ca.pem", std::fs::read(CERTIFICATE).unwrap());
    project.run("lock --ca-file ca.pem").ok();
    if cfg!(target_os = "linux") {
        project.set_env("SSL_CERT_FILE", CERTIFICATE);
        project.run("lock --update").ok();
    }
}

#[test]
fn a_redirect_may_enter_https_but_not_leave_it() {
    let redirect = |to: String| move |_: &Request| Reply::new(302).header("location", &to);
    let secure = Server::https(content);
    let upgrade = Server::http(redirect(format!("https://{}/file", secure.address)));
    let mut project = fetching(&format!("http://{}/file", upgrade.address));
    project.set_env("NODESMITH_CA_FILE", CERTIFICATE);
    assert_eq!(project.build("").amd64().text("/file"), "content");

    project.server.put("/plain", "content");
    let downgrade = Server::https(redirect(project.server.url("/plain")));
    project.base_recipe(&format!("files = [{{ path = '/file', source.url = 'https://{}/' }}]", downgrade.address));
    project.run("lock").fails(1, &["/plain, which is not HTTPS"]);
    assert!(project.server.requests("/plain").is_empty());
}

/// A proxy after RFC 1928 and RFC 1929. It logs what it is asked for, and always connects to `server`.
fn socks5(server: SocketAddr, log: Arc<Mutex<Vec<String>>>) -> Listener {
    fn take(mut stream: &TcpStream, length: u8) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length.into()];
        stream.read_exact(&mut bytes).map(|()| bytes)
    }
    fn counted(stream: &TcpStream) -> io::Result<Vec<u8>> {
        take(stream, take(stream, 1)?[0])
    }
    let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
    Listener::start(move |mut client| {
        assert_eq!(take(&client, 1)?, [5]);
        let mut login = String::new();
        if counted(&client)?.contains(&2) {
            client.write_all(&[5, 2])?;
            assert_eq!(take(&client, 1)?, [1]);
            login = format!("{}:{}@", text(counted(&client)?), text(counted(&client)?));
            client.write_all(&[1, 0])?;
        } else {
            client.write_all(&[5, 0])?;
        }
        let host = match take(&client, 4)?[..] {
            [5, 1, 0, 1] => Ipv4Addr::from(<[u8; 4]>::try_from(take(&client, 4)?).unwrap()).to_string(),
            [5, 1, 0, 3] => text(counted(&client)?),
            ref other => panic!("not a CONNECT: {other:?}"),
        };
        let port = u16::from_be_bytes(take(&client, 2)?.try_into().unwrap());
        log.lock().unwrap().push(format!("{login}{host}:{port}"));
        let server = TcpStream::connect(server)?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &client, &mut &server));
            io::copy(&mut &server, &mut &client).and_then(|_| client.shutdown(Shutdown::Both))
        })
    })
}

#[test]
fn a_socks5_proxy_carries_http_and_https() {
    let (plain, secure) = (Server::http(content), Server::https(content));
    // 0.0.0.0 is not taken for loopback, and needs no name server.
    for (scheme, server, proxy_scheme, login, host) in [
        ("http", &plain, "socks5", "", "0.0.0.0"),
        ("https", &secure, "socks5", "me:hunter2@", "0.0.0.0"),
        ("https", &secure, "socks5h", "", "beyond.test"),
    ] {
        let (log, target) = (Arc::default(), format!("{host}:{}", server.address.port()));
        let proxy = socks5(server.address, Arc::clone(&log));
        let mut project = fetching(&format!("{scheme}://{target}/file"));
        project.set_env("NODESMITH_CA_FILE", CERTIFICATE);
        project.set_env(&format!("{scheme}_proxy"), &format!("{proxy_scheme}://{login}{}", proxy.address));
        assert_eq!(project.build("").amd64().text("/file"), "content");
        assert_eq!(*log.lock().unwrap(), [format!("{login}{target}")]);
    }
}
