# shellcheck shell=bash
# examples/company on two control planes and a worker, with no route out: its login, manifests, handler and mirror.

MIRROR=harbor.acme.example
NODES=(kind-control-plane kind-control-plane2 kind-worker)

make_certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
    -keyout "$1.key" -out "$1.pem" "${@:2}" 2>/dev/null
}

sleeper() { save_image "$1" "$HOST_ARCH" /bin/busybox /bin/sleep 3600; }

# A resource that comes before its definition, which is in the next manifest.
write_more_manifests() {
  cat >widget.yaml <<'YAML'
{apiVersion: acme.example/v1, kind: Widget, metadata: {name: first, namespace: acme}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: order}, data: {last: first}}
YAML
  cat >definition.yaml <<'YAML'
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.acme.example}
spec:
  group: acme.example
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: order}, data: {last: second}}
YAML
}

# kind puts several control planes behind an image of HAProxy, which it signals after writing its configuration.
write_balancer_recipe() {
  cat >balancer.toml <<'TOML'
extends = "distro-base"
platforms = ["host"]
base.packages = ["haproxy"]
check.allow = ["...", "skipped-boot-steps"]
image.entrypoint = ["/usr/sbin/haproxy", "-W", "-db", "-n", "1000", "-f", "/usr/local/etc/haproxy/haproxy.cfg"]
files = [{ path = "/usr/local/etc/haproxy/haproxy.cfg", content = "frontend waiting\n  bind 127.0.0.1:1\n" }]
TOML
}

online() {
  local hub name
  apt_install apache2-utils busybox-static docker-registry openssh-client openssl
  conda_install crane
  prepare_distro
  hub=127.0.0.1:$(free_port)
  serve_registry "$hub" "$WORK/hub"
  for name in busybox:1.37 nginx:1.29 redis:8.2; do
    sleeper "$name" >image.tar
    crane push image.tar "$hub/library/$name" &>>crane.log
  done
  export NODESMITH_MIRRORS=docker.io=$hub

  cp -R "$PROJECT/examples/company" .
  make_certificate acme
  cp acme.pem company/acme-root.pem
  ssh-keygen -q -t ed25519 -N '' -f ops
  cp ops.pub company/
  write_more_manifests
  cat >nodesmith.toml <<TOML
extends = "company"
vars.release = "$SCRATCH/distro/recipes/distro.toml"
manifests = [{ source.path = "widget.yaml" }, { source.path = "definition.yaml" }]
TOML
  require "the example builds without a warning, so no package waits" never_prints ^warning nodesmith build --out image
  check "verify --rebuild matches" nodesmith verify --rebuild oci:image
  write_balancer_recipe
  require "a load balancer builds" nodesmith build balancer.toml
}

start_mirror() {
  make_certificate mirror -CA acme.pem -CAkey acme.key -addext "subjectAltName=DNS:$MIRROR,IP:127.0.0.1" -addext basicConstraints=CA:FALSE
  htpasswd -Bbn ci 'pa"ss' >passwords
  REGISTRY_AUTH=htpasswd REGISTRY_AUTH_HTPASSWD_REALM=acme REGISTRY_AUTH_HTPASSWD_PATH=$WORK/passwords \
    serve_registry :443 "$WORK/mirror" mirror.pem mirror.key
  sleeper private:1 >image.tar
  export SSL_CERT_FILE=$WORK/acme.pem
  DOCKER_CONFIG=$WORK crane auth login 127.0.0.1:443 --username ci --password 'pa"ss' &>>crane.log
  DOCKER_CONFIG=$WORK crane push image.tar 127.0.0.1:443/hub/acme/private:1 &>>crane.log
  jq --null-input --arg host $MIRROR '{auths: {($host): {username: "ci", password: "pa\"ss"}}}' >logins.json
}

over_ssh() {
  ssh -F none -i ops -o BatchMode=yes -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=known_hosts -o LogLevel=error \
    -p 2222 ops@127.0.0.1 "$@"
}

