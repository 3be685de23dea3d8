# shellcheck shell=bash
# The models of maintainer scripts also hold for the previous release, on which older base images stand.

# shellcheck source=tests/e2e/quick/debian/oracle.sh
source "$PROJECT/tests/e2e/quick/debian/oracle.sh"

online() {
  apt_install jq mmdebstrap
  printf '%s\n' 'extends = "distro-base"' 'platforms = ["host"]' 'base.debian = "bookworm"' >nodesmith.toml
  require "bookworm builds with every script modelled" never_prints 'unmodelled|maintainer scripts' nodesmith build --out image
  unpack_image image root
  require "mmdebstrap installs the same packages" make_oracle root oracle --hook-dir /usr/share/mmdebstrap/hooks/merged-usr
  check "every difference from mmdebstrap's tree is listed" has_only_listed_differences root oracle \
    "$PROJECT"/tests/e2e/{quick/debian,full/debian-bookworm}/differences
  check "dpkg --audit is silent" never_prints . inside root dpkg --audit
  check "dpkg --verify misses only documentation" only_documentation_is_missing inside root
}
