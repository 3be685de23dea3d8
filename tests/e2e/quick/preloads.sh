# shellcheck shell=bash
# A node imports images whose indexes list much that it does not hold, and kubeadm's preflight waits for that.

# containerd takes all but the first for amd64: a second compression, as podman can add, and an entry with no platform.
offer_crowded_image() {
  {
    other_platform_image amd64/v3 | manifest oci
    busybox_image "$HOST_ARCH" | manifest oci
    busybox_image "$HOST_ARCH" | manifest oci zstd
    from_scratch unknown | with_text /signature none | manifest oci | jq 'del(.platform)'
  } | push_index oci "$UPSTREAM_REGISTRY/docker.io/library/crowded:1"
}

online() {
  prepare_distro
  prepare_upstream
  serve_upstream
  offer_crowded_image
  cp "$SCRATCH/distro/recipes/distro.lock" nodesmith.lock
  cat >nodesmith.toml <<TOML
extends = "$SCRATCH/distro/recipes/distro.toml"
preload = [{ image = "$BUSYBOX" }, { image = "crowded:1" }]
TOML
  require "a node with such preloads builds" nodesmith build --out image
}

imports_wait() { equal "$1" "$(docker exec node pgrep --count -x -f 'flock [0-9]+')"; }

offline() {
  local preflight
  # A boot step that keeps the import from starting, as a slow disk would, until the test lets it go.
  cat >hold-import <<'SCRIPT'
#!/bin/sh
setsid flock /run/nodesmith-import.lock sh -c 'until [ -e /run/go ]; do sleep 0.1; done' </dev/null >/dev/null 2>&1 &
SCRIPT
  chmod +x hold-import
  start_node node "$(nodesmith --quiet publish oci:image --to "$REGISTRY/preloads" --tag test)" \
    --volume "$WORK/hold-import:/usr/lib/nodesmith/boot.d/90-hold-import"
  require "the node boots before its import" within 120 has_booted node
  require "the import is held back" within 60 imports_wait 1
  check "CRI answers before the import" within 60 cri_is_up node
  if is_real crictl; then
    docker cp --quiet "$E2E_PROGRAMS/crictl" node:/usr/local/bin/
    check "so does crictl ps" prints ^CONTAINER docker exec node crictl ps
  fi

  # As Cluster API's Docker provider does. With no route out, a pull is an error of preflight's.
  docker exec --interactive node kubeadm init phase preflight --config /dev/stdin &>preflight.log <<YAML &
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: $(docker exec node hostname -i | cut -d ' ' -f 1)}
nodeRegistration: {ignorePreflightErrors: [SystemVerification, Swap, FileContent--proc-sys-net-bridge-bridge-nf-call-iptables]}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: $KUBERNETES
YAML
  preflight=$!
  check "kubeadm's preflight waits for the import" within 20 imports_wait 2
  docker exec node touch /run/go
  wait $preflight && touch preflight.passed
  check "it then passes" sh -c 'cat preflight.log && test -e preflight.passed'
  check "it has pulled nothing" never_prints PullImage docker exec node journalctl --unit containerd

  check "every preload is imported" docker exec node /usr/lib/nodesmith/import-images
  check "the one whose index lists 386 and 32-bit arm runs" runs_preload node "$BUSYBOX"
  check "the one with several entries for this platform runs" runs_preload node docker.io/library/crowded:1
}
