//! Sends authorised requests to one repository.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Error, Result};
use oci_client::errors::OciErrorCode;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode, Url};

use super::challenge::Challenge;
use super::credentials::{self, Credentials};
use super::redirected::AnonymousTokens;
use super::status::{self, errors, explained};
use super::{locked, login};
use crate::image::Repository;
use crate::net::{Response, is_loopback};
use crate::store::Fetcher;
use crate::support::error::{self, Annotate, failure};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Pull,
    Push,
}

/// The registry does not allow a request, even after a fresh login.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refused {
    status: StatusCode,
    message: String,
}

impl Refused {
    /// Whether an error is a 403, which some registries also answer for what does not exist.
    pub fn is_forbidden(error: &Error) -> bool {
        error::find::<Self>(error).is_some_and(|refused| refused.status == StatusCode::FORBIDDEN)
    }
}

pub struct Client {
    pub fetcher: Arc<Fetcher>,
    /// The repository that requests go to: a mirror's, if one is set.
    pub repository: Repository,
    pub access: Access,
    scheme: Mutex<Option<&'static str>>,
    credentials: OnceLock<Credentials>,
    session: Mutex<Session>,
    elsewhere: AnonymousTokens,
}

#[derive(Default)]
struct Session {
    challenge: Option<Challenge>,
    /// Headers that have worked, by their scopes.
    authorizations: BTreeMap<Vec<String>, HeaderValue>,
}

impl Client {
    pub fn new(fetcher: &Arc<Fetcher>, named: &Repository, access: Access) -> Self {
        let (scheme, repository) = (fetcher.net.settings.mirrors.rewrite(&named.to_string()))
            .map(|mirrored| split_scheme(&mirrored))
            // A mirror is for reading. One that changes only the scheme says how to reach the registry itself.
            .filter(|(_, mirror)| access == Access::Pull || mirror == named)
            .unwrap_or_else(|| (None, named.clone()));
        let (credentials, session, elsewhere) = Default::default();
        Self {
            fetcher: Arc::clone(fetcher),
            repository,
            access,
            scheme: Mutex::new(scheme),
            credentials,
            session,
            elsewhere,
        }
    }

    /// The URL of something in the repository, such as `manifests/v1`.
    pub fn url(&self, rest: &str) -> Result<Url> {
        let host = match self.repository.registry.as_str() {
            "docker.io" => "registry-1.docker.io",
            host => host,
        };
        let parse = |scheme: &str| {
            Url::parse(&format!("{scheme}://{host}/v2/{}/{rest}", self.repository.path))
                .with_context(|| format!("`{}` is not a registry's address", crate::net::redact(host)))
        };
        let mut known = locked(&self.scheme);
        let scheme = match *known {
            Some(scheme) => scheme,
            None if parse("https")?.host_str().is_some_and(is_loopback) => *known.insert(self.probe(host)?),
            None => "https",
        };
        parse(scheme)
    }

