//! The kinds of text in a recipe. Each is checked, and brought into one spelling, before anything else sees it. That
//! is also what keeps it from becoming syntax in the files that it is written to.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::path::Path;

use anyhow::Result;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::lists::INHERITED;
use super::tags;
use super::variables::{self, Variables};
use crate::image::{Reference, check_tag};
use crate::kubernetes::version;
use crate::net::redact;
use crate::support::error::{fail, failure};
use crate::support::lossless;
use crate::support::platform::Platform;
use crate::support::{digest, text};
use crate::tree::path;

/// The schema keyword that names a [`Format`].
pub const KEYWORD: &str = "x-format";
pub const NETWORK_MANIFESTS: [&str; 3] = ["kindnet", "routes", "none"];
pub const STORAGE_MANIFESTS: [&str; 2] = ["local-path", "none"];

/// Declares the enum of formats, and for each a type that stands for it in the schema.
macro_rules! formats {
    ($($name:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Format { $($name),* }

        $(
            pub struct $name;

            impl JsonSchema for $name {
                fn schema_name() -> Cow<'static, str> {
                    stringify!($name).into()
                }

                fn json_schema(_: &mut SchemaGenerator) -> Schema {
                    let types: &[&str] = if Format::$name.takes_numbers() { &["string", "integer"] } else { &["string"] };
                    json_schema!({ "type": types, KEYWORD: Format::$name })
                }
            }
        )*
    };
}

formats! {
    Account, AccountPath, Arch, AxisValue, Checksum, Flag, HostPath, Image, ImagePath, ImageTemplate, Label, Location,
    Member, Mode, Name, NetworkManifest, ObjectName, Owner, Package, PackageVersion, PlatformName, Port, PreloadName,
    RegistryHost, Release, RuleId, Setting, SshKey, StorageManifest, Suite, SysctlName, Tag, TagTemplate, Time, Unit, Url, Value,
    Variable, VariableName, Version, Word,
}

/// The values of one variable of a matrix.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it only stands in the schema")]
pub struct Axis(#[schemars(length(min = 1))] Vec<AxisValue>);

#[derive(JsonSchema)]
#[schemars(untagged, rename = "OneOrMany{T}")]
#[expect(dead_code, reason = "it only stands in the schema")]
pub enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// An entry of a list of tables, or the text that stands for the inherited ones.
pub struct OrInherited<T>(PhantomData<T>);

impl<T: JsonSchema> JsonSchema for OrInherited<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("OrInherited{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<T>(), { "type": "string", "const": INHERITED }] })
    }
}

/// A table whose keys have a format.
pub struct Map<K, V>(PhantomData<(K, V)>);

impl<K: JsonSchema, V: JsonSchema> JsonSchema for Map<K, V> {
    fn schema_name() -> Cow<'static, str> {
        format!("Map{}{}", K::schema_name(), V::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let (keys, values) = (generator.subschema_for::<K>(), generator.subschema_for::<V>());
        json_schema!({ "type": "object", "propertyNames": keys, "additionalProperties": values })
    }
}

/// A value, or `false` to drop the inherited one.
pub struct OrFalse<T>(PhantomData<T>);

impl<T: JsonSchema> JsonSchema for OrFalse<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("OrFalse{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<T>(), { "type": "boolean", "const": false }] })
    }
}

/// What a value is interpreted relative to.
#[derive(Clone, Copy)]
pub struct ValueContext<'a> {
    /// The directory of the recipe that holds the text.
    pub directory: &'a Path,
    pub rule_ids: &'a [&'a str],
    /// `None` if the recipe declares none.
    pub variables: Option<&'a Variables>,
}

impl Format {
    fn takes_numbers(self) -> bool {
        matches!(self, Self::AxisValue | Self::Owner | Self::Port | Self::Setting | Self::Value)
    }

