# shellcheck shell=bash
# A recipe's own iptables wrapper is pinned, and is the one that the node runs.

online() {
  cat >wrapper <<'SCRIPT'
#!/bin/sh
echo "${0##*/} $*" >>/run/pinned-wrapper.log
exec /usr/sbin/xtables-nft-multi "${0##*/}" "$@"
SCRIPT
  chmod +x wrapper
  cat >nodesmith.toml <<TOML
extends = "distro-base"
platforms = ["host"]
iptables.source = { path = "wrapper" }
TOML
  nodesmith --quiet build --out image >/dev/null
  check "the lock holds the wrapper's hash" grep "$(sha256sum <wrapper | cut -d ' ' -f 1)" nodesmith.lock
}

offline() {
  start_node node "$(nodesmith --quiet --locked publish --to "$REGISTRY/wrapper" --tag test)"
  require "the node boots" within 120 has_booted node
  check "the boot went through the pinned wrapper" prints '^iptables .*-t nat' docker exec node cat /run/pinned-wrapper.log
  check "CRI is up on a base image" within 60 cri_is_up node
}
