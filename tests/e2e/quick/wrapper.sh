# shellcheck shell=bash
# Upstream's iptables wrapper works as a pinned source, with or without a backend beside it.

# build_with NAME WRAPPER BACKEND
build_with() {
  printf '%s\n' 'extends = "distro-base"' 'platforms = ["host"]' "iptables = { source.path = \"$2\", backend = \"$3\" }" >"$1.toml"
  nodesmith --quiet build "$1.toml" --out "$1" >/dev/null
}

online() {
  install "$(given_or "$HOST_ARCH" iptables-wrapper echo "$PROJECT/tests/e2e/twin/iptables-wrapper")" wrapper
  # shellcheck disable=SC2016 # for the script
  printf '%s\n' '#!/bin/sh' 'exec /usr/sbin/xtables-nft-multi "${0##*/}" "$@"' | install /dev/stdin always-nft
  build_with auto wrapper auto
  build_with legacy wrapper legacy
  build_with stubborn always-nft legacy
  check "the lock holds the wrapper's hash" grep "$(sha256sum <wrapper | cut -d ' ' -f 1)" auto.lock
}

# boots NAME [DOCKER_FLAG...]: in a network with Docker's resolver, for which the boot feeds rules to iptables-restore.
boots() {
  start_node "$1" "$(nodesmith --quiet publish "oci:$1" --to "$REGISTRY/wrapper" --tag "$1")" --network wrapper "${@:2}"
  within 120 has_booted "$1"
}

# uses NODE nft|legacy
uses() {
  prints "\(${2/nft/nf_tables}\)" docker exec "$1" iptables --version
  prints 'NODESMITH-DNS .* DNAT' docker exec "$1" "iptables-$2" -t nat -S
}

chose_itself() {
  prints "^/usr/sbin/xtables-$2-multi\$" docker exec "$1" readlink /usr/sbin/iptables
  never_prints 'the iptables wrapper chose' docker logs "$1"
}

has_booted_twice() { equal 2 "$(docker logs "$1" | grep -c 'Reached target .*Multi-User System')"; }

offline() {
  docker network create wrapper >/dev/null
  require "a node boots with $(is_real iptables-wrapper || echo "a stand-in for ")upstream's wrapper" boots auto
  check "the wrapper has run, and linked the commands" chose_itself auto '(nft|legacy)'
  check "the boot's rules were not lost with its standard input" prints 'NODESMITH-DNS .* DNAT' docker exec auto iptables -t nat -S
  check "CRI is up on a base image" within 60 cri_is_up auto

  require "a node boots with a backend beside the wrapper" boots legacy
  check "it uses that backend" uses legacy legacy
  check "the wrapper itself chose it" chose_itself legacy legacy
  docker exec legacy sh -c 'echo nft >/etc/nodesmith/iptables-backend'
  docker restart legacy >/dev/null
  require "it restarts" within 120 has_booted_twice legacy
  check "the wrapper chooses anew at each start" chose_itself legacy nft

  require "a node boots with a wrapper that ignores the kubelet's chain" boots stubborn
  check "it uses the recipe's backend all the same" uses stubborn legacy
}