# start_pod NAME NODE IMAGE
start_pod() { kubectl run "$1" --image "$3" --overrides "{\"spec\": {\"nodeName\": \"$2\"}}"; }

pod_runs() {
  start_pod "$@"
  kubectl wait --for condition=Ready --timeout 90s "pod/$1" || { kubectl describe pod "$1" && false; }
  # A container that fails at once is Ready for a moment too.
  sleep 3
  equal "true 0" "$(kubectl get pod "$1" --output 'jsonpath={.status.containerStatuses[0].ready} {.status.containerStatuses[0].restartCount}')"
}

on_every_node() { for node in "${NODES[@]}"; do docker exec "$node" "$@"; done; }

applied_once() {
  equal 1 "$(on_every_node journalctl --unit nodesmith-manifests --output cat | grep -c "applied the image's manifests")"
}

stays_deleted() {
  kubectl delete configmap order
  docker exec kind-control-plane sh -ec 'systemctl restart kubelet; systemctl start nodesmith-manifests; /usr/lib/nodesmith/apply-manifests'
  within 60 exits 1 NotFound kubectl get configmap order
}

offline() {
  local image balancer
  start_mirror
  image=$(nodesmith --quiet publish oci:image --to "$REGISTRY/company" --tag v1.33.4)
  balancer=$(grep -aoE 'docker.io/kindest/haproxy:v[0-9]+-[0-9a-f]{8}' "$(command -v kind-stable)" | head -n 1)
  nodesmith --quiet --locked build balancer.toml --load --name "$balancer" >/dev/null
  # The worker has no login. The patch makes kind write containerd's configuration again.
  printf '%s\n' "$(<company/kind.yaml)" '  - role: control-plane' '  - role: worker' \
    "containerdConfigPatches: ['debug.level = \"info\"']" >kind.yaml
  check "there is no route out" never_prints . ip route show default
  KIND=kind-stable require "kind creates a cluster from it" create_cluster "$image" --config kind.yaml
  require "the nodes are Ready" within 240 nodes_are_ready 3

  require "the manifests are applied" kubectl --namespace kube-system wait --for create --timeout 180s configmap/nodesmith-manifests
  check "the manifest's pod runs" kubectl --namespace acme rollout status --timeout 180s deployment/hello
  check "crun runs it, through the RuntimeClass" prints running docker exec kind-worker crun --root /run/containerd/runc/k8s.io list
  check "a resource is created although its definition comes later" kubectl --namespace acme get widget first
  check "they are applied in order" prints '^second$' kubectl get configmap order --output 'jsonpath={.data.last}'
  check "one of the three nodes applied them, once" applied_once
  check "a chart's image runs without a pull" pod_runs web kind-worker nginx:1.29

  # shellcheck disable=SC2016 # the node's shell expands these
  check "ops logs in over ssh, and owns its directory" within 60 prints '^1500 ops$' over_ssh 'echo $(id -u) $(stat -c %U /srv/data)'
  check "ops may use sudo" prints '^0$' over_ssh sudo id -u
  check "the edit is there" prints $'^PASS_MAX_DAYS\t90$' over_ssh cat /etc/login.defs
  check "each node has a host key of its own" equal 3 "$(on_every_node cat /etc/ssh/ssh_host_ed25519_key.pub | cut -d ' ' -f 2 | sort -u | wc -l)"

  on_every_node sh -c "echo '$(node_address kind-worker Gateway) $MIRROR' >>/etc/hosts"
  check "a node with the login pulls through the mirror's path" pod_runs private kind-control-plane acme/private:1
  start_pod refused kind-worker acme/private:1 >/dev/null
  check "a node without it is refused" within 90 prints 'authorization failed|no basic auth' \
    docker exec kind-worker journalctl --unit containerd --output cat
  check "the login is not in the image" never_prints 'registry\.configs' nodesmith cat oci:image /etc/containerd/config.toml
  check "an object that the user deletes stays deleted" stays_deleted
}
