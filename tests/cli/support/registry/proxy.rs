//! A proxy in front of a registry that breaks down at a chosen request.

use std::io::{self, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Condvar, Mutex};

use super::http::{Listener, Request};

/// How far the chosen request gets. No later one gets anywhere.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    BeforeRequest,
    MidRequest,
    BeforeReply,
}

#[derive(Default)]
struct Plan {
    seen: usize,
    fault: Option<(usize, Cut)>,
    in_flight: usize,
}

pub struct FaultProxy {
    listener: Listener,
    plan: Arc<(Mutex<Plan>, Condvar)>,
}

impl FaultProxy {
    pub fn to(registry: &super::Registry) -> Self {
        let upstream: SocketAddr = registry.host().parse().unwrap();
        let plan = Arc::new((Mutex::new(Plan::default()), Condvar::new()));
        let shared = Arc::clone(&plan);
        let listener = Listener::connections(move |client| {
            let request = Request::read(&client)?.to_bytes();
            let mut plan = shared.0.lock().unwrap();
            let cut = plan.fault.filter(|(at, _)| plan.seen >= *at);
            let cut = cut.map(|(at, cut)| if plan.seen == at { cut } else { Cut::BeforeRequest });
            plan.seen += 1;
            plan.in_flight += 1;
            drop(plan);
            let result = forward(&request, &client, upstream, cut);
            shared.0.lock().unwrap().in_flight -= 1;
            shared.1.notify_all();
            result
        });
        Self { listener, plan }
    }

    pub fn host(&self) -> String {
        self.listener.address.to_string()
    }

    /// Breaks down at the request with this number, counted from 0 and from now.
    pub fn cut_at(&self, request: usize, cut: Cut) {
        self.mend();
        self.plan.0.lock().unwrap().fault = Some((request, cut));
    }

    /// Lets requests through again, once those under way have ended. Returns how many came since the last call.
    pub fn mend(&self) -> usize {
        let mut plan = self.plan.1.wait_while(self.plan.0.lock().unwrap(), |plan| plan.in_flight > 0).unwrap();
        std::mem::take(&mut *plan).seen
    }
}

fn forward(request: &[u8], mut client: &TcpStream, upstream: SocketAddr, cut: Option<Cut>) -> io::Result<()> {
    let sent = match cut {
        Some(Cut::BeforeRequest) => return Ok(()),
        Some(Cut::MidRequest) => &request[..request.len() / 2],
        Some(Cut::BeforeReply) | None => request,
    };
    let mut registry = TcpStream::connect(upstream)?;
    registry.write_all(sent)?;
    registry.shutdown(Shutdown::Write)?;
    if cut.is_some() { io::copy(&mut registry, &mut io::sink()) } else { io::copy(&mut registry, &mut client) }
        .map(drop)
}
