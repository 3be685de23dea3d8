//! Reads `WWW-Authenticate` (RFC 9110, section 11.6.1).

use std::collections::BTreeMap;

use reqwest::header::WWW_AUTHENTICATE;

use crate::net::Response;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String>, scope: Option<String> },
}

impl Challenge {
    pub fn of(response: &Response) -> Option<Self> {
        Self::choose(response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok()))
    }

    /// The best challenge of all that the headers offer. Bearer wins: it shows the password to fewer requests.
    pub fn choose<'a>(headers: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        let offers: Vec<Offer> = headers.into_iter().flat_map(offers).collect();
        let bearer = offers.iter().filter(|offer| offer.scheme == "bearer").find_map(|offer| {
            let parameter = |name: &str| offer.parameters.get(name).cloned();
            Some(Self::Bearer { realm: parameter("realm")?, service: parameter("service"), scope: parameter("scope") })
        });
        bearer.or_else(|| offers.iter().any(|offer| offer.scheme == "basic").then_some(Self::Basic))
    }
}

struct Offer {
    scheme: String,
    parameters: BTreeMap<String, String>,
}

fn offers(header: &str) -> Vec<Offer> {
    let mut offers: Vec<Offer> = Vec::new();
    for item in items(header) {
        let (before, value) = item.split_once('=').map_or((&*item, None), |(before, value)| (before, Some(value)));
        let mut words: Vec<String> = before.split_whitespace().map(str::to_ascii_lowercase).collect();
        let name = value.and_then(|_| words.pop());
        offers.extend(words.into_iter().next().map(|scheme| Offer { scheme, parameters: BTreeMap::new() }));
        if let (Some(offer), Some(name), Some(value)) = (offers.last_mut(), name, value) {
            offer.parameters.insert(name, value.trim().to_owned());
        }
    }
    offers
}

/// Splits at the commas outside quotes, and undoes the quoting.
fn items(header: &str) -> Vec<String> {
    let (mut items, mut item, mut quoted) = (Vec::new(), String::new(), false);
    let mut letters = header.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '"' => quoted = !quoted,
            '\\' if quoted => item.extend(letters.next()),
            ',' if !quoted => items.push(std::mem::take(&mut item)),
            _ => item.push(letter),
        }
    }
    items.push(item);
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_legal_form() {
        let bearer = Some(Challenge::Bearer {
            realm: "https://a/t?x=1".to_owned(),
            service: Some("s".to_owned()),
            scope: Some("repository:n:pull,push".to_owned()),
        });
        for headers in [
            &[r#"Bearer realm="https://a/t?x=1",service="s",scope="repository:n:pull,push""#][..],
            &[r#"BEARER  Scope = "repository:n:pull,push" , , service=s, Realm="https://a/\t?x=1""#],
            &[r#"Basic realm="a, Bearer b", bearer realm="https://a/t?x=1",service=s,scope="repository:n:pull,push""#],
            &["Basic", "Negotiate YQ==", r#"Bearer realm="https://a/t?x=1",service=s,scope="repository:n:pull,push""#],
        ] {
            assert_eq!(Challenge::choose(headers.iter().copied()), bearer, "{headers:?}");
        }
        assert_eq!(Challenge::choose([r#"Bearer error="x", basic realm="r""#]), Some(Challenge::Basic));
        assert_eq!(Challenge::choose(["", "=", "\"\\", "Negotiate"]), None);
    }
}
