# shellcheck shell=bash
# podman loads what `build --archive` writes. Docker does so in the topic kind-build.

own_podman() { podman --root "$WORK/root" --runroot "$WORK/run" --storage-driver vfs --events-backend none "$@"; }

online() {
  apt_install podman
  nodesmith --quiet build distro-base --archive base.tar >/dev/null
  require "podman loads an archive of two platforms" own_podman load --quiet --input base.tar
  check "under its name, for this machine" \
    prints "^$HOST_ARCH\$" own_podman image inspect localhost/nodesmith/node:base --format '{{.Architecture}}'
  rm -rf base.tar root run
}
