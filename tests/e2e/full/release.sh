# shellcheck shell=bash
# A release from start to end, against a registry with TLS and a password, judged by other people's tools.

SECURE=localhost:5443
NODES=$SECURE/acme/node
PASSWORD=e2e-only-password

online() {
  local tool name
  apt_install apache2-utils openssl
  for tool in actionlint cosign crane oras syft; do conda_install "$tool"; done
  install_spdx_tools
  check "the example workflow is clean under actionlint" actionlint "$PROJECT/examples/release.yml"

  prepare_distro
  write_recipes
  for name in plain motd tuned; do nodesmith --quiet build "$name.toml" --out "$name" >"$name.digest"; done
  # A base, because it has no local inputs: all of it comes from the mirrors again.
  printf 'extends = "distro-base"\nplatforms = ["host"]\n' >base.toml
  nodesmith --quiet build base.toml --out base >base.digest
  write_secrets
  with_registry check "verify --rebuild matches from an empty cache" rebuilds_from_nothing
}

# With a fixed Python, since one of its libraries does not load on the newest.
install_spdx_tools() {
  local prefix=$TOOLS/conda/spdx-tools-python3.13
  [[ -x $prefix/bin/pyspdxtools ]] || micromamba create --quiet --yes --prefix "$prefix" -c conda-forge spdx-tools python=3.13
  put_on_path "$prefix/bin/pyspdxtools"
}

# Three nodes that differ in their last layer alone.
write_recipes() {
  local parent="extends = \"$SCRATCH/distro/recipes/distro.toml\""
  printf '%s\n' "$parent" 'image = { tags = ["{kubernetes}"], moving-tags = ["{minor}"] }' >plain.toml
  printf '%s\n' "$parent" 'image.tags = ["{kubernetes}-motd"]' 'files = [{ path = "/etc/motd", content = "pinned" }]' >motd.toml
  printf '%s\n' "$parent" 'image.tags = ["{kubernetes}-tuned"]' 'sysctl = { "net.core.somaxconn" = "4096" }' >tuned.toml
}

write_secrets() {
  local new=(openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256)
  "${new[@]}" -subj /CN=release-test-ca -keyout ca.key -out ca.pem 2>/dev/null
  "${new[@]}" -subj /CN=localhost -CA ca.pem -CAkey ca.key -keyout tls.key -out tls.pem \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost 2>/dev/null
  htpasswd -Bbc users releaser "$PASSWORD" 2>/dev/null
  mkdir login
  jq --null-input --arg host "$SECURE" --arg login "releaser:$PASSWORD" '{auths: {($host): {auth: ($login | @base64)}}}' >login/config.json
  jq --null-input --arg work "$WORK" '{
    version: "0.1",
    http: {addr: "127.0.0.1:5443", tls: {certificate: "\($work)/tls.pem", key: "\($work)/tls.key"}},
    auth: {htpasswd: {realm: "release", path: "\($work)/users"}},
    storage: {filesystem: {rootdirectory: "\($work)/storage"}}}' >registry.json
}

# with_registry COMMAND...: while the registry runs, and with its login.
with_registry() (
  apt_install docker-registry
  docker-registry serve registry.json &>registry.log &
  server=$!
  trap 'kill "$server"' EXIT
  within 60 curl --silent --fail --cacert ca.pem --user "releaser:$PASSWORD" "https://$SECURE/v2/"
  export DOCKER_CONFIG=$WORK/login
  "$@"
)

trusting() { nodesmith --ca-file ca.pem "$@"; }

rebuilds_from_nothing() {
  local image
  image=$(trusting publish oci:base --to "$SECURE/acme/base" --tag tested --expect "$(<base.digest)")
  prints "$(<base.digest)" trusting --cache-dir empty-cache verify --rebuild "$image"
  rm -r empty-cache
}

publish_matrix() { trusting --locked --json publish {plain,motd,tuned}.toml --to "$NODES" --to "$SECURE/acme/copy" --release release.json; }

writes() { grep -cE '"(POST|PUT|PATCH) ' registry.log; }

