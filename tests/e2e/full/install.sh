# shellcheck shell=bash
# The installed binary needs nothing of the checkout. Debug builds in the checkout's target directory save minutes.

# installs_and_builds NAME CARGO_FLAG...
installs_and_builds() {
  cargo install --quiet --locked --debug --target-dir "$PROJECT/target" --root "$WORK/$1" "${@:2}"
  "$WORK/$1/bin/nodesmith" build distro-base --platform host >"$1.digest"
  equal "$(nodesmith --quiet build distro-base --platform host)" "$(<"$1.digest")"
}

online() {
  # Leaves the slow part of the build in the cache.
  nodesmith --quiet build distro-base --platform host >/dev/null
  check "cargo install --git gives a binary that builds distro-base" installs_and_builds git --git "file://$PROJECT" --rev "$(git -C "$PROJECT" rev-parse HEAD)"

  cargo package --quiet --locked --no-verify --allow-dirty --manifest-path "$PROJECT/Cargo.toml" --target-dir package
  tar --extract --file package/package/nodesmith-*.crate
  check "so does the output of cargo package" installs_and_builds crate --path nodesmith-*/
}
