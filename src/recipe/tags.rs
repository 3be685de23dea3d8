//! Tag templates.

use anyhow::Result;

use super::Version;
use crate::digest::Digest;
use crate::image::check_tag;
use crate::text;

/// Fills in a template for an image. A `+` becomes `_`, as in upstream's own tags.
pub fn expand(template: &str, kubernetes: Option<&Version>, digest: &Digest) -> Result<String> {
    let (version, minor) = (kubernetes.map(Version::to_string), kubernetes.map(Version::minor_name));
    let short = digest.short();
    let values = [("kubernetes", version.as_deref()), ("minor", minor.as_deref()), ("digest", Some(&short))];
    let tag = text::fill(template.trim(), &values)?.replace('+', "_");
    check_tag(&tag).map(|()| tag)
}

pub fn check(template: &str) -> Result<()> {
    expand(template, Some(&"v1.0.0".parse()?), &Digest::of(b"")).map(drop)
}
