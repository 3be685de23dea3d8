//! Reads `WWW-Authenticate` (RFC 9110, section 11.6.1).

use http_auth::ChallengeParser;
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
        // The RFC allows several spaces after a scheme, and the parser only one.
        let headers: Vec<_> =
            headers.into_iter().map(|header| header.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        let offers: Vec<_> = headers.iter().flat_map(|header| ChallengeParser::new(header)).flatten().collect();
        let of_scheme =
            |scheme: &'static str| offers.iter().filter(move |offer| offer.scheme.eq_ignore_ascii_case(scheme));
        let bearer = of_scheme("bearer").find_map(|offer| {
            let parameter = |name: &str| {
                offer
                    .params
                    .iter()
                    .find(|(key, _)| key.eq_ignore_ascii_case(name))
                    .map(|(_, value)| value.to_unescaped())
            };
            Some(Self::Bearer { realm: parameter("realm")?, service: parameter("service"), scope: parameter("scope") })
        });
        bearer.or_else(|| of_scheme("basic").next().map(|_| Self::Basic))
    }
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
