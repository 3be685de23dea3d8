# shellcheck shell=bash
# Runs `kind build node-image` on a base image of ours, with the stand-ins for upstream.

KIND_BASE=kind-base.test/base:1

# Prints the add-on images that kind preloads. Their tags are written only in its binary.
kind_addon_images() {
  grep -aoE 'docker.io/kindest/(kindnetd|local-path-[a-z]+):v[0-9]{8}-([0-9a-f]{8}|v[-.0-9a-z]+-g[0-9a-f]{8})' "$TOOLS/bin/kind" | sort -u
}

# Online: makes $SERVER_TARBALL, the images that kind fetches, and the base image in $SCRATCH/kind-build.
prepare_kind_built() (
  [[ ! -e $SCRATCH/kind-build/base.tar ]] || exit 0
  install_cluster_tools
  prepare_upstream
  serve_upstream
  # shellcheck disable=SC2046 # one word for each image
  offer_image $(kind_addon_images)

  mkdir -p "$SCRATCH/kind-build"
  cd "$SCRATCH/kind-build" || exit
  # kind fetches images with the base's ctr, and has no setting for a mirror.
  cat >ctr <<'SCRIPT'
#!/bin/bash
[[ " $* " == *" content fetch "* ]] || exec /usr/local/bin/ctr "$@"
image=${*: -1} hosts=$(mktemp -d)
trap 'rm -r "$hosts"' EXIT
read -r _ _ gateway _ < <(ip route show default)
mkdir "$hosts/${image%%/*}"
printf '[host."http://%s:5001/v2/%s"]\noverride_path = true\n' "$gateway" "${image%%/*}" >"$hosts/${image%%/*}/hosts.toml"
/usr/local/bin/ctr "${@:1:$#-1}" --hosts-dir "$hosts" "$image"
SCRIPT
  cat >nodesmith.toml <<TOML
extends = "distro-base"
platforms = ["host"]
files = [{ path = "/usr/local/sbin/ctr", source = { path = "ctr" }, mode = "0755" }]
TOML
  nodesmith --quiet build --archive base.tar >/dev/null
)

# kind_build TAG: offline. Leaves the node image in Docker. Only the first call of a phase has anything to set up.
kind_build() {
  serve_kind_inputs
  kind build node-image --type file "$SERVER_TARBALL" --base-image "$KIND_BASE" --image "$1"
}

serve_kind_inputs() {
  if ! docker image inspect "$KIND_BASE" &>/dev/null; then
    docker tag "$(docker load --quiet --input "$SCRATCH/kind-build/base.tar" | sed -n '1s/^Loaded image[^:]*: //p')" "$KIND_BASE"
  fi
  listens 5001 || serve_registry :5001 "$UPSTREAM/registry"
}

# Offline, after prepare_kind_built: prints the name in Docker of a node image that kind has built, once a run.
kind_built_image() (
  local tag=kind-built.test/node:$KUBERNETES
  docker image inspect "$tag" &>/dev/null || kind_build "$tag" >&2 || exit
  echo "$tag"
)
