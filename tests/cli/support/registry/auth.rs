//! The ways in which a registry asks who is there.

use std::collections::BTreeMap;

use base64::Engine;

use crate::support::server::{Reply, Request};

pub const USER: &str = "releaser";
pub const PASSWORD: &str = "pa55:w0rd-secret";
pub const IDENTITY_TOKEN: &str = "identity+secret";

#[derive(Clone, Copy, Debug, Default)]
pub enum Auth {
    #[default]
    Open,
    Basic,
    /// Opaque tokens, each good for `uses` requests and then refused with the status `expired`. Anyone may pull.
    Bearer {
        uses: usize,
        expired: u16,
    },
}

/// `USER:PASSWORD` as a config file and a header have it.
pub fn encoded_login() -> String {
    base64::engine::general_purpose::STANDARD.encode(format!("{USER}:{PASSWORD}"))
}

/// Each token's scopes, and how often it was used.
#[derive(Default)]
pub struct Tokens(BTreeMap<String, (Vec<String>, usize)>);

impl Tokens {
    pub fn grant(&mut self, request: &Request) -> Reply {
        let by_oauth = request.method == "POST";
        let known = match by_oauth {
            true => request.parameter("refresh_token").map(|token| token == IDENTITY_TOKEN),
            false => request.header("authorization").map(is_login),
        };
        if known == Some(false) || request.parameter("service").as_deref() != Some("mock") {
            return Reply::error(401, "UNAUTHORIZED", "wrong login");
        }
        let asked = request.parameters("scope").join(" ");
        let scopes =
            asked.split(' ').map(|scope| if known.is_some() { scope } else { scope.trim_end_matches(",push") });
        let token = format!("opaque-secret-{}", self.0.len());
        self.0.insert(token.clone(), (scopes.map(str::to_owned).collect(), 0));
        Reply::new(200).body(format!(r#"{{"{}": "{token}"}}"#, if by_oauth { "access_token" } else { "token" }))
    }

    pub fn refusal(&mut self, auth: Auth, request: &Request, repository: &str) -> Option<Reply> {
        let header = request.header("authorization").unwrap_or_default();
        let challenge =
            |text: String| Reply::error(401, "UNAUTHORIZED", "who are you").header("www-authenticate", text);
        let (uses, expired) = match auth {
            Auth::Open => return None,
            Auth::Basic => return (!is_login(header)).then(|| challenge(r#"Basic realm="mock""#.to_owned())),
            Auth::Bearer { uses, expired } => (uses, expired),
        };
        let actions = if matches!(&*request.method, "GET" | "HEAD") { "pull" } else { "pull,push" };
        let mut needed = vec![format!("repository:{repository}:{actions}")];
        needed.extend(request.parameter("from").map(|from| format!("repository:{from}:pull")));
        let realm = format!("http://{}/token", request.header("host").unwrap());
        let ask = Some(challenge(format!(r#"Bearer realm="{realm}",service="mock",scope="{}""#, needed[0])));
        let Some((scopes, used)) = self.0.get_mut(header.trim_start_matches("Bearer ")) else { return ask };
        *used += 1;
        if *used > uses {
            return if expired == 401 { ask } else { Some(Reply::error(expired, "DENIED", "the token has expired")) };
        }
        ask.filter(|_| !needed.iter().all(|needed| scopes.iter().any(|scope| scope.starts_with(needed))))
    }
}

fn is_login(header: &str) -> bool {
    header == format!("Basic {}", encoded_login())
}
