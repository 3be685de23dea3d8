# shellcheck shell=bash
# A company's own image, on top of a published one: a CA, a package with scripts, a preload and another runtime.

# make_certificate NAME [OPENSSL_FLAG...]
make_certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj "/CN=$1" \
    -keyout "$1.key" -out "$1.pem" "${@:2}" 2>/dev/null
}

# sleeper NAME: an image archive, on standard output.
sleeper() { save_image "$1" "$HOST_ARCH" /bin/busybox /bin/busybox /bin/busybox sleep 3600; }

online() {
  local published
  apt_install openssl
  prepare_upstream
  serve_upstream
  prepare_official
  published=127.0.0.1:$(free_port)
  serve_registry "$published" "$WORK/published"
  NODESMITH_MIRRORS+=,images.test=$published
  nodesmith --quiet publish "oci:$SCRATCH/official/image" --to "$published/official" --tag "$KUBERNETES" >/dev/null
  sleeper images.test/app:1 >app.tar
  crane index append --manifest "$(crane push app.tar "$published/app:one-platform" 2>>crane.log)" --tag "$published/app:1" &>>crane.log
  crane digest "$published/app:1" >app.digest

  make_certificate acme
  cat >nodesmith.toml <<TOML
platforms = ["host"]
containerd.runtimes.crun.binary = "/usr/bin/crun"
preload = [{ image = "images.test/app:1" }]

[base]
image = "images.test/official:$KUBERNETES"
packages = ["crun", "dbus", "openssh-server"]
certificates = ["acme.pem"]
TOML
  require "the custom recipe builds" nodesmith build --out image
  crane manifest --platform "linux/$HOST_ARCH" "$published/official:$KUBERNETES" | jq --raw-output '.layers[].digest' >official.layers
}

# start_pod NAME IMAGE [SPEC_LINE]
start_pod() {
  within 120 kubectl get serviceaccount default
  kubectl apply --filename - <<YAML
apiVersion: v1
kind: Pod
metadata: {name: $1}
spec:
  containers: [{name: main, image: "$2"}]
  ${3:-}
YAML
}

pod_runs() {
  start_pod "$@"
  kubectl wait --for condition=Ready --timeout 90s "pod/$1" || {
    kubectl describe pod "$1"
    return 1
  }
}

crun_runs() {
  prints "^$(kubectl get pod "$1" --output 'jsonpath={.status.containerStatuses[0].containerID}' | cut -d / -f 3) .*running" \
    on_node crun --root /run/containerd/runc/k8s.io list
}

on_node() { docker exec kind-control-plane "$@"; }

check_registries() {
  local gateway
  gateway=$(node_address kind-control-plane Gateway)
  make_certificate signed -CA acme.pem -CAkey acme.key -addext "subjectAltName=IP:$gateway" -addext basicConstraints=CA:FALSE
  make_certificate stranger -addext "subjectAltName=IP:$gateway"
  serve_registry :5443 "$WORK/private" signed.pem signed.key
  serve_registry :5444 "$WORK/private" stranger.pem stranger.key
  save_image private:1 "$HOST_ARCH" "$(stand_in "$HOST_ARCH")" /private /private -P >private.tar
  SSL_CERT_FILE=acme.pem crane push private.tar "$gateway:5443/private:1" &>>crane.log

  check "curl on the node trusts the CA" on_node curl --fail "https://$gateway:5443/v2/"
  check "a pod pulls from a registry that the CA signed" pod_runs private "$gateway:5443/private:1"
  start_pod stranger "$gateway:5444/private:1" >/dev/null
  check "a pod cannot pull from one that it did not" within 60 prints 'x509: certificate signed by unknown authority' kubectl describe pod stranger
}

offline() {
  local image
  image=$(nodesmith --quiet publish oci:image --to "$REGISTRY/custom" --tag "$KUBERNETES")
  check "the published image's layers are reused as they are" equal "$(<official.layers)" \
    "$(crane manifest --platform "linux/$HOST_ARCH" "$image" | jq --raw-output ".layers[:$(wc -l <official.layers)][].digest")"
  check "there is no route out" never_prints . ip route show default
  require "kind creates a cluster from it" create_cluster "$image"
  require "the node is Ready" within 180 nodes_are_ready 1
  check "the package with scripts is installed" prints '^installed$' on_node dpkg-query --show --showformat "\${db:Status-Status}" openssh-server
  check "the node has made its own host key" within 60 on_node test -s /etc/ssh/ssh_host_ed25519_key
  check "dpkg finds nothing half done" never_prints . on_node dpkg --audit

  kubectl apply --filename - >/dev/null <<<'{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "crun"}, "handler": "crun"}'
  check "a pod uses the preload by its index's digest, with the crun class" pod_runs app "images.test/app@$(<app.digest)" "runtimeClassName: crun"
  check "crun is what runs it" crun_runs app
  check "the preload is safe from garbage collection" \
    prints '^images.test/app@.*io.cri-containerd.pinned=pinned' on_node ctr --namespace k8s.io images list
  check_registries
}