    pub fn normalize(self, written: &str, context: ValueContext) -> Result<String> {
        let has_variables = !matches!(self, Self::AxisValue | Self::Flag | Self::Value | Self::Variable);
        let variables = context.variables.filter(|_| has_variables);
        let written = &variables.map_or_else(|| Ok(written.to_owned()), |known| variables::expand(written, known))?;
        match self {
            Self::Label => return Ok(written.clone()),
            Self::Setting => return Self::Value.normalize(written, context),
            _ => {}
        }
        let text = if self == Self::Value { written } else { written.trim() };
        if text.contains(|letter: char| letter.is_control() || lossless::is_reserved(letter)) {
            fail!("this holds a line break or another control character", hint = "remove it");
        }
        if text.is_empty() && self != Self::Value {
            fail!("this is empty", hint = "fill it in or remove it");
        }
        let host_path = || context.directory.join(text).to_string_lossy().into_owned();
        Ok(match self {
            Self::Label | Self::Name | Self::Setting | Self::Value => text.to_owned(),
            Self::Account => account(text)?,
            Self::AccountPath if text.contains(':') => {
                fail!("/etc/passwd cannot hold `{text}`", hint = "remove the colon")
            }
            Self::AccountPath => Self::ImagePath.normalize(text, ValueContext { variables: None, ..context })?,
            Self::Owner => match text.split(':').collect::<Vec<_>>()[..] {
                [user] => account_or_id(user)?,
                [user, group] => format!("{}:{}", account_or_id(user)?, account_or_id(group)?),
                _ => fail!("`{text}` is not an owner", hint = "write \"user\" or \"user:group\""),
            },
            Self::SshKey if is_public_key(text) => text.to_owned(),
            Self::SshKey => host_path(),
            Self::Port => port(text)?,
            Self::ObjectName if text.contains(|letter: char| letter.is_ascii_uppercase()) => {
                fail!("Kubernetes refuses the name `{text}`", hint = "write it in lower case")
            }
            Self::ObjectName => word(text, "the name of an object", "-.")?,
            Self::AxisValue => word(text, "a value for a matrix", ".-_+/~")?,
            Self::Variable => variables::check_name(written).map(|()| written.clone())?,
            Self::Location | Self::NetworkManifest | Self::StorageManifest if is_url(text) => url(text)?,
            Self::Location => host_path(),
            Self::Arch => text.parse::<Platform>()?.arch().to_owned(),
            Self::PlatformName if text.eq_ignore_ascii_case("host") => "host".to_owned(),
            Self::PlatformName => text.parse::<Platform>()?.to_string(),
            Self::Checksum => text.parse::<digest::Checksum>()?.to_string(),
            Self::Release => text.parse::<version::Release>()?.to_string(),
            Self::Version => word(version::without_v(text), "a version", ".+~-_")?,
            Self::Image => text.parse::<Reference>()?.to_string(),
            Self::ImageTemplate => image_template(text, &["arch", "version"])?,
            Self::PreloadName => image_template(text, &["kubernetes"])?,
            Self::Tag => check_tag(text).map(|()| text.to_owned())?,
            Self::TagTemplate => tags::check(text).map(|()| text.to_owned())?,
            Self::Url => url(text)?,
            Self::HostPath if is_url(text) => {
                fail!("`{}` is a URL, and this takes a path", redact(text), hint = "use `url`, or download the file")
            }
            Self::HostPath => host_path(),
            Self::NetworkManifest => manifest(text, &NETWORK_MANIFESTS)?.unwrap_or_else(host_path),
            Self::StorageManifest => manifest(text, &STORAGE_MANIFESTS)?.unwrap_or_else(host_path),
            Self::ImagePath if !text.starts_with('/') => {
                fail!("`{text}` is not an absolute path", hint = "write `/{text}`")
            }
            Self::ImagePath if path::normalize(text)? == "/" => {
                fail!("this is the root directory", hint = "name something in it")
            }
            Self::ImagePath | Self::Member => path::normalize(text)?,
            Self::Mode => match u32::from_str_radix(text.trim_start_matches("0o"), 8) {
                Ok(mode @ ..=0o7777) => format!("{mode:04o}"),
                _ => fail!("`{text}` is not a mode", hint = "write up to four octal digits, as in \"0644\""),
            },
            Self::Time => match text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse()) {
                Ok(time) => time.to_string(),
                Err(_) => fail!("`{text}` is not a time with a zone", hint = "write it as \"2026-01-31T00:00:00Z\""),
            },
            Self::Flag => match text.split('=').next().and_then(|flag| word(flag.strip_prefix("--")?, "", "-_").ok()) {
                Some(_) => text.to_owned(),
                None => fail!("`{text}` is not one flag", hint = "write each as \"--name=value\""),
            },
            Self::RuleId if context.rule_ids.contains(&text) => text.to_owned(),
            Self::RuleId => {
                fail!("no rule has the id `{text}`", hint = "{}", text::choose_from(text, context.rule_ids))
            }
            Self::Package => word(&text.to_ascii_lowercase(), "a package name", "+-.")?,
            Self::PackageVersion => match text.split_once('=') {
                Some((name, version)) => format!(
                    "{}={}",
                    Self::Package.normalize(name, context)?,
                    word(version.trim(), "a version", ".+~-:")?
                ),
                None => Self::Package.normalize(text, context)?,
            },
            Self::RegistryHost => {
                word(text.trim_start_matches("https://").trim_end_matches('/'), "a registry's host", ".-_:")?
            }
            Self::Suite if text.contains("..") => {
                fail!("`{text}` is not a suite or component", hint = "remove the `..`")
            }
            Self::Suite => word(text, "a suite or component", "./-_+~")?,
            Self::SysctlName => word(text, "the name of a kernel setting", "./-_*")?,
            Self::Unit if text.contains('.') => word(text, "a unit name", ".-_@:\\")?,
            Self::Unit => word(&format!("{text}.service"), "a unit name", ".-_@:\\")?,
            Self::VariableName => word(text, "a variable name", "_")?,
            Self::Word => word(text, "a name", ".-_")?,
        })
    }
}

