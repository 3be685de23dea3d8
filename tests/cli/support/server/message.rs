//! Requests and replies.

use std::collections::BTreeMap;
use std::io::{self, Read};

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
    pub(super) fn read(stream: &mut impl Read) -> io::Result<Self> {
        let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
        while let length @ 1.. = stream.read(&mut piece)? {
            bytes.extend(&piece[..length]);
            let mut fields = [httparse::EMPTY_HEADER; 64];
            let mut head = httparse::Request::new(&mut fields);
            let httparse::Status::Complete(end) = head.parse(&bytes).map_err(io::Error::other)? else { continue };
            let fields =
                head.headers.iter().map(|it| (it.name.to_lowercase(), str::from_utf8(it.value).unwrap().into()));
            let headers: BTreeMap<String, String> = fields.collect();
            let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
            bytes[end..].chain(stream).read_exact(&mut body)?;
            return Ok(Self { method: head.method.unwrap().into(), target: head.path.unwrap().into(), headers, body });
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }

    /// The client meant another host, and took this server for a proxy.
    pub fn is_proxied(&self) -> bool {
        !self.target.starts_with('/')
    }

    /// The decoded path. A proxy's `http://HOST/PATH` gives `/HOST/PATH`.
    pub fn resource(&self) -> String {
        percent_decoded(self.path().strip_prefix("http:/").unwrap_or(self.path())).replace("/./", "/")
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

/// How much of a reply is sent. The faults of the same names say more.
#[derive(Clone, Copy, Debug, Default)]
pub enum Delivery {
    #[default]
    Whole,
    HangUp,
    Silence,
    Stall,
    Cut,
    Pause,
}

#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub status: u16,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub(super) delivery: Delivery,
}

impl Reply {
    pub fn new(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn hang_up() -> Self {
        Self { delivery: Delivery::HangUp, ..Self::default() }
    }

    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self::new(status).body(serde_json::json!({"errors": [{"code": code, "message": message}]}).to_string())
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.insert(name.to_lowercase(), value.to_string());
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
    pub fn cut_short(self) -> Self {
        Self { delivery: Delivery::Cut, ..self }
    }

    /// The part that a request's `Range` asks for.
    pub fn part_for(mut self, request: &Request) -> Self {
        let range = request.header("range").filter(|_| self.status == 200);
        let length = self.body.len();
        match range.and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()) {
            None => self,
            Some(start) if start >= length => Self::new(416),
            Some(start) => Self { status: 206, body: self.body.split_off(start), ..self }
                .header("content-range", format!("bytes {start}-{}/{length}", length - 1)),
        }
    }

    pub(super) fn head(&self) -> String {
        let mut headers = self.headers.clone();
        headers.entry("content-length".to_owned()).or_insert(self.body.len().to_string());
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("HTTP/1.1 {} \r\nconnection: close\r\n{headers}\r\n", self.status)
    }
}

pub fn percent_decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned()
}
