# shellcheck shell=bash
# `nodesmith test` on a sound image, and `test` and `doctor` on clusters that are each broken in one way.

CRI='plugins."io.containerd.grpc.v1.cri"'

online() {
  prepare_distro
  suite_unpack trixie containernetworking-plugins
}

nothing_is_left() {
  never_prints . docker ps --all --quiet
  never_prints . docker volume ls --quiet
  never_prints nodesmith- docker images
  never_prints . ls -A tmp
  [[ ! -e untouched-kubeconfig ]]
}

run_test() { TMPDIR=$WORK/tmp KUBECONFIG=$WORK/untouched-kubeconfig exec nodesmith test "$@"; }

passes() {
  (run_test --json "oci:$SCRATCH/distro/image") | tee report.json
  every_step_passed report.json
}

has_a_node() { prints control-plane docker ps; }

interrupted() {
  local job status=0
  # Without job control, a background command ignores the signal.
  set -m
  run_test "oci:$SCRATCH/distro/image" &
  job=$!
  within 180 has_a_node
  kill -INT "$job"
  wait "$job" || status=$?
  equal 130 "$status"
}

# fails_with NAME ID CONFIG: `test` fails on a one-node cluster, keeps its logs in NAME, and puts ID first.
fails_with() {
  local status=0
  kind_config "$3" >"$1.yaml"
  (run_test --json docker:localhost/distro:test --kind-config "$1.yaml" --logs "$1" --wait 150) >"$1.json" || status=$?
  cat "$1.json"
  equal 1 "$status"
  equal "$2" "$(jq -r '.diagnosis.clues[0].id' "$1.json")"
  exits 1 "^(likely cause|symptom): $2: " nodesmith doctor "$(jq -r .logs "$1.json")"
  never_prints 'time ran out' cat "$1.json"
}

containerd_patch() { jq --null-input --raw-output --arg patch "$1" '"containerdConfigPatches: \([$patch])"'; }

# mounts FILE PATH [FILE PATH]...
mounts() {
  printf 'nodes:\n- role: control-plane\n  extraMounts:\n'
  printf '  - {hostPath: %s, containerPath: %s}\n' "$@"
}

make_faults() {
  # The machine becomes s390x in a little-endian file, which no emulator claims either.
  cp /usr/sbin/runc foreign-runc
  printf '\x16' | dd of=foreign-runc bs=1 seek=18 conv=notrunc status=none
  # shellcheck disable=SC2016 # for the node's shell
  printf '%s\n' '#!/bin/sh' 'case " $* " in *" start "*) exec kill -KILL $PPID ;; esac' 'exec runc "$@"' >shim-killer
  chmod +x shim-killer
  # CRI-O's default network has an IPv6 range, which a node without IPv6 cannot put on the bridge.
  jq --null-input '{cniVersion: "1.0.0", name: "crio", plugins: [{type: "bridge", bridge: "cni0", isGateway: true,
    ipam: {type: "host-local", ranges: [[{subnet: "10.85.0.0/16"}], [{subnet: "1100:200::/24"}]]}}]}' >crio.conflist
  echo 'net.ipv6.conf.default.disable_ipv6 = 1' >no-ipv6.conf
  touch not-a-socket
}

# kubeadm_timeouts MAPPING: a key of kind's configuration, for one node. kubeadm 1.33.4 ignores the timeouts of v1beta3, which
# kind writes, so the document becomes v1beta4. That spells the kubelet's flags differently, and one node needs none.
kubeadm_timeouts() {
  cat <<YAML
kubeadmConfigPatchesJSON6902:
  - group: kubeadm.k8s.io
    version: v1beta3
    kind: InitConfiguration
    patch: |
      - {op: replace, path: /apiVersion, value: kubeadm.k8s.io/v1beta4}
      - {op: remove, path: /nodeRegistration/kubeletExtraArgs}
      - {op: add, path: /timeouts, value: $1}
YAML
}

# As a user meets it, without `nodesmith test`: kind's own output has the symptom, and only the node's logs the cause.
control_plane_times_out() {
  kind_config "$(containerd_patch "$CRI.sandbox_image = '127.0.0.1:5000/pause:0'")" \
    "$(kubeadm_timeouts '{controlPlaneComponentHealthCheck: 15s}')" >timeout.yaml
  mkdir timeout
  kind create cluster --retain --image localhost/distro:test --config timeout.yaml &>timeout/kind.log || true
  kind export logs timeout || true
  kind delete cluster
  exits 1 '^symptom: control-plane-timeout: ' nodesmith doctor timeout/kind.log
  exits 1 '^likely cause: missing-pause: ' nodesmith doctor timeout
}

healthy_logs() {
  create_cluster localhost/distro:test --wait 120s
  kind export logs healthy || true
  kind delete cluster
  prints 'The cause is not known: none' nodesmith doctor healthy
}

offline() {
  mkdir tmp
  check "test passes every step on two nodes" passes
  check "and leaves nothing behind" nothing_is_left
  check "Ctrl-C ends it" interrupted
  check "and leaves nothing behind" nothing_is_left

  nodesmith --quiet --locked --offline build "$SCRATCH/distro/recipes/distro.toml" --load --name localhost/distro:test >/dev/null
  make_faults

  check "mirrors beside config_path" fails_with mirrors mirrors-with-config-path "$(containerd_patch "[$CRI.registry]
    config_path = '/etc/containerd/certs.d'
    mirrors.'docker.io'.endpoint = ['http://127.0.0.1:5000']")"
  check "CRI switched off" fails_with off cri-disabled "$(containerd_patch "disabled_plugins = ['io.containerd.grpc.v1.cri']")"
  check "a mount over containerd's socket" fails_with socket host-containerd-socket \
    "$(mounts "$WORK/not-a-socket" /run/containerd/containerd.sock)"
  check "a leftover CNI configuration" fails_with cni leftover-cni-config "$(mounts \
    "$WORK/crio.conflist" /etc/cni/net.d/00-crio.conflist "$WORK/no-ipv6.conf" /etc/sysctl.d/99-no-ipv6.conf \
    "$TOOLS/trixie/containernetworking-plugins/usr/lib/cni/bridge" /opt/cni/bin/bridge)"
  check "a shim that dies" fails_with shim shim-died "$(mounts "$WORK/shim-killer" /shim-killer
    containerd_patch "$CRI.containerd.runtimes.runc.options.BinaryName = '/shim-killer'")"
  check "a runc of another architecture" fails_with foreign wrong-architecture "$(mounts "$WORK/foreign-runc" /usr/local/sbin/runc)"
  check "a pause image that is not preloaded" fails_with pause missing-pause \
    "$(containerd_patch "$CRI.sandbox_image = '127.0.0.1:5000/pause:0'")"
  check "cgroup drivers that differ" fails_with driver cgroup-driver \
    "kubeadmConfigPatches: ['{kind: KubeletConfiguration, cgroupDriver: cgroupfs}']"
  check "a kubelet flag that does not exist" fails_with flag unknown-flag \
    "kubeadmConfigPatches: ['{kind: InitConfiguration, nodeRegistration: {kubeletExtraArgs: {no-such-flag: x}}}']"
  check "the failures leave nothing but logs behind" nothing_is_left
  check "a control plane that times out" control_plane_times_out
  check "a healthy cluster's logs show no failure" healthy_logs
}
