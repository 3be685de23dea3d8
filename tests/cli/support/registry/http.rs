//! Just enough HTTP/1.1 for a registry that can also misbehave: one request on each connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use reqwest::Url;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(stream: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        // A TLS handshake has no line end to wait for.
        if !reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let lines = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let lines: Vec<String> = lines.collect::<io::Result<_>>()?;
        let mut words = lines[0].split(' ').map(str::to_owned);
        let fields = lines[1..].iter().filter_map(|line| line.split_once(':'));
        let headers: BTreeMap<_, _> =
            fields.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        Ok(Self { method: words.next().unwrap(), target: words.next().unwrap_or_default(), headers, body })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        [format!("{} {} HTTP/1.1\r\n{headers}\r\n", self.method, self.target).as_bytes(), &self.body].concat()
    }

    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// Every value of a parameter of the query, or of a form.
    pub fn parameters(&self, name: &str) -> Vec<String> {
        let is_form = self.header("content-type") == Some("application/x-www-form-urlencoded");
        let target = if is_form { format!("/?{}", String::from_utf8_lossy(&self.body)) } else { self.target.clone() };
        let url = Url::parse(&format!("http://localhost{target}")).unwrap();
        url.query_pairs().filter(|(key, _)| key == name).map(|(_, value)| value.into_owned()).collect()
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        self.parameters(name).pop()
    }

    /// Whether it has this method, and this text in its path or query.
    pub fn is(&self, method: &str, part: &str) -> bool {
        self.method == method && self.target.contains(part)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// 0 hangs up without a word.
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn hang_up() -> Self {
        Self::new(0)
    }

    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::new(status).body(serde_json::json!({"errors": [{"code": code, "message": message}]}).to_string())
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.remove(name);
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Promises the whole body, and sends half.
    pub fn cut_short(mut self) -> Self {
        let length = self.body.len();
        self.body.truncate(length / 2);
        self.header("content-length", length)
    }

    pub fn write(mut self, mut stream: impl Write, with_body: bool) -> io::Result<()> {
        if self.status == 0 {
            return Ok(());
        }
        self.headers.entry("content-length".to_owned()).or_insert(self.body.len().to_string());
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        stream.write_all(format!("HTTP/1.1 {} -\r\nconnection: close\r\n{headers}\r\n", self.status).as_bytes())?;
        stream.write_all(if with_body { &self.body } else { &[] })
    }
}

/// Listens on a loopback port until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Listener {
    pub fn connections(handle: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        let listener = Self { address: socket.local_addr().unwrap(), stopped: Arc::default() };
        let (stopped, handle) = (Arc::clone(&listener.stopped), Arc::new(handle));
        thread::spawn(move || {
            for stream in socket.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let handle = Arc::clone(&handle);
                thread::spawn(move || stream.set_nodelay(true).and_then(|()| handle(stream)));
            }
        });
        listener
    }

    pub fn requests(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::connections(move |stream| {
            let request = Request::read(&stream)?;
            answer(&request).write(&stream, request.method != "HEAD")
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}
