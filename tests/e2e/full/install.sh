# shellcheck shell=bash
# The installed binary needs nothing of the checkout. Debug builds in the checkout's target directory save minutes.

# installs_and_builds NAME CARGO_FLAG...
installs_and_builds() {
  cargo install --quiet --locked --debug --target-dir "$PROJECT/target" --root "$WORK/$1" "${@:2}"
  "$WORK/$1/bin/nodesmith" build distro-base --platform host >"$1.digest"
  equal "$(nodesmith --quiet build distro-base --platform host)" "$(<"$1.digest")"
}

# With the binary under test in the place of a released one.
installs_a_release() {
  local archive port
  archive=nodesmith-$(uname -m)-unknown-linux-gnu.tar.gz port=$(free_port)
  mkdir release
  (cd release && tar -czf "$archive" -C "${NODESMITH%/*}" nodesmith && shasum -a 256 "$archive" >"$archive.sha256")
  serve_for_phase release busybox httpd -f -p "127.0.0.1:$port" -h release
  within 60 listens "$port"
  "$PROJECT/scripts/install-release" "http://127.0.0.1:$port" installed
  cmp installed/nodesmith "$NODESMITH"
  echo more >>"release/$archive"
  exits 1 FAILED "$PROJECT/scripts/install-release" "http://127.0.0.1:$port" damaged
  test ! -e damaged
}

online() {
  local crate
  apt_install busybox-static iproute2
  check "the action's script installs a release, and refuses a damaged one" installs_a_release
  # Leaves the slow part of the build in the cache.
  nodesmith --quiet build distro-base --platform host >/dev/null
  check "cargo install --git gives a binary that builds distro-base" installs_and_builds git --git "file://$PROJECT" --rev "$(git -C "$PROJECT" rev-parse HEAD)"

  cargo package --quiet --locked --no-verify --allow-dirty --manifest-path "$PROJECT/Cargo.toml" --target-dir package
  for crate in package/package/*.crate; do tar --extract --file "$crate"; done
  # The patches stand in for a registry that has the libraries, and so the lock file cannot hold as it is.
  for crate in nodesmith-{core,openpgp}; do
    printf '[patch.crates-io.%s]\npath = "%s"\n' "$crate" "$PWD/$crate"-[0-9]*
  done | tee --append nodesmith-[0-9]*/Cargo.toml >/dev/null
  cargo update --quiet --workspace --manifest-path nodesmith-[0-9]*/Cargo.toml
  check "so does the output of cargo package" installs_and_builds crate --path nodesmith-[0-9]*/
}