digests_are_cranes() {
  local name digest platform count=0
  while read -r name digest platform; do
    equal "$digest" "$(crane digest ${platform:+--platform "$platform"} "$name")"
    count=$((count + 1))
  done < <(jq -r '.images[] | (.reference | split("@")[0]) as $name
    | "\($name) \(.digest)", (.platforms | to_entries[] | "\($name) \(.value.digest) \(.key)")' release.json)
  # Four tags in two repositories, each with an index and one platform.
  equal 16 "$count"
}

# Fetches the SBOM that oras finds, into attached/. oras takes localhost to mean plain HTTP.
fetch_sbom() {
  local referrer
  referrer=$(oras discover --plain-http=false --format json --artifact-type application/spdx+json "$1" | jq -r '(.referrers // .manifests)[].digest')
  oras pull --plain-http=false --output attached "$NODES@$referrer"
}

debian_packages_agree() {
  SYFT_CHECK_FOR_APP_UPDATE=false syft scan --quiet --override-default-catalogers dpkg-db-cataloger --output syft-json "registry:$NODES:v1.33.4" |
    jq -r '.artifacts[] | "\(.name) \(.version)"' | sort -u >theirs
  jq -r '.packages[] | select(.SPDXID | startswith("SPDXRef-package-")) | "\(.name) \(.versionInfo)"' attached/*.json | sort >ours
  grep '^systemd ' ours
  diff ours theirs
}

signature_verifies() {
  export COSIGN_PASSWORD=$PASSWORD
  cosign generate-key-pair
  cosign sign --yes --key cosign.key --use-signing-config=false --tlog-upload=false "$1"
  cosign verify --key cosign.pub --insecure-ignore-tlog "$1"
  exits 10 'no signatures found' cosign verify --key cosign.pub --insecure-ignore-tlog "$NODES:v1.33.4-tuned"
}

pinned_config_boots() {
  kind create cluster --config kind.yaml
  within 180 nodes_are_ready 1
  equal pinned "$(docker exec kind-control-plane cat /etc/motd)"
}

release() {
  local before platform
  check "an unknown CA is refused, with the way out" exits 1 'hint: if the server has a private CA, name it with --ca-file' \
    nodesmith --locked publish plain.toml --to "$NODES"
  DOCKER_CONFIG=/nonexistent check "a missing login is refused, with the way out" \
    exits 1 "hint: no login is stored, .*docker login $SECURE" trusting --locked publish plain.toml --to "$NODES"

  require "three recipes are published to two repositories" eval 'publish_matrix >first.json'
  check "the second repository gets every blob by a mount" jq -e '.repositories[1] | ."uploaded-blobs" == 0 and ."mounted-blobs" > 0' first.json
  before=$(writes)
  cp release.json first-release.json
  check "they are published again" publish_matrix
  check "the registry saw no second write" equal "$before" "$(writes)"
  check "the release file is unchanged" cmp release.json first-release.json

  export SSL_CERT_FILE=$WORK/ca.pem
  check "the release file's digests are crane's" digests_are_cranes
  check "the digest is the one that build printed" equal "$(<plain.digest)" "$(crane digest "$NODES:v1.33")"

  platform=$(jq -r --arg digest "$(<plain.digest)" 'first(.images[] | select(.digest == $digest) | .platforms[].digest)' release.json)
  check "oras discovers the SBOM" fetch_sbom "$NODES@$platform"
  check "it is the one that inspect prints" cmp attached/*.json <(nodesmith inspect --sbom "$NODES:v1.33.4")
  check "spdx-tools accepts it" pyspdxtools --infile attached/*.json
  check "it agrees with syft on the Debian packages" debian_packages_agree
  check "a key-signed image verifies with cosign, and an unsigned one does not" signature_verifies "$NODES@$(<plain.digest)"

  kind_config 'nodes:' '- role: control-plane' "  image: $NODES:v1.33.4-motd" >kind.yaml
  check "pin --check refuses the unpinned config" exits 1 '^error: kind.yaml:[0-9]+: .* is not pinned' nodesmith pin --check kind.yaml
  require "pin pins it from the release file" nodesmith pin kind.yaml --release release.json
  check "the pin is the built digest" grep -F "@$(<motd.digest)" kind.yaml
  check "pin --check accepts it against the registry" nodesmith pin --check kind.yaml
  check "the pinned config boots" pinned_config_boots
}

offline() { with_registry release; }
