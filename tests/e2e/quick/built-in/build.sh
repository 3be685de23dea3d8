# shellcheck shell=bash
# Builds a built-in recipe as it is shipped, for both architectures, into the layout `image`. No check may have anything to say.

# blob DOCUMENT FILTER: the file in the layout `image` that a descriptor in the document points to.
blob() { echo "image/blobs/sha256/$(jq --raw-output "$2.digest[7:]" "$1")"; }

builds_as_shipped() {
  built_in_recipe "$1" >"${1/\//-}.toml"
  set -- "${1/\//-}"
  nodesmith lock "$1.toml"
  nodesmith --locked build "$1.toml" --out image 2>"$1.log" || { cat "$1.log" && false; }
  # The twin forces its one containerd on releases that it is not tested with.
  [[ ${E2E_UPSTREAM:-} ]] || sed -i '/^warning: known-bad-version: containerd .* with kubernetes/d' "$1.log"
  never_prints ^warning cat "$1.log"
  equal "amd64 arm64" "$(jq --raw-output '[.manifests[].platform.architecture] | join(" ")' "$(blob image/index.json '.manifests[0]')")"
}
