//! The faults that have a name. [`super::Server::intercept`] makes any other.

use super::{Delivery, Handler, Reply, Request};

pub const ALWAYS: usize = usize::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Answers as usual, so that the next fault comes later.
    Spared,
    Status(u16),
    /// Hangs up, and the handler sees nothing.
    LostRequest,
    /// Hangs up, and the handler sees half of the request's body, if it has one.
    HalfRequest,
    /// Hangs up once the handler has done its work.
    LostReply,
    /// Says nothing, until the client leaves.
    Silence,
    /// Sends half of the body and then nothing, until the client leaves.
    Stall,
    /// Sends half of the body and hangs up.
    Cut,
    /// Sends half of the body, and the rest after [`super::Server::resume`].
    Pause,
    IgnoreRange,
    /// An HTML form, with status 200.
    LoginPage,
    /// Changes the last byte.
    Corrupt,
}

impl Fault {
    pub fn answer(self, request: &Request, handler: &Handler) -> Reply {
        let mut request = request.clone();
        let delivery = match self {
            Self::Status(status) => return Reply::new(status),
            Self::LoginPage => {
                let page = "<!DOCTYPE html>\n<form>Please sign in</form>\n";
                return Reply::new(200).header("content-type", "text/html").body(page);
            }
            Self::HalfRequest if !request.body.is_empty() => {
                request.body.truncate(request.body.len() / 2);
                Delivery::HangUp
            }
            Self::LostRequest | Self::HalfRequest => return Reply::hang_up(),
            Self::IgnoreRange => {
                request.headers.remove("range");
                Delivery::Whole
            }
            Self::Spared | Self::Corrupt => Delivery::Whole,
            Self::LostReply => Delivery::HangUp,
            Self::Silence => Delivery::Silence,
            Self::Stall => Delivery::Stall,
            Self::Cut => Delivery::Cut,
            Self::Pause => Delivery::Pause,
        };
        let mut reply = Reply { delivery, ..handler(&request) };
        if let (Self::Corrupt, Some(last)) = (self, reply.body.last_mut()) {
            *last ^= 1;
        }
        reply
    }
}
