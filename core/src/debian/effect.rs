//! What a maintainer script does to the files on a first installation. `core/data/debian.toml` explains each.

use serde::{Deserialize, Serialize};

use crate::tree::Listing;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Effect {
    Alternative(Alternative),
    Divert {
        path: String,
        to: String,
    },
    Undivert(String),
    /// A preinst's `dpkg-divert --rename`, which also applies to the packages that are unpacked beside its own.
    MoveAside {
        path: String,
        to: String,
    },
    /// `deb-systemd-helper enable`, or with `enable` false only its record of the unit.
    Unit {
        name: String,
        enable: bool,
    },
    /// The same, for the service managers of all users.
    UserUnit {
        name: String,
        enable: bool,
    },
    Systemctl(String),
    InitScript {
        name: String,
        enable: bool,
    },
    Sysusers(String),
    Tmpfiles(String),
    User {
        name: String,
        home: String,
    },
    Group(String),
    Copy {
        from: String,
        to: String,
    },
    Ucf {
        from: String,
        to: String,
    },
    File {
        path: String,
        content: String,
    },
    Directory(String),
    Link {
        path: String,
        to: String,
    },
    Access {
        path: String,
        mode: Option<u32>,
        user: Option<String>,
        group: Option<String>,
    },
    Pam {},
    /// All that the scripts did in a rehearsal, as a layer.
    Changes(Listing),
}

/// One `update-alternatives --install`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alternative {
    pub master: Link,
    pub priority: i32,
    #[serde(default)]
    pub slaves: Vec<Link>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub link: String,
    pub name: String,
    pub path: String,
}
