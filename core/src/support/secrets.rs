//! Keeps passwords out of messages, which end up in the logs of CI jobs.

use regex::{Captures, Regex};

/// What comes before the host in a URL or an image's name, unless the `@` starts a digest.
const USER_INFO: &str = r#"(?:://([^\s/"']+)|([^\s/"'=`]+:[^\s/"']+))@(sha\d+:)?"#;
/// The value of a key or query parameter that is named like a secret.
const ASSIGNED: &str =
    r#"(?i)(?:pass|secret|token|auth|signature)\w*["']?[ \t]*=[ \t]*(?:"((?:\\.|[^"\n])+)|'([^'\n]+)|([^\s"'&\[{]+))"#;

/// Replaces each byte of a login in a URL with `*`.
pub fn mask_logins(text: &str) -> String {
    mask(text, USER_INFO, |found| found.get(3).is_none())
}

/// Also masks the values of keys such as `password`. Offsets into the text stay valid.
pub fn mask_all(text: &str) -> String {
    mask(&mask_logins(text), ASSIGNED, |_| true)
}

fn mask(text: &str, pattern: &str, is_secret: impl Fn(&Captures) -> bool) -> String {
    let mut masked = text.to_owned();
    for pattern in Regex::new(pattern).iter() {
        let secrets = pattern.captures_iter(text).filter(&is_secret);
        for secret in secrets.filter_map(|found| found.iter().skip(1).flatten().next()) {
            masked.replace_range(secret.range(), &"*".repeat(secret.len()));
        }
    }
    masked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_logins_and_secret_keys_but_no_digest() {
        for (text, masked) in [
            ("ulr = 'https://me:p@é@a.test/b?token=t&c=d'", "ulr = 'https://*******@a.test/b?token=*&c=d'"),
            ("image = \"me:pw@a.test/b:1@sha256:ab\"", "image = \"*****@a.test/b:1@sha256:ab\""),
            (r#"auth = { Password = "a \" b", user = 'c' }"#, r#"auth = { Password = "******", user = 'c' }"#),
            ("enable = ['getty@tty1.service']", "enable = ['getty@tty1.service']"),
        ] {
            assert_eq!(mask_all(text), masked);
        }
    }
}
