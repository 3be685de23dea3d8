# shellcheck shell=bash
# A network namespace with no route out, and the servers that run in it.

export REGISTRY=127.0.0.1:5000

# sandbox COMMAND...: the command must call enter_sandbox first.
sandbox() (
  # No namespace covers these, and a node's kubelet or a test changes them. They are put back after Ctrl-C too.
  settings=$(sysctl --ignore fs.{file-max,nr_open} kernel.{core_pattern,panic,panic_on_oops,keys.root_max{bytes,keys}} vm.{overcommit_memory,panic_on_oom})
  trap 'sysctl --quiet --load=- <<<"$settings" || true' EXIT
  trap 'exit 130' INT TERM
  unshare --net --mount "$@"
)

enter_sandbox() {
  local directory
  SERVERS=()
  trap leave_sandbox EXIT
  trap 'exit 130' INT TERM
  unset {http,https,all,no}_proxy {HTTP,HTTPS,ALL,NO}_PROXY
  export KUBECONFIG=$SCRATCH/kubeconfig DOCKER_CONFIG=$SCRATCH/docker-config DOCKER_HOST=unix://$SCRATCH/docker.sock
  export KIND_EXPERIMENTAL_PROVIDER=docker
  ip link set lo up
  # Docker would adopt the containerd of one that the host runs, which cannot see these mounts.
  for directory in /run/{containerd,docker}; do mkdir -p "$directory" && mount --types tmpfs tmpfs "$directory"; done
  # unshare has cut these mounts off from the host's; Docker wants them shared among themselves.
  mount --make-rshared /
}

leave_sandbox() {
  [[ ! -S $SCRATCH/docker.sock ]] || remove_containers || true
  ((${#SERVERS[@]} == 0)) || kill "${SERVERS[@]}" || true
  wait
}

# serve NAME COMMAND...: in the background until the sandbox ends. Ctrl-C must not reach it, or Docker would be
# gone before its containers.
serve() {
  setsid "${@:2}" &>"$SCRATCH/$1.log" &
  SERVERS+=($!)
}

# It listens on every address, so that nodes reach it at their gateway.
start_registry() {
  jq --null-input --arg storage "$SCRATCH/registry" \
    '{version: "0.1", http: {addr: ":5000"}, storage: {filesystem: {rootdirectory: $storage}, delete: {enabled: true}}}' >"$SCRATCH/registry.json"
  serve registry docker-registry serve "$SCRATCH/registry.json"
  within 60 curl --silent --fail "http://$REGISTRY/v2/" || die "$(tail "$SCRATCH/registry.log")"
}

# start_docker DATA_DIRECTORY
start_docker() {
  echo '{}' >"$SCRATCH/daemon.json"
  serve docker dockerd --config-file "$SCRATCH/daemon.json" --host "$DOCKER_HOST" --data-root "$1" \
    --exec-root "$SCRATCH/exec" --pidfile "$SCRATCH/docker.pid"
  within 60 docker info || die "$(tail "$SCRATCH/docker.log")"
}

remove_containers() { docker ps --all --quiet | xargs --no-run-if-empty docker rm --force --volumes >/dev/null; }
