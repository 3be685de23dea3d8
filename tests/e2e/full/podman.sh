# shellcheck shell=bash
# podman in Docker's place: it loads what `build` writes, and `nodesmith test` boots two nodes in it.

online() {
  apt_install aardvark-dns netavark podman
  prepare_distro
  nodesmith --quiet build distro-base --archive base.tar >/dev/null
}

# A store and networks of its own, so that the machine's podman is left alone.
use_own_podman() {
  export CONTAINERS_CONF=$WORK/containers.conf CONTAINERS_STORAGE_CONF=$WORK/storage.conf KIND_EXPERIMENTAL_PROVIDER=podman
  # podman insists that a login file which is named exists.
  export REGISTRY_AUTH_FILE=$WORK/auth.json DOCKER_CONFIG=
  echo '{}' >"$REGISTRY_AUTH_FILE"
  cat >"$CONTAINERS_STORAGE_CONF" <<TOML
[storage]
driver = "overlay"
graphroot = "$WORK/root"
runroot = "$WORK/run"
TOML
  # Raising a limit, as podman does by default, takes a capability that the machine may lack.
  cat >"$CONTAINERS_CONF" <<TOML
[containers]
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=16384:16384"]
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "runc"
tmp_dir = "$WORK/engine"
[network]
network_backend = "netavark"
network_config_dir = "$WORK/networks"
TOML
}

# In a network namespace apart from Docker's, whose firewall drops what podman's nodes route to each other.
test_passes() {
  unshare --net sh -ec 'ip link set lo up; exec "$@"' sh nodesmith --json test "oci:$SCRATCH/distro/image" --logs logs --wait 240 |
    tee report.json
  equal podman "$(jq -r .engine report.json)"
  every_step_passed report.json
}

offline() {
  use_own_podman
  require "podman loads an archive of two platforms" podman load --quiet --input base.tar
  check "under its name, for this machine" \
    prints "^$HOST_ARCH\$" podman image inspect localhost/nodesmith/node:base --format '{{.Architecture}}'
  check "verify reads an image from podman" prints 'errors: 0' nodesmith verify docker:localhost/nodesmith/node:base
  check "test passes every step on two nodes" test_passes
  check "it leaves no container" never_prints . podman ps --all --quiet
  check "no volume" never_prints . podman volume ls --quiet
  check "and no image" never_prints nodesmith- podman images
  podman rmi --all --force >/dev/null
}
