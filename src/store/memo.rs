//! Results of slow, pure computations, kept by the digest of their inputs.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{MEMOS, SCRATCH, Store, used};
use crate::support::digest::Digest;
use crate::support::files::Temporary;

impl Store {
    /// The remembered result for `key`, or else what `compute` returns, computed by one process only.
    ///
    /// `kind` must change whenever the result's form or meaning does. `usable` says whether the blobs that a
    /// remembered result names are still here.
    pub fn memo<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        key: &impl Serialize,
        usable: impl Fn(&T) -> bool,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let name = memo_name(kind, key)?;
        let recall = || read(&self.path(MEMOS, &name)).filter(&usable);
        if let Some(value) = recall() {
            return Ok(value);
        }
        let _turn = self.exclusively(&name)?;
        if let Some(value) = recall() {
            return Ok(value);
        }
        let value = compute()?;
        self.remember(kind, key, &value)?;
        Ok(value)
    }

    pub fn recall<T: DeserializeOwned>(&self, kind: &str, key: &impl Serialize) -> Option<T> {
        read(&self.path(MEMOS, &memo_name(kind, key).ok()?))
    }

    pub fn remember(&self, kind: &str, key: &impl Serialize, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(value)?;
        let mut file = Temporary::new_in(&self.0.root.join(SCRATCH))?;
        file.write_all(format!("{}\n{json}", Digest::of(json.as_bytes())).as_bytes())?;
        Ok(file.rename_to(&self.path(MEMOS, &memo_name(kind, key)?))?)
    }

    pub(super) fn forget(&self, kind: &str, key: &impl Serialize) {
        // Most likely there was none.
        let _ = memo_name(kind, key).map(|name| fs_err::remove_file(self.path(MEMOS, &name)));
    }
}

fn memo_name(kind: &str, key: &impl Serialize) -> Result<String> {
    Ok(format!("{kind}-{}", Digest::of_json(key)?.hex()))
}

fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    used(path)?;
    let text = fs_err::read_to_string(path).ok()?;
    let (digest, json) = text.split_once('\n')?;
    (digest.parse::<Digest>().ok()? == Digest::of(json.as_bytes())).then(|| serde_json::from_str(json).ok())?
}
