# shellcheck shell=bash
# A node by itself: how it imports its preloads, what it takes from kind's environment, and what it says when
# it is started wrongly. tests/hosts has the cases that need another kernel.

online() { prepare_distro; }

# says MESSAGE DOCKER_FLAG...: the entrypoint, run up to the point where it would start init.
says() {
  local status=0
  [[ $1 != error:* ]] || status=3
  exits $status "^nodesmith: $1: " docker run --rm --tmpfs /run --volume /var --entrypoint /usr/local/bin/entrypoint "${@:2}" "$image" true
}

check_messages() {
  local usual=(--privileged --cgroupns private)
  touch containerd.sock
  printf v1.35.0 >version
  printf '#!/bin/sh\nexit 1\n' >broken
  chmod +x broken
  check "an unprivileged container is named" says "error: not-privileged"
  check "a shared cgroup namespace is named" says "error: host-cgroup-namespace" --privileged --cgroupns host
  check "a mount over containerd's socket is named" \
    says "error: host-containerd-socket" "${usual[@]}" --volume "$WORK/containerd.sock:/run/containerd/containerd.sock"
  check "an iptables that does not work is named" says "error: no-iptables" "${usual[@]}" --volume "$WORK/broken:/usr/sbin/iptables-wrapper"
  check "a snapshotter that is not there is named" \
    says "error: no-fuse-snapshotter" "${usual[@]}" --env KIND_EXPERIMENTAL_CONTAINERD_SNAPSHOTTER=fuse-overlayfs
  check "a step that fails is named" says "error: boot-step-failed" "${usual[@]}" --volume "$WORK/broken:/usr/lib/nodesmith/boot.d/90-broken"
  # With no volume, /var is itself on overlay, which cannot be an upper layer.
  check "a store on which overlay cannot mount is named" prints '^nodesmith: warning: no-overlay: ' \
    docker run --rm "${usual[@]}" --entrypoint /usr/local/bin/entrypoint "$image" true
  if [[ ! -e /sys/fs/cgroup/cgroup.controllers ]]; then
    check "cgroup v1 under kubelet 1.35 is named" says "warning: cgroup-v1-kubelet" "${usual[@]}" --volume "$WORK/version:/kind/version"
  fi
}

# search_list DOCKER_FLAG...: of a node whose engine gave it one.
search_list() {
  docker run --rm --privileged --cgroupns private --volume /var --dns-search engine.test --entrypoint /usr/local/bin/entrypoint \
    "$@" "$image" sh -c 'grep ^search /etc/resolv.conf || echo none' 2>/dev/null
}

preloads_are_pinned() {
  equal "$(docker exec "$1" sh -c 'cat /usr/share/nodesmith/preload/*/names' | sort)" \
    "$(docker exec "$1" ctr --namespace k8s.io images list --quiet 'labels."io.cri-containerd.pinned"==pinned' | grep -v ^sha256: | sort)"
}

# Kills containerd as soon as an import is under way.
interrupt_import() {
  docker exec "$1" timeout 60 sh -c 'until pgrep -f "^ctr images import --no-unpack"; do sleep 0.01; done; systemctl kill --signal KILL containerd'
}

kubelet_cgroups_survive() {
  # shellcheck disable=SC2016 # for the node's shell
  docker exec node bash -ec '
    groups() { find /sys/fs/cgroup -maxdepth 2 -name kubelet -o -name kubelet.slice | sort; }
    /usr/lib/nodesmith/kubelet-cgroups
    before=$(groups)
    systemctl daemon-reexec
    [[ $before && $before == "$(groups)" ]]'
}

in_a_service() {
  docker exec --interactive node tee /etc/systemd/system/own.service <<<$'[Service]\nType=oneshot\nStandardOutput=file:/run/own\nExecStart='"$*" >/dev/null
  docker exec node sh -c 'systemctl start own && cat /run/own'
}

# As iscsiadm does when nothing answers on the daemon's socket.
starts_iscsid() {
  # shellcheck disable=SC2016 # for the node's shell
  docker exec node sh -c '$(sed -n "s/^iscsid.startup = //p" /etc/iscsi/iscsid.conf) && systemctl is-active iscsid.socket'
}

offline() {
  image=$(distro_image)
  docker pull --quiet "$image" >/dev/null
  check_messages
  check "without KIND_DNS_SEARCH the engine's search list stays" equal "search engine.test" "$(search_list)"
  check "KIND_DNS_SEARCH replaces it" equal "search a.test b.test" "$(search_list --env 'KIND_DNS_SEARCH=a.test b.test')"
  check "an empty KIND_DNS_SEARCH removes it" equal none "$(search_list --env KIND_DNS_SEARCH=)"

  start_node node "$image" --env HTTPS_PROXY=http://proxy.test:3128 --env KIND_EXPERIMENTAL_CONTAINERD_SNAPSHOTTER=native
  check "containerd is killed in the middle of the import" interrupt_import node
  check "every preload is imported and pinned all the same" within 120 preloads_are_pinned node
  check "the snapshotter that kind asks for is used" within 120 prints Committed docker exec node ctr --namespace k8s.io snapshots --snapshotter native list
  # shellcheck disable=SC2016 # for the node's shell
  check "the proxy reaches containerd" docker exec node sh -c 'grep -z ^HTTPS_PROXY=http://proxy.test:3128 /proc/$(pgrep -x containerd)/environ'
  check "the proxy reaches any other service" prints '^http://proxy.test:3128$' in_a_service printenv HTTPS_PROXY
  check "no storage daemon runs before a volume needs it" exits 1 '^0$' docker exec node pgrep --count 'rpcbind|iscsid'
  check "mounting an NFS volume would start rpcbind" docker exec node sh -c 'start-statd && rpcinfo -p | grep status'
  check "iscsiadm would start iscsid" starts_iscsid
  check "the kubelet's cgroups outlast systemd's clean-up" kubelet_cgroups_survive
}
