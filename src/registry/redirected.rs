//! Reads from a host that a registry redirects to, and that wants a token of its own. This code never sees a login.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::Result;
use oci_client::secrets::RegistryAuth;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode, Url};

use super::challenge::Challenge;
use super::status::error_of;
use super::{locked, login};
use crate::net::{Net, Response};
use crate::support::error::fail;

/// Headers that have worked, by the origin that asked for them and what it asked.
#[derive(Default)]
pub struct AnonymousTokens(Mutex<BTreeMap<(String, Challenge), HeaderValue>>);

impl AnonymousTokens {
    /// Repeats the request that `refusal` answered with 401, at the URL that did so.
    pub fn answer(
        &self,
        net: &Net,
        method: &Method,
        refusal: Response,
        send: impl Fn(RequestBuilder) -> Result<Response>,
    ) -> Result<Response> {
        let Some(challenge @ Challenge::Bearer { .. }) = Challenge::of(&refusal) else { return Ok(refusal) };
        let url = refusal.url().clone();
        let attempt = |token: &HeaderValue| {
            let response = send(net.request(method.clone(), url.as_str())?.header(AUTHORIZATION, token))?;
            anyhow::Ok(
                Some(response).filter(|it| !matches!(it.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)),
            )
        };
        let key = (url.origin().ascii_serialization(), challenge);
        let cached = locked(&self.0).get(&key).cloned();
        if let Some(token) = cached
            && let Some(response) = attempt(&token)?
        {
            return Ok(response);
        }
        if let Some(token) = login::authorize(net, &url, &key.1, &RegistryAuth::Anonymous, pull_scope(&url).as_slice())?
            && let Some(response) = attempt(&token)?
        {
            locked(&self.0).insert(key, token);
            return Ok(response);
        }
        fail!(
            "{}",
            error_of(refusal),
            hint = "the registry redirects there, and no login follows a redirect, so name the image by that host and log in to it"
        )
    }
}

/// For a challenge that names no scope. The other host may know the repository by another name.
fn pull_scope(url: &Url) -> Option<String> {
    let (rest, _) = url.path().strip_prefix("/v2/")?.rsplit_once('/')?;
    let name = rest.strip_suffix("/manifests").or_else(|| rest.strip_suffix("/blobs"))?;
    Some(format!("repository:{name}:pull"))
}
