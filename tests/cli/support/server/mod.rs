//! The tests' HTTP/1.1 server. It listens on loopback, takes one request on each connection, logs it, and passes it to
//! a handler unless a fault is due. The Debian unit tests include this module too, so it uses no other.

mod fault;
mod message;
mod tls;

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

pub use self::fault::{ALWAYS, Fault};
use self::message::Delivery;
pub use self::message::{Reply, Request, percent_decoded};
pub use self::tls::CERTIFICATE;

/// Accepts connections on a loopback port until it is dropped.
pub struct Listener {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(handle: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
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
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the listening thread.
        let _ = TcpStream::connect(self.address);
    }
}

pub type Handler<'a> = dyn Fn(&Request) -> Reply + Send + Sync + 'a;

/// Answers a request, with or without the handler's help, or leaves it to the next interceptor.
type Interceptor = Box<dyn FnMut(&Request, &Handler) -> Option<Reply> + Send>;

#[derive(Default)]
struct State {
    log: Vec<Request>,
    resumed: bool,
}

struct Shared {
    handler: Box<Handler<'static>>,
    interceptors: Mutex<Vec<Interceptor>>,
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Server {
    pub address: SocketAddr,
    shared: Arc<Shared>,
    _listener: Listener,
}

impl Server {
    pub fn http(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Box::new(handler), |shared, mut socket| shared.serve(&mut socket))
    }

    /// With [`CERTIFICATE`].
    pub fn https(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::start(Box::new(handler), |shared, socket| tls::session(socket, |stream| shared.serve(stream)))
    }

    fn start(handler: Box<Handler<'static>>, serve: fn(&Shared, TcpStream) -> io::Result<()>) -> Self {
        let (interceptors, state, changed) = Default::default();
        let shared = Arc::new(Shared { handler, interceptors, state, changed });
        let served = Arc::clone(&shared);
        let listener = Listener::start(move |socket| serve(&served, socket));
        Self { address: listener.address, shared, _listener: listener }
    }

    /// Spoils the next requests whose path contains `part`. Faults take their turns in the order given.
    pub fn fault(&self, part: &str, fault: Fault, mut times: usize) {
        let part = part.to_owned();
        self.shared.interceptors.lock().unwrap().push(Box::new(move |request, handler| {
            (times > 0 && request.resource().contains(&part)).then(|| {
                times -= 1;
                fault.answer(request, handler)
            })
        }));
    }

    /// Replaces all faults with one of the test's own: `answer` gets every request, and the handler.
    pub fn intercept(&self, mut answer: impl FnMut(&Request, &Handler) -> Reply + Send + 'static) {
        let interceptor: Interceptor = Box::new(move |request, handler| Some(answer(request, handler)));
        *self.shared.interceptors.lock().unwrap() = vec![interceptor];
    }

    pub fn clear_faults(&self) {
        self.shared.interceptors.lock().unwrap().clear();
    }

    /// Ends every [`Fault::Pause`].
    pub fn resume(&self) {
        self.shared.state().resumed = true;
        self.shared.changed.notify_all();
    }

    /// The logged requests whose path contains `part`.
    pub fn requests(&self, part: &str) -> Vec<Request> {
        self.shared.state().log.iter().filter(|request| request.resource().contains(part)).cloned().collect()
    }

    pub fn paths(&self) -> Vec<String> {
        self.shared.state().log.iter().map(Request::resource).collect()
    }

    /// Empties the log, and returns `METHOD /path?query` of each request in it.
    pub fn take_requests(&self) -> Vec<String> {
        self.shared.state().log.drain(..).map(|request| format!("{} {}", request.method, request.target)).collect()
    }

    pub fn clear_log(&self) {
        self.shared.state().log.clear();
    }

    pub fn wait_for_request(&self, part: &str) {
        let absent = |state: &mut State| !state.log.iter().any(|request| request.resource().contains(part));
        let waited = self.shared.changed.wait_timeout_while(self.shared.state(), Duration::from_secs(120), absent);
        assert!(!waited.unwrap().1.timed_out(), "nothing asked for {part}");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.resume();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, stream: &mut (impl Read + Write)) -> io::Result<()> {
        let request = Request::read(stream)?;
        let mut interceptors = self.interceptors.lock().unwrap();
        self.state().log.push(request.clone());
        self.changed.notify_all();
        let intercepted = interceptors.iter_mut().find_map(|intercept| intercept(&request, &self.handler));
        let reply = intercepted.unwrap_or_else(|| (self.handler)(&request));
        drop(interceptors);

        let body = if request.method == "HEAD" { &[][..] } else { &reply.body };
        let (first, second) = body.split_at(body.len() / 2);
        if !matches!(reply.delivery, Delivery::HangUp | Delivery::Silence) {
            stream.write_all(&[reply.head().as_bytes(), first].concat())?;
        }
        match reply.delivery {
            Delivery::HangUp | Delivery::Cut => return Ok(()),
            Delivery::Silence | Delivery::Stall => return stream.read(&mut [0]).map(drop),
            Delivery::Pause => drop(self.changed.wait_while(self.state(), |state| !state.resumed)),
            Delivery::Whole => {}
        }
        stream.write_all(second)
    }
}
