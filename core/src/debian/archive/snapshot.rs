//! Debian's snapshot service, which has every file that the archive ever had, and limits the rate of requests.

use std::sync::Once;

use jiff::{SignedDuration, Timestamp};

use super::{DEBIAN, SECURITY};
use crate::net::Mirrors;
use crate::store::Fetcher;

const ARCHIVES: &str = "https://snapshot.debian.org/archive";
const TIME: &str = "%Y%m%dT%H%M%SZ";

/// The service imports an archive some hours after its Release is made.
pub const IMPORT_DELAY: SignedDuration = SignedDuration::from_hours(24);
/// Where else to look, in hours from a lock's time. The service answers from the last import before the time that it
/// is asked for. Earlier ones have a file that was replaced within the day, and later ones a file that came late.
const OTHER_HOURS: [i64; 8] = [-6, -12, -18, -21, -24, 24, 3 * 24, 7 * 24];

/// Asks for a URL and adds it to the user's config, whose only table is `[mirrors]`. It runs under `sh`, so that any
/// shell takes it, and changes nothing if a plain append could spoil the file.
const SET_MIRROR: &str = r#"  sh -c 'file=${XDG_CONFIG_HOME:-$HOME/.config}/nodesmith/config.toml; umask 077
  grep -Eqs "^[^a-z#]*(debian|mirrors)[^a-z]*[.=]" "$file" && echo "Set debian in $file" && exit 1
  printf "URL of the mirror: "; read -r url
  case $url in *[![:alnum:]._~:/@%+-]*) false;; http*://?*) ;; *) false;; esac || { echo "Not a URL"; exit 1; }
  mkdir -p "${file%/*}"; grep -qs "^[^a-z#]*mirrors" "$file" || printf "\n[mirrors]" >>"$file"
  printf "\ndebian = \"%s\"\n" "$url" >>"$file"'"#;

pub fn url(archive: &str, time: &str) -> String {
    format!("{ARCHIVES}/{archive}/{time}")
}

pub fn format_time(time: Timestamp) -> String {
    time.strftime(TIME).to_string()
}

pub fn parse_time(written: &str) -> Option<Timestamp> {
    jiff::tz::Offset::UTC.to_timestamp(jiff::civil::DateTime::strptime(TIME, written).ok()?).ok()
}

/// The times at which to ask for a file, starting with the lock's. That one is a guess, made before the import.
pub fn times_to_try(locked: &str, now: Timestamp) -> Vec<String> {
    let Some(first) = parse_time(locked) else { return vec![locked.to_owned()] };
    let mut times = vec![first];
    for time in OTHER_HOURS.iter().filter_map(|hours| first.checked_add(SignedDuration::from_hours(*hours)).ok()) {
        // The service answers every future time from its newest import, so one request covers them all.
        if time < now || times.iter().all(|tried| *tried < now) {
            times.push(time);
        }
    }
    times.into_iter().map(format_time).collect()
}

/// Whether the service may yet import the files of a lock's time.
pub fn is_recent(locked: &str, now: Timestamp) -> bool {
    parse_time(locked).is_some_and(|time| now.duration_since(time) < IMPORT_DELAY)
}

/// Says once that the service stands in for a mirror.
pub fn announce(fetcher: &Fetcher, archive: &str) {
    static ONCE: Once = Once::new();
    if !fetcher.net.settings.offline {
        ONCE.call_once(|| {
            fetcher.progress.note(&format!(
                "With no mirror of Debian to use, packages come from snapshot.debian.org. It is asked for one file at a \
                 time, and blocks some networks.\n{}",
                mirror_advice(&fetcher.net.settings.mirrors, archive)
            ));
        });
    }
}

/// How to do without the service.
pub fn mirror_advice(mirrors: &Mirrors, archive: &str) -> String {
    let is_named = |archive| mirrors.rewrite(archive).is_some();
    match is_named(archive) || is_named(DEBIAN) {
        false => format!(
            "A mirror from Debian's list is much faster. Pass --mirror debian=URL, or set one for good by pasting this:\n\
             {SET_MIRROR}"
        ),
        true if archive == SECURITY && !is_named(SECURITY) => {
            "Name a mirror of the security archive too, with --mirror debian-security=URL".to_owned()
        }
        true => "Try again later, or pin what your mirror has now with `nodesmith lock --update packages`".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_future_is_asked_for_once() {
        let tried = |now: &str| times_to_try("20260110T120000Z", parse_time(now).unwrap());
        assert_eq!(tried("20260109T160000Z"), ["20260110T120000Z", "20260109T150000Z", "20260109T120000Z"]);
        assert_eq!(tried("20260110T130000Z").last().unwrap(), "20260111T120000Z");
        assert_eq!(tried("20270101T000000Z").last().unwrap(), "20260117T120000Z");
        assert_eq!(times_to_try("20260110", Timestamp::MAX), ["20260110"]);
    }
}
