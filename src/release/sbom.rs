//! An SPDX 2.3 document for one platform. It derives from the image alone, so one image has one SBOM.

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::inventory::{Component, Inventory, OtherInput, Package, Preload};
use crate::image::Variant;
use crate::registry::Attachment;
use crate::support::digest::{Checksum, Digest};
use crate::tree::CONSTANT_TIME;

pub const ATTACHMENT: Attachment = Attachment { media_type: "application/spdx+json", file_name: "nodesmith.spdx.json" };

const DOCUMENT: &str = "SPDXRef-DOCUMENT";
const IMAGE: &str = "SPDXRef-image";
const UNKNOWN: &str = "NOASSERTION";

pub fn render(variant: &Variant, inventory: &Inventory) -> Result<String> {
    let digest = variant.descriptor.digest;
    let mut contents = Vec::new();
    contents.extend(inventory.components.iter().map(|it| component(it, inventory)));
    contents.extend(inventory.preloads.iter().map(preload));
    contents.extend(inventory.packages.iter().map(|it| package(it, inventory)));

    contents.extend(inventory.inputs.iter().map(other_input));

    let relationship =
        |from, kind, to: &Value| json!({"spdxElementId": from, "relationshipType": kind, "relatedSpdxElement": to});
    let mut relationships = vec![relationship(DOCUMENT, "DESCRIBES", &IMAGE.into())];
    relationships.extend(contents.iter().map(|element| relationship(IMAGE, "CONTAINS", &element["SPDXID"])));

    let arch = &variant.config.platform.architecture;
    let image = Element {
        id: IMAGE.to_owned(),
        name: "node",
        version: Some(digest.to_string()),
        purpose: "CONTAINER",
        purl: purl("oci/node", Some(&digest.to_string()), &[("arch", Some(arch))]),
        ..Element::default()
    };
    contents.insert(0, image.to_json(Some(digest.into())));

    let stated = variant.config.created.as_ref().and_then(|time| time.parse().ok());
    let created: jiff::Timestamp = stated.map_or_else(|| jiff::Timestamp::from_second(CONSTANT_TIME as i64), Ok)?;
    let tool = concat!("nodesmith-", env!("CARGO_PKG_VERSION"));
    let document = json!({
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": DOCUMENT,
        "name": format!("node image {digest} (linux/{arch})"),
        "documentNamespace": format!("https://spdx.org/spdxdocs/{tool}-{}", digest.hex()),
        "creationInfo": {"created": format!("{created:.0}"), "creators": [format!("Tool: {tool}")]},
        "packages": contents,
        "relationships": relationships,
    });
    Ok(format!("{document:#}\n"))
}

#[derive(Default)]
struct Element<'a> {
    id: String,
    name: &'a str,
    version: Option<String>,
    purpose: &'a str,
    url: Option<&'a str>,
    purl: String,
}

impl Element<'_> {
    fn to_json(&self, checksum: Option<Checksum>) -> Value {
        let mut element = json!({
            "SPDXID": self.id,
            "name": self.name,
            "downloadLocation": self.url.unwrap_or(UNKNOWN),
            "filesAnalyzed": false,
            "primaryPackagePurpose": self.purpose,
            "externalRefs": [{"referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": self.purl}],
        });
        if let Some(version) = &self.version {
            element["versionInfo"] = json!(version);
        }
        if let Some(checksum) = checksum {
            element["checksums"] =
                json!([{"algorithm": checksum.algorithm().to_uppercase(), "checksumValue": checksum.hex()}]);
        }
        element
    }
}

fn component(component: &Component, inventory: &Inventory) -> Value {
    let (name, version) = (&component.name, component.version.clone());
    let module = crate::components::get(name).ok().and_then(|known| known.go_module.as_ref());
    let purl = match (&component.package, module, &version) {
        // A distribution's build has that distribution's fixes.
        (Some(package), ..) => debian_purl(package, inventory),
        (None, Some(module), Some(version)) => {
            let version = version.trim_start_matches('v');
            // From version 2, Go puts the major version in a module's path.
            let major = version.split('.').next().filter(|major| !matches!(*major, "0" | "1"));
            let path = format!("golang/{module}{}", major.map(|major| format!("/v{major}")).unwrap_or_default());
            purl(&path, Some(&format!("v{version}")), &[])
        }
        _ => purl(&format!("generic/{}", encoded(name)), version.as_deref(), &[]),
    };
    let url = component.url.as_deref();
    Element { id: id("component", name, ""), name, version, purpose: "APPLICATION", url, purl }
        .to_json(component.checksum)
}