    /// Finds out whether a registry on this machine speaks TLS. Such a server answers plain HTTP with 400, or hangs up.
    fn probe(&self, host: &str) -> Result<&'static str> {
        let net = &self.fetcher.net;
        let ping = |scheme: &str| net.send(net.request(Method::GET, &format!("{scheme}://{host}/v2/"))?);
        match ping("http") {
            Ok(response) if response.status() != StatusCode::BAD_REQUEST => Ok("http"),
            _ => ping("https").map(|_| "https"),
        }
    }

    /// Sends a request, logging in if the registry asks. Any status is `Ok`, except one that means [`Refused`]
    /// or a limit of Docker Hub's.
    pub fn send(&self, method: Method, url: &Url, fill: impl Fn(RequestBuilder) -> RequestBuilder) -> Result<Response> {
        let net = &self.fetcher.net;
        let send = |request| net.send(fill(request));
        let response = self.exchange(method.clone(), url, None, send)?;
        match response.status() {
            // The registry's own 401 was an error above, so this one is from where a redirect led.
            StatusCode::UNAUTHORIZED if self.access == Access::Pull => {
                self.elsewhere.answer(net, &method, response, send)
            }
            StatusCode::TOO_MANY_REQUESTS if self.is_docker_hub(&response) => Err(self.hub_limit(response)),
            _ => Ok(response),
        }
    }

    /// Like [`Self::send`], but can also ask for pull scope on another repository, which a cross-repository mount needs.
    /// `send` may be called twice.
    pub fn exchange(
        &self,
        method: Method,
        url: &Url,
        also_pull: Option<&str>,
        send: impl Fn(RequestBuilder) -> Result<Response>,
    ) -> Result<Response> {
        let net = &self.fetcher.net;
        let registry = self.url("")?;
        let is_registry = |url: &Url| url.origin() == registry.origin();
        let attempt = |authorization: Option<&HeaderValue>| {
            let request = net.request(method.clone(), url.as_str())?;
            send(authorization.into_iter().fold(request, |request, value| request.header(AUTHORIZATION, value)))
        };
        if !is_registry(url) {
            return attempt(None);
        }
        // A challenge from where a redirect led is not the registry's, and must not get its login.
        let is_refusal =
            |response: &Response| is_registry(response.url()) && matches!(response.status().as_u16(), 401 | 403);

        let scopes = self.scopes(also_pull);
        let cached = locked(&self.session).authorizations.get(&scopes).cloned();
        let response = attempt(cached.as_ref())?;
        if !is_refusal(&response) {
            return Ok(response);
        }
        // ECR answers an expired token with 403 and no challenge, so the last one is kept.
        let Some(challenge) = Challenge::of(&response).or_else(|| locked(&self.session).challenge.clone()) else {
            return Err(self.refusal(response));
        };
        let Some(fresh) = login::authorize(net, &registry, &challenge, &self.credentials().secret, &scopes)? else {
            return Err(self.refusal(response));
        };
        // No other thread has this token yet, so a second refusal cannot mean that it was used up.
        let response = attempt(Some(&fresh))?;
        if is_refusal(&response) {
            return Err(self.refusal(response));
        }
        let mut session = locked(&self.session);
        session.challenge = Some(challenge);
        session.authorizations.insert(scopes, fresh);
        Ok(response)
    }

    fn scopes(&self, also_pull: Option<&str>) -> Vec<String> {
        let actions = if self.access == Access::Push { "pull,push" } else { "pull" };
        let own = format!("repository:{}:{actions}", self.repository.path);
        [own].into_iter().chain(also_pull.map(|path| format!("repository:{path}:pull"))).collect()
    }

    fn credentials(&self) -> &Credentials {
        self.credentials.get_or_init(|| credentials::find(&self.repository, self.fetcher.progress.as_ref()))
    }

    fn refusal(&self, response: Response) -> Error {
        let registry = &self.repository.registry;
        let advice = match &self.credentials().file {
            Some(file) => format!(
                "the login from {} was refused, so check the repository's name and your rights, or run `docker login {registry}`",
                file.display()
            ),
            None => format!("no login is stored, so check the repository's name, or run `docker login {registry}`"),
        };
        Error::new(Refused { status: response.status(), message: status::error_of(response).to_string() }).hint(advice)
    }

    /// The header shows it also behind a proxy that has another name.
    fn is_docker_hub(&self, response: &Response) -> bool {
        self.repository.registry == "docker.io" || response.header("docker-ratelimit-source").is_some()
    }

    /// Docker Hub explains its pull limit, which lasts for hours and so is not retried. A bare 429 is its limit on
    /// bursts of requests, which passes.
    fn hub_limit(&self, mut response: Response) -> Error {
        let errors = errors(&mut response);
        let failure = explained(&response, &errors);
        let used_up = response.header("ratelimit-remaining").is_some_and(|left| left.split(';').next() == Some("0"));
        if self.access == Access::Push || !(used_up || errors.iter().any(|it| it.code == OciErrorCode::Toomanyrequests))
        {
            return failure;
        }
        let advice = match self.credentials().file {
            Some(_) => "your account, so wait".to_owned(),
            None => format!("anonymous users of this network, so run `docker login {}`", self.repository.registry),
        };
        // A new error, since the status alone would be retried.
        failure!("{failure}", hint = "this is Docker Hub's pull limit for {advice}, or use --mirror docker.io=MIRROR")
    }
}

fn split_scheme(mirrored: &str) -> (Option<&'static str>, Repository) {
    let (scheme, rest) = match mirrored.split_once("://") {
        Some((scheme, rest)) => (Some(if scheme.eq_ignore_ascii_case("http") { "http" } else { "https" }), rest),
        None => (None, mirrored),
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    // A registry's login comes from `docker login` alone.
    let registry = authority.rsplit('@').next().unwrap_or(authority);
    (scheme, Repository { registry: registry.to_owned(), path: path.to_owned() })
}
