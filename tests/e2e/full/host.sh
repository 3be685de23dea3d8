# shellcheck shell=bash
# A node leaves its host as it was, and boots under Docker's userns-remap.

online() { prepare_distro; }

# Every setting that root can write and that no network namespace covers, but for the kernel's own counter.
kernel_settings() {
  find /proc/sys -type f -perm -0600 ! -path '/proc/sys/net/*' ! -name ns_last_pid -exec grep --no-messages '' {} + | sort
}

# only_changed BEFORE NAME...
only_changed() {
  local names
  names=$(IFS='|' && echo "${*:2}")
  never_prints . sh -c "diff $1 - | grep '^[<>]' | grep -vE '^. /proc/sys/($names):' || true" < <(kernel_settings)
}

check_host() {
  # A host with systemd has the values that a node's systemd would write. The sandbox puts these back.
  sysctl --quiet --write kernel.core_pattern=core.of-the-host fs.file-max=9000000 fs.nr_open=2000000
  mkdir -p tmp/{.X11-unix,systemd-private-of-the-host}
  touch tmp/{.X11-unix/X0,.X0-lock,systemd-private-of-the-host/file}
  find tmp -mindepth 1 -printf '%p %m\n' | sort >tmp.before
  kernel_settings >settings.before

  docker run --detach --tty --name node --privileged --cgroupns private --tmpfs /run --volume /var --volume "$WORK/tmp:/tmp" "$1" >/dev/null
  require "a node boots with the host's /tmp" within 120 has_booted node
  check "the host's X sockets and private directories are as they were" equal "$(<tmp.before)" "$(find tmp -mindepth 1 -printf '%p %m\n' | sort | grep -Fxf tmp.before)"
  check "no timer will clean them later" never_prints tmpfiles docker exec node systemctl list-timers
  check "no kernel-wide setting has changed" only_changed settings.before none
  check "nothing is left mounted over /proc/sys" never_prints /proc/sys/fs docker exec node cat /proc/self/mounts
  remove_containers

  require "kind creates a cluster" create_cluster "$1"
  require "the node is Ready" within 180 nodes_are_ready 1
  check "only the kubelet's own settings have changed" \
    only_changed settings.before kernel/{panic,panic_on_oops,keys/root_max{bytes,keys}} vm/{overcommit_memory,panic_on_oom}
  # shellcheck disable=SC2016 # for the node's shell
  check "a mount helper outlives a restart of the kubelet" docker exec kind-control-plane bash -ec '
    sleep 600 &>/dev/null &
    for group in $(find /sys/fs/cgroup -type d -name kubelet.service); do echo $! >"$group/cgroup.procs"; done
    grep kubelet.service /proc/$!/cgroup
    systemctl restart kubelet
    kill -0 $!'
  remove_containers
}

has_started() { within 60 prints userns docker info || { tail remapped-docker.log && false; }; }

# A second engine, whose images belong to a range of other users. In the first one's network it would delete the bridge.
check_userns_remap() {
  docker tag "$1" remapped.test/node
  docker save --output node.tar remapped.test/node
  local -x DOCKER_HOST=unix://$WORK/docker.sock
  printf '%s:200000:65536\n' nobody nogroup >subordinates
  # shellcheck disable=SC2016 # for the inner shell
  serve_for_phase remapped-docker unshare --mount --net sh -ec \
    'for file in /etc/subuid /etc/subgid; do mount --bind subordinates $file; done; mount --make-rshared /; exec "$@"' - \
    dockerd --config-file "$SCRATCH/daemon.json" --host "$DOCKER_HOST" --userns-remap nobody:nogroup --data-root "$WORK/docker" \
    --exec-root "$WORK/exec" --pidfile "$WORK/docker.pid" --bridge none --iptables=false
  require "Docker starts with userns-remap" has_started
  docker load --quiet --input node.tar >/dev/null
  # kind passes --userns=host to such an engine.
  start_node node remapped.test/node --userns host --network none
  check "the image's files are not root's there" prints '^200000$' docker exec node stat --format %u /usr/bin/mount
  check "the node boots" within 120 has_booted node
  check "CRI answers" within 60 cri_is_up node
  check "the preloads are imported" docker exec node /usr/lib/nodesmith/import-images
  check "no unit has failed" never_prints . docker exec node systemctl --failed --no-legend
  remove_containers
}

offline() {
  local image
  image=$(distro_image)
  check_host "$image"
  check_userns_remap "$image"
}
