# shellcheck shell=bash
# Nodes and clusters, for the offline phase.

# create_cluster IMAGE [KIND_FLAG...]: a cluster named kind, made by $KIND. On failure, shows what its nodes said.
create_cluster() {
  local node
  "${KIND:-kind}" create cluster --retain --image "$@" && return
  for node in $(docker ps --all --format '{{.Names}}'); do
    docker logs "$node" 2>&1 | grep 'nodesmith: ' || true
    docker exec "$node" journalctl --no-pager --lines 15 || true
  done
  return 1
}

# kind_config YAML...: a cluster's configuration with these top-level entries.
kind_config() { printf '%s\n' 'kind: Cluster' 'apiVersion: kind.x-k8s.io/v1alpha4' "$@"; }

# every_step_passed REPORT: of `nodesmith --json test`.
every_step_passed() {
  equal 'boot cri nodes pods dns service preloads' "$(jq -r '[.steps[] | select(.result == "passed").id] | join(" ")' "$1")"
}

# start_node NAME IMAGE [DOCKER_FLAG...]: a container like those of kind, in no cluster.
start_node() {
  docker run --detach --tty --name "$1" --hostname "$1" --privileged --cgroupns private \
    --tmpfs /run --tmpfs /tmp --volume /var --quiet "${@:3}" "$2" >/dev/null
}

has_booted() { prints 'Reached target .*Multi-User System' docker logs "$1"; }

# cri_is_up NODE: it answers CRI's Version call, whose empty gRPC request is five zero bytes.
cri_is_up() {
  docker exec "$1" sh -c 'head -c 5 /dev/zero | curl --silent --http2-prior-knowledge --data-binary @- --output - \
    --header "Content-Type: application/grpc" --unix-socket /run/containerd/containerd.sock \
    http://localhost/runtime.v1.RuntimeService/Version' | grep -a containerd >/dev/null
}

# nodes_are_ready COUNT
nodes_are_ready() {
  kubectl get nodes --no-headers | awk -v count="$1" '{ print } $2 == "Ready" { ready++ } END { exit !(ready == count && NR == count) }'
}

# system_pods_run COUNT
system_pods_run() {
  kubectl get pods --namespace kube-system --no-headers |
    awk -v count="$1" '{ print } $2 == "1/1" && $3 == "Running" { running++ } END { exit !(running == count && NR == count) }'
}

# start_probe NAME NODE [IMAGE]: a pod that serves its name on port 80 and its caller's address at /cgi-bin/peer,
# behind a Service of the same name.
start_probe() {
  within 120 kubectl get serviceaccount default
  kubectl apply --filename - <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $1, labels: {probe: $1}}
spec:
  nodeName: $2
  terminationGracePeriodSeconds: 0
  containers:
    - name: probe
      image: ${3:-$PROBE}
      command:
        - sh
        - -c
        - |
          mkdir -p /www/cgi-bin && cd /www && hostname >index.html
          printf '#!/bin/sh\necho\necho \$REMOTE_ADDR\n' >cgi-bin/peer && busybox chmod +x cgi-bin/peer
          exec httpd -f
---
apiVersion: v1
kind: Service
metadata: {name: $1}
spec: {selector: {probe: $1}, ports: [{port: 80}], ipFamilyPolicy: PreferDualStack}
YAML
  kubectl wait --for condition=Ready --timeout 180s "pod/$1" || {
    kubectl describe pod "$1"
    return 1
  }
}

# fetch POD URL. The limit is outside the pod because some builds of busybox crash on wget -T.
fetch() { timeout "${FETCH_SECONDS:-10}" kubectl exec "$1" -- wget -q -O - "$2"; }

# reaches POD SERVICE: by the Service's DNS name.
reaches() { within 120 prints "^$2\$" fetch "$1" "http://$2.default.svc.cluster.local/"; }

# node_address NODE [IPAddress|GlobalIPv6Address|Gateway]
node_address() { docker inspect --format "{{.NetworkSettings.Networks.kind.${2:-IPAddress}}}" "$1"; }

# runs_preload NODE IMAGE: one with busybox, in a node that is in no cluster.
runs_preload() {
  equal "$(uname -m)" "$(docker exec "$1" ctr --namespace k8s.io run --rm --cgroup '' "$2" "run-$RANDOM" uname -m)"
}
