//! A file server on loopback that logs its requests and fails on demand.
//!
//! It stands in for many hosts: wherever a path is taken, `https://HOST/PATH` means `/HOST/PATH`.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Status(u16),
    /// Says nothing, until the client leaves.
    Silence,
    /// Sends half of the body and then nothing, until the client leaves.
    Stall,
    /// Sends half of the body and hangs up.
    Cut,
    /// Sends half of the body, and the rest after [`Server::resume`].
    Pause,
    IgnoreRange,
    /// An HTML form, with status 200.
    LoginPage,
    /// Changes the last byte.
    Corrupt,
}

pub const ALWAYS: usize = usize::MAX;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Decoded, and without the query.
    pub path: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The client meant another host, and took this server for a proxy. Nothing is ever passed on.
    pub proxied: bool,
}

#[derive(Clone)]
struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: Arc<[u8]>,
}

#[derive(Clone, Default)]
pub struct Site(BTreeMap<String, Reply>);

#[derive(Default)]
struct State {
    site: Site,
    faults: Vec<(String, Fault, usize)>,
    log: Vec<Request>,
    resumed: bool,
    stopped: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Server {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

impl Server {
    pub fn start() -> Self {
        Self::serving(Site::default())
    }

    pub fn serving(site: Site) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        server.state().site = site;
        let shared = Arc::clone(&server.shared);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.state().stopped) {
                let shared = Arc::clone(&shared);
                thread::spawn(move || shared.answer(stream));
            }
        });
        server
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state()
    }

    pub fn site(&self) -> Site {
        self.state().site.clone()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{}", self.address, local(path))
    }

    pub fn put(&self, path: &str, body: impl AsRef<[u8]>) {
        self.put_reply(path, 200, &[("Content-Type", "application/octet-stream")], body.as_ref());
    }

    pub fn put_reply(&self, path: &str, status: u16, headers: &[(&str, &str)], body: &[u8]) {
        self.state().site.0.insert(local(path), Reply::new(status, headers, body));
    }

    /// As release hosts do: the file itself is at a signed URL, here below `/cdn` and under another name.
    pub fn put_behind_redirect(&self, path: &str, body: impl AsRef<[u8]>) {
        let target = format!("/cdn/{}", super::sha256(body.as_ref()));
        self.put_reply(path, 302, &[("Location", &format!("{target}?signature=short-lived"))], &[]);
        self.put(&target, body);
    }

    /// What a client would get, after redirects.
    pub fn get(&self, path: &str) -> Vec<u8> {
        let reply = self.state().site.0.get(&local(path)).cloned().unwrap_or_else(|| panic!("{path} is not served"));
        match reply.headers.iter().find(|(name, _)| name == "Location") {
            Some((_, target)) => self.get(target.split('?').next().unwrap()),
            None => reply.body.to_vec(),
        }
    }

    /// Stops serving every path that contains `part`.
    pub fn remove(&self, part: &str) {
        self.state().site.0.retain(|path, _| !path.contains(part));
    }

    /// Spoils the next requests whose path contains `part`. Faults take their turns in the order given.
    pub fn fault(&self, part: &str, fault: Fault, times: usize) {
        self.state().faults.push((part.into(), fault, times));
    }

    pub fn clear_faults(&self) {
        self.state().faults.clear();
    }

    pub fn resume(&self) {
        self.state().resumed = true;
        self.shared.changed.notify_all();
    }

    /// The logged requests whose path contains `part`.
    pub fn requests(&self, part: &str) -> Vec<Request> {
        self.state().log.iter().filter(|request| request.path.contains(part)).cloned().collect()
    }

    pub fn paths(&self) -> Vec<String> {
        self.state().log.iter().map(|request| request.path.clone()).collect()
    }

    pub fn clear_log(&self) {
        self.state().log.clear();
    }

    pub fn wait_for_request(&self, part: &str) {
        let absent = |state: &mut State| !state.log.iter().any(|request| request.path.contains(part));
        let waited = self.shared.changed.wait_timeout_while(self.state(), Duration::from_secs(120), absent).unwrap().1;
        assert!(!waited.timed_out(), "nothing asked for {part}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state().stopped = true;
        self.resume();
        // Wakes the listening thread.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        let request = read_request(&stream)?;
        let (reply, fault) = self.look_up(&request);
        let Reply { status, headers, body } = reply.spoiled(fault).part_for(&request, fault);
        let wait_for_client = |stream: &mut TcpStream| stream.read(&mut [0]).map(drop);
        if fault == Some(Fault::Silence) {
            return wait_for_client(&mut stream);
        }

        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head =
            format!("HTTP/1.1 {status} \r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        let (first, second) = if request.method == "HEAD" { Default::default() } else { body.split_at(body.len() / 2) };
        stream.set_nodelay(true)?;
        stream.write_all(&[head.as_bytes(), first].concat())?;
        match fault {
            Some(Fault::Cut) => return Ok(()),
            Some(Fault::Stall) => return wait_for_client(&mut stream),
            Some(Fault::Pause) => drop(self.changed.wait_while(self.state(), |state| !state.resumed)),
            _ => {}
        }
        stream.write_all(second)
    }

    fn look_up(&self, request: &Request) -> (Reply, Option<Fault>) {
        let mut state = self.state();
        state.log.push(request.clone());
        self.changed.notify_all();
        let due = state.faults.iter_mut().find(|(part, _, left)| *left > 0 && request.path.contains(part));
        let fault = due.map(|(_, fault, left)| {
            *left -= 1;
            *fault
        });
        let reply = state.site.0.get(&request.path).filter(|_| matches!(&*request.method, "GET" | "HEAD"));
        (reply.cloned().unwrap_or_else(|| Reply::new(404, &[], b"")), fault)
    }
}

impl Reply {
    fn new(status: u16, headers: &[(&str, &str)], body: &[u8]) -> Self {
        let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Self { status, headers, body: body.into() }
    }

    fn spoiled(self, fault: Option<Fault>) -> Self {
        match (fault, self.body.split_last()) {
            (Some(Fault::Status(status)), _) => Self::new(status, &[], b""),
            (Some(Fault::LoginPage), _) => {
                Self::new(200, &[("Content-Type", "text/html")], b"<!DOCTYPE html>\n<form>Please sign in</form>\n")
            }
            (Some(Fault::Corrupt), Some((last, rest))) => Self { body: [rest, &[last ^ 1]].concat().into(), ..self },
            _ => self,
        }
    }

    fn part_for(mut self, request: &Request, fault: Option<Fault>) -> Self {
        let range = request.headers.get("range").filter(|_| self.status == 200 && fault != Some(Fault::IgnoreRange));
        let Some(start) = range.and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()) else {
            return self;
        };
        let length = self.body.len();
        if start >= length {
            return Self::new(416, &[], b"");
        }
        self.headers.push(("Content-Range".into(), format!("bytes {start}-{}/{length}", length - 1)));
        Self { status: 206, body: self.body[start..].into(), ..self }
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    // Hangs up on a TLS greeting, in which no end of line need ever come.
    if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let lines: Vec<String> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let [method, target, _] = lines[0].split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let headers = lines[1..].iter().filter_map(|line| line.split_once(':'));
    Ok(Request {
        method: method.into(),
        path: percent_decoded(&local(target.split('?').next().unwrap())).replace("/./", "/"),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect(),
        proxied: !target.starts_with('/'),
    })
}

pub fn percent_decoded(path: &str) -> String {
    let mut pieces = path.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap());
    for piece in pieces {
        bytes.push(u8::from_str_radix(&piece[..2], 16).unwrap());
        bytes.extend(piece[2..].bytes());
    }
    String::from_utf8(bytes).unwrap()
}

fn local(url: &str) -> String {
    url.split_once("://").map_or_else(|| url.to_owned(), |(_, rest)| format!("/{rest}"))
}