fn other_input(OtherInput { name, source, checksum }: &OtherInput) -> Value {
    let (url, pin) = (source.contains("://").then_some(source), checksum.map(|checksum| checksum.to_string()));
    let file = crate::tree::path::name(source);
    let purl = purl(&format!("generic/{}", encoded(file)), None, &[("checksum", pin.as_ref()), ("download_url", url)]);
    let id = id("input", name, &format!("{source} {pin:?}"));
    let mut element = Element { id, name: file, version: None, purpose: "FILE", url: url.map(String::as_str), purl }
        .to_json(*checksum);
    element["comment"] = json!(name);
    element
}

fn preload(preload: &Preload) -> Value {
    let (repository, tag) = (preload.name.repository.to_string(), preload.name.tag.clone());
    let short = repository.rsplit('/').next().unwrap_or_default();
    let digest = preload.digest.to_string();
    let purl =
        purl(&format!("oci/{short}"), Some(&digest), &[("repository_url", Some(&repository)), ("tag", tag.as_ref())]);
    let id = id("preload", &preload.name.to_string(), &digest);
    Element { id, name: &repository, version: tag, purpose: "CONTAINER", url: None, purl }
        .to_json(Some(preload.digest.into()))
}

fn package(package: &Package, inventory: &Inventory) -> Value {
    let (name, version) = (&package.name, Some(package.version.clone()));
    let (id, purl) = (id("package", name, &package.architecture), debian_purl(package, inventory));
    Element { id, name, version, purpose: "INSTALL", url: None, purl }.to_json(package.checksum.map(Checksum::from))
}

fn debian_purl(package: &Package, inventory: &Inventory) -> String {
    let distribution = inventory.distribution.as_ref();
    let vendor = distribution.and_then(|name| name.split('-').next()).unwrap_or("debian");
    // Advisories name source packages.
    let qualifiers =
        [("arch", Some(&package.architecture)), ("distro", distribution), ("upstream", package.source.as_ref())];
    purl(&format!("deb/{}/{}", encoded(vendor), encoded(&package.name)), Some(&package.version), &qualifiers)
}

/// `qualifiers` must be sorted.
fn purl(path: &str, version: Option<&str>, qualifiers: &[(&str, Option<&String>)]) -> String {
    let version = version.map(|version| format!("@{}", encoded(version))).unwrap_or_default();
    let pairs = qualifiers.iter().filter_map(|(key, value)| Some(format!("{key}={}", encoded((*value)?))));
    let query = pairs.collect::<Vec<_>>().join("&");
    format!("pkg:{path}{version}{}{query}", if query.is_empty() { "" } else { "?" })
}

fn encoded(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~').remove(b':');
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// An id may hold only letters, digits, `.` and `-`, so a hash keeps `libstdc++` apart from `libstdc--`.
fn id(kind: &str, name: &str, detail: &str) -> String {
    let hash = Digest::of(format!("{name} {detail}").as_bytes()).short();
    format!("SPDXRef-{kind}-{}-{hash}", name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_purl_escapes_what_debian_allows() {
        let package = Package {
            name: "libstdc++6".to_owned(),
            version: "1:14.2~rc1-1+b1".to_owned(),
            architecture: "amd64".to_owned(),
            source: Some("gcc-14".to_owned()),
            checksum: None,
        };
        let inventory = Inventory { distribution: Some("debian-13".to_owned()), ..Inventory::default() };
        let expected = "pkg:deb/debian/libstdc%2B%2B6@1:14.2~rc1-1%2Bb1?arch=amd64&distro=debian-13&upstream=gcc-14";
        assert_eq!(debian_purl(&package, &inventory), expected);
    }
}
