//! Turns a registry's challenge and the user's credentials into an `Authorization` header.

use std::io::Cursor;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use oci_client::secrets::RegistryAuth;
use reqwest::header::HeaderValue;
use reqwest::{Method, Url};
use serde::Deserialize;

use super::challenge::Challenge;
use crate::net::{Net, Response, Transient, is_loopback, redact};
use crate::support::error::fail;
use crate::support::files;

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// `None` if these credentials are of no use to this registry.
pub fn authorize(
    net: &Net,
    registry: &Url,
    challenge: &Challenge,
    secret: &RegistryAuth,
    scopes: &[String],
) -> Result<Option<HeaderValue>> {
    let header = match (challenge, secret) {
        (Challenge::Basic, RegistryAuth::Basic(user, password)) => {
            Some(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}"))))
        }
        (Challenge::Basic, _) => None,
        (Challenge::Bearer { realm, service, scope }, _) => {
            let realm = registry.join(realm).context("the registry names a token service that is no URL")?;
            if *secret != RegistryAuth::Anonymous && !may_see_secrets(&realm, registry) {
                fail!(
                    "the registry wants the login sent unencrypted to {}",
                    redact(realm.as_str()),
                    hint = "have it use HTTPS"
                );
            }
            let mut scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
            // A proxy may know the repository by another name.
            let demanded = scope.iter().flat_map(|scope| scope.split_whitespace());
            let others: Vec<&str> =
                demanded.filter(|demanded| !scopes.iter().any(|ours| covers(ours, demanded))).collect();
            scopes.extend(others);
            token(ask_for_token(net, &realm, service.as_deref(), secret, &scopes)?)?
                .map(|token| format!("Bearer {token}"))
        }
    };
    let Some(header) = header else { return Ok(None) };
    let mut header = HeaderValue::try_from(header).map_err(|_| anyhow!("the token service sent a malformed token"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

fn may_see_secrets(realm: &Url, registry: &Url) -> bool {
    let local = |url: &Url| url.host_str().is_some_and(is_loopback);
    let same_host = realm.host() == registry.host() || (local(realm) && local(registry));
    realm.scheme() == "https" || (registry.scheme() == "http" && same_host)
}

/// Whether one `repository:NAME:ACTIONS` allows all that another does.
fn covers(ours: &str, theirs: &str) -> bool {
    ours.rsplit_once(':').zip(theirs.rsplit_once(':')).is_some_and(|((our_name, allowed), (their_name, wanted))| {
        our_name == their_name && wanted.split(',').all(|action| allowed.split(',').any(|ours| ours == action))
    })
}

fn ask_for_token(
    net: &Net,
    realm: &Url,
    service: Option<&str>,
    secret: &RegistryAuth,
    scopes: &[&str],
) -> Result<Response> {
    let joined = scopes.join(" ");
    let mut fields: Vec<(&str, &str)> = service.map(|service| ("service", service)).into_iter().collect();
    if let RegistryAuth::Bearer(identity) = secret {
        fields.extend([("grant_type", "refresh_token"), ("refresh_token", identity), ("client_id", "nodesmith")]);
        fields.push(("scope", &joined));
        let form = net.request(Method::POST, realm.as_str())?.form(&fields).build()?;
        let body = form.body().and_then(reqwest::Body::as_bytes).unwrap_or_default().to_vec();
        let (request, size) = (net.request(Method::POST, realm.as_str())?.headers(form.headers().clone()), body.len());
        // As an upload, because that follows no redirect: the secret is in the body.
        return net.upload(request, Cursor::new(body), size as u64);
    }
    fields.extend(scopes.iter().map(|scope| ("scope", *scope)));
    let request = net.request(Method::GET, realm.as_str())?.query(&fields);
    net.send(match secret {
        RegistryAuth::Basic(user, password) => request.basic_auth(user, Some(password)),
        _ => request,
    })
}

/// No error quotes the reply, which may hold a token.
fn token(response: Response) -> Result<Option<String>> {
    // OAuth answers 400 to a refresh token that it does not know.
    if matches!(response.status().as_u16(), 400 | 401 | 403) {
        return Ok(None);
    }
    let service = redact(response.url().as_str());
    let grant = serde_json::from_slice::<Grant>(&files::read_document(response.successful()?)?).ok();
    let token =
        grant.and_then(|grant| grant.token.into_iter().chain(grant.access_token).find(|token| !token.is_empty()));
    Ok(Some(token.ok_or_else(|| Transient::new(format!("{service} sent no token")))?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_never_less_protected_than_the_registry() {
        for (realm, registry, allowed) in [
            ("https://auth.example", "https://r.example", true),
            ("http://r.example", "https://r.example", false),
            ("http://r.example:81", "http://r.example", true),
            ("http://auth.example", "http://r.example", false),
            ("http://localhost:1", "http://127.0.0.1:2", true),
        ] {
            assert_eq!(may_see_secrets(&realm.parse().unwrap(), &registry.parse().unwrap()), allowed, "{realm}");
        }
    }
}
