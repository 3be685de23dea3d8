//! A node's consumer and runtime, and the parts that follow from them.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::Result;

use super::roles::{Check, Consumer, Runtime};
use super::{Part, all};
use crate::support::error::{fail, failure};
use crate::support::{embedded, text};

const DEFAULT_CONSUMER: &str = "kind";
const DEFAULT_RUNTIME: &str = "containerd";

#[derive(Clone, Copy)]
pub struct Setup {
    consumer_part: &'static Part,
    runtime_part: &'static Part,
    pub consumer: &'static Consumer,
    pub runtime: &'static Runtime,
}

impl Default for Setup {
    fn default() -> Self {
        Self::named(None, None).unwrap_or_else(|error| embedded::faulty("base/", &error))
    }
}

pub fn consumers() -> impl Iterator<Item = (&'static Part, &'static Consumer)> {
    all().iter().filter_map(|part| Some((part, part.consumer.as_ref()?)))
}

/// Those that a recipe can name.
fn runtimes() -> impl Iterator<Item = (&'static Part, &'static Runtime)> {
    all().iter().filter(|part| part.consumer.is_none()).filter_map(|part| Some((part, part.runtime.as_ref()?)))
}

fn find<T>(role: &str, name: &str, among: Vec<(&'static Part, T)>) -> Result<(&'static Part, T)> {
    let names = Vec::from_iter(among.iter().map(|(part, _)| part.name.as_str()));
    let found = among.into_iter().find(|(part, _)| part.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| failure!("there is no {role} `{name}`", hint = "{}", text::choose_from(name, &names)))
}

impl Setup {
    /// `None` means the default.
    pub fn named(consumer: Option<&str>, runtime: Option<&str>) -> Result<Self> {
        let (consumer_part, consumer) = find("consumer", consumer.unwrap_or(DEFAULT_CONSUMER), consumers().collect())?;
        let (named, runtime) = find("runtime", runtime.unwrap_or(DEFAULT_RUNTIME), runtimes().collect())?;
        let (runtime_part, runtime) = match &consumer_part.runtime {
            None => (named, runtime),
            Some(own) if own.stands_for.as_ref() == Some(&named.name) => (consumer_part, own),
            Some(own) => fail!(
                "{} cannot use {}, because {} is built into it",
                consumer_part.name,
                named.name,
                text::list(&own.stands_for),
                hint = "remove `runtime`"
            ),
        };
        Ok(Self { consumer_part, runtime_part, consumer, runtime })
    }

    /// That of an image, by the files that it has.
    pub fn recognise(has: impl Fn(&str) -> bool) -> Self {
        let name = |part: &'static Part, files: &[String]| files.iter().any(|file| has(file)).then_some(&*part.name);
        let consumer = consumers().find_map(|(part, consumer)| name(part, &consumer.recognised_by));
        let runtime = runtimes().find_map(|(part, runtime)| name(part, &runtime.recognised_by));
        Self::named(consumer, runtime).unwrap_or_default()
    }

    pub fn consumer_name(&self) -> &'static str {
        &self.consumer_part.name
    }

    pub fn runtime_name(&self) -> &'static str {
        self.runtime.stands_for.as_ref().unwrap_or(&self.runtime_part.name)
    }

    /// The two names, each unless it is the default.
    pub fn other_names(&self) -> (Option<&'static str>, Option<&'static str>) {
        let other = |name: &'static str, default| Some(name).filter(|name| *name != default);
        (other(self.consumer_name(), DEFAULT_CONSUMER), other(self.runtime_name(), DEFAULT_RUNTIME))
    }

    /// What a user runs next with an image.
    pub fn command(&self, image: &dyn Display, kubernetes: Option<&impl Display>) -> Result<String> {
        let (image, kubernetes) = (image.to_string(), kubernetes.map(ToString::to_string));
        let of_base = self.consumer.base_command.as_ref().filter(|_| kubernetes.is_none());
        text::fill(
            of_base.unwrap_or(&self.consumer.command),
            &[("image", Some(&image)), ("kubernetes", kubernetes.as_deref()), ("runtime", Some(self.runtime_name()))],
        )
    }

    pub fn is_for_kind(&self) -> bool {
        self.consumer_name() == DEFAULT_CONSUMER
    }

    /// The parts of an image that starts from Debian: the consumer and the runtime, each after those that it includes.
    pub fn of_new_base(&self) -> Vec<&'static Part> {
        let mut seen = BTreeSet::new();
        let parts = [self.consumer_part, self.runtime_part].into_iter();
        let names = parts.flat_map(|part| part.includes.iter().chain([&part.name]));
        names.filter(|name| seen.insert(*name)).map(|name| Part::named(name)).collect()
    }

    /// The Debian packages of those parts.
    pub fn packages(&self) -> BTreeSet<&'static String> {
        self.of_new_base().into_iter().flat_map(|part| &part.packages).collect()
    }

    /// The keys of a recipe that cannot work, each with the name of what refuses it and the reason.
    pub fn refused(&self) -> impl Iterator<Item = (&'static str, &'static str, &'static str)> + use<> {
        let runtime = Some(self.runtime_part).filter(|part| part.consumer.is_none());
        let of = |part: &'static Part| part.refused.iter().map(|(key, why)| (key.as_str(), &*part.name, why.as_str()));
        [self.consumer_part].into_iter().chain(runtime).flat_map(of)
    }

    /// False for a component of another runtime.
    pub fn takes(&self, component: &str) -> bool {
        let has = |runtime: &Runtime| runtime.components.iter().any(|name| name == component);
        has(self.runtime) || !runtimes().any(|(_, other)| has(other))
    }

    pub fn has_check(&self, check: Check) -> bool {
        self.consumer.checks.contains(&check) || self.runtime.checks.contains(&check)
    }
}