pub fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// A line of an `authorized_keys` file: perhaps options, then a key's type and its data, which starts with a length.
pub fn is_public_key(line: &str) -> bool {
    let words: Vec<&str> = line.split_whitespace().collect();
    let is_type = |word: &str| ["ssh-", "ecdsa-", "sk-"].iter().any(|start| word.starts_with(start));
    words.array_windows().any(|[kind, data]| is_type(kind) && data.starts_with("AAAA"))
}

fn account(text: &str) -> Result<String> {
    if !text.starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_') || text.len() > 32 {
        fail!("`{text}` is not the name of an account", hint = "start it with a letter, and keep it to 32 characters");
    }
    word(text, "the name of an account", "._-")
}

fn account_or_id(text: &str) -> Result<String> {
    text.parse::<u32>().map_or_else(|_| account(text), |id| Ok(id.to_string()))
}

fn port(text: &str) -> Result<String> {
    let lower = text.to_ascii_lowercase();
    match lower.split_once('/').unwrap_or((&lower, "tcp")) {
        (number, protocol @ ("tcp" | "udp" | "sctp")) if let Ok(number @ 1..) = number.parse::<u16>() => {
            Ok(format!("{number}/{protocol}"))
        }
        _ => fail!("`{text}` is not a port", hint = "write one number up to 65535, as in 22 or \"53/udp\""),
    }
}

fn word(text: &str, what: &str, signs: &str) -> Result<String> {
    if text.chars().all(|letter| letter == '.')
        || !text.chars().all(|letter| letter.is_ascii_alphanumeric() || signs.contains(letter))
    {
        fail!("`{text}` is not {what}", hint = "use letters, digits and `{signs}`");
    }
    Ok(text.to_owned())
}

/// The name of a built-in manifest, or `None` for a path.
fn manifest(text: &str, built_in: &[&str]) -> Result<Option<String>> {
    if !built_in.contains(&text) && !text.contains(['/', '.']) {
        fail!("`{text}` is neither a built-in manifest nor a path", hint = "{}", text::choose_from(text, built_in));
    }
    Ok(built_in.contains(&text).then(|| text.to_owned()))
}

fn image_template(text: &str, names: &[&str]) -> Result<String> {
    let example: Vec<(&str, Option<&str>)> = names.iter().map(|name| (*name, Some("x"))).collect();
    let reference: Reference = text::fill(text, &example)?.parse()?;
    Ok(if text.contains('{') { text.to_owned() } else { reference.to_string() })
}

fn url(text: &str) -> Result<String> {
    let example = text::fill(text, &[("arch", Some("x")), ("version", Some("x"))])?;
    let url = reqwest::Url::parse(&example).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        failure!("`{}` is not a URL", redact(text), hint = "start it with https://, or use `path` for a file")
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        fail!(
            "this URL holds credentials, which would end up in the lock and the image",
            hint = "give nodesmith's in a --mirror instead, and mount a node's at /etc/nodesmith/registry-logins.json"
        );
    }
    Ok(text.replace(' ', "%20"))
}
