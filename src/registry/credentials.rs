//! Finds what `docker login` or `podman login` stored.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use oci_client::secrets::RegistryAuth;
use serde_json::{Value, json};

use crate::image::Repository;
use crate::support::error::{fail, failure};
use crate::support::files;
use crate::support::progress::Progress;

/// The name under which Docker keeps its login to Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

pub struct Credentials {
    /// `Bearer` holds an identity token, which is good only for getting other tokens.
    pub secret: RegistryAuth,
    pub file: Option<PathBuf>,
}

/// A file or helper that does not work is a warning, because a public image needs no login.
pub fn find(repository: &Repository, progress: &dyn Progress) -> Credentials {
    for file in candidate_files().filter(|file| file.is_file()) {
        let warn = |error: Error| {
            progress.warn(&format!(
                "cannot get the login to {} from {}: {error:#}",
                repository.registry,
                file.display()
            ));
        };
        match read(&file, repository, warn) {
            Ok(Some(secret)) => return Credentials { secret, file: Some(file) },
            Ok(None) => {}
            Err(error) => warn(error),
        }
    }
    Credentials { secret: RegistryAuth::Anonymous, file: None }
}

fn candidate_files() -> impl Iterator<Item = PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let or_home = |name, default| variable(name).or_else(|| Some(variable("HOME")?.join(default)));
    let podman = |directory: PathBuf| directory.join("containers/auth.json");
    let files = [
        variable("REGISTRY_AUTH_FILE"),
        or_home("DOCKER_CONFIG", ".docker").map(|directory| directory.join("config.json")),
        variable("XDG_RUNTIME_DIR").map(podman),
        or_home("XDG_CONFIG_HOME", ".config").map(podman),
    ];
    files.into_iter().flatten()
}

/// Follows Docker's order: a helper's answer is final, and `auths` counts only if there is no helper that works.
/// No error quotes the file or a helper's output: either may hold the secret.
pub fn read(file: &Path, repository: &Repository, warn: impl Fn(Error)) -> Result<Option<RegistryAuth>> {
    let text = files::read_text(file)?;
    if text.trim().is_empty() {
        return Ok(None);
    }
    let mut config: Value = serde_json::from_str(&text)
        .map_err(|error| failure!("line {} is not valid JSON", error.line(), hint = "repair it"))?;
    let key = key(&config, repository);
    if let Some((helper, server)) = helper(&config, repository, &key) {
        match look_up(&json!({ "credsStore": helper }), server) {
            Ok(answer) => return Ok(answer),
            Err(error) => warn(error),
        }
    }
    drop_empty_strings(&mut config);
    look_up(&json!({ "auths": config.get("auths") }), &key)
}

/// The credential helper for `key`, and the name to ask it for. An empty one in `credHelpers` turns `credsStore` off.
fn helper<'a>(config: &'a Value, repository: &'a Repository, key: &'a str) -> Option<(&'a str, &'a str)> {
    let own = |name: &'a str| Some((config.get("credHelpers")?.get(name)?.as_str()?, name));
    let server = server(repository);
    // Only podman logs in to a part of a registry, and it has no `credsStore`.
    let is_whole_registry = key == server || key == repository.registry;
    let general = || own(server).or_else(|| Some((config.get("credsStore")?.as_str()?, server)));
    own(key).or_else(|| general().filter(|_| is_whole_registry)).filter(|(helper, _)| !helper.is_empty())
}

fn look_up(config: &Value, key: &str) -> Result<Option<RegistryAuth>> {
    match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), key) {
        Ok(DockerCredential::UsernamePassword(_, password)) if password.is_empty() => Ok(None),
        Ok(DockerCredential::UsernamePassword(user, password)) => Ok(Some(RegistryAuth::Basic(user, password))),
        Ok(DockerCredential::IdentityToken(token)) => Ok(Some(RegistryAuth::Bearer(token))),
        Err(Failure::NoCredentialConfigured) => Ok(None),
        // The helpers' protocol has this sentence, and no status, for a missing entry.
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => Ok(None),
        Err(Failure::HelperFailure { helper, .. }) => {
            fail!("{helper} failed", hint = "run `echo {key} | {helper} get` to see why")
        }
        Err(Failure::HelperCommunicationError) => {
            fail!("its credential helper cannot be run", hint = "put it on the PATH")
        }
        Err(Failure::MalformedHelperResponse) => {
            fail!("its credential helper gave no user and secret", hint = "log in again")
        }
        Err(_) => fail!("the entry is malformed", hint = "log in again"),
    }
}

/// Docker writes `"auth": ""` where it means no value.
fn drop_empty_strings(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| *field != "");
        fields.values_mut().for_each(drop_empty_strings);
    }
}

/// The name to look up. podman can log in to a part of a registry, and the longest match wins.
fn key(config: &Value, repository: &Repository) -> String {
    let listed = |table: &str, key: &str| config.get(table).is_some_and(|table| table.get(key).is_some());
    let full = repository.to_string();
    let mut prefixes = std::iter::successors(Some(full.as_str()), |name| Some(name.rsplit_once('/')?.0));
    let found = prefixes.find(|prefix| listed("auths", prefix) || listed("credHelpers", prefix));
    found.unwrap_or(server(repository)).to_owned()
}

/// Docker's name for a registry.
fn server(repository: &Repository) -> &str {
    if repository.registry == "docker.io" { DOCKER_HUB } else { &repository.registry }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_docker_hub_and_namespaces() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let config = r#"{"credsStore": "", "auths": {
            "https://index.docker.io/v1/": {"username": "hub", "password": "p", "auth": "", "identitytoken": ""},
            "a.example": {"username": "host", "password": "p"},
            "a.example/team": {"username": "team", "password": "p"}}}"#;
        fs_err::write(file.path(), config).unwrap();
        for (name, user) in [
            ("nginx", Some("hub")),
            ("a.example/team/node", Some("team")),
            ("a.example/teams/node", Some("host")),
            ("b.example/node", None),
        ] {
            let expected = user.map(|user| RegistryAuth::Basic(user.to_owned(), "p".to_owned()));
            assert_eq!(read(file.path(), &name.parse().unwrap(), drop).unwrap(), expected, "{name}");
        }
    }

    #[test]
    fn a_store_is_asked_by_dockers_name_and_not_for_podmans_namespaces() {
        let config = json!({"credsStore": "store", "credHelpers": {"own.example": "own", "file.example": ""},
            "auths": {"docker.io": {}, "a.example/team": {}, "own.example": {}}});
        for (name, expected) in [
            ("nginx", Some(("store", DOCKER_HUB))),
            ("a.example/node", Some(("store", "a.example"))),
            ("a.example/team/node", None),
            ("own.example/node", Some(("own", "own.example"))),
            ("file.example/node", None),
        ] {
            let repository = name.parse().unwrap();
            assert_eq!(helper(&config, &repository, &key(&config, &repository)), expected, "{name}");
        }
    }
}
