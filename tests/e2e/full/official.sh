# shellcheck shell=bash
# `nodesmith up` turns a built-in recipe into a cluster that works with no route out.
#
# Against the real hosts every built-in recipe is booted as it is. The twin has real programs for one release of
# Kubernetes, which the newest recipe then takes.

booted_recipes() { if [[ ${E2E_UPSTREAM:-} ]]; then built_in_releases; else built_in_releases | tail -n 1; fi; }

check_twins_pins() {
  require "a built-in recipe builds for both architectures" prepare_official
  check "verify --rebuild matches both from an empty cache" nodesmith --cache-dir empty-cache verify --rebuild "oci:$SCRATCH/official/image"
  rm -rf empty-cache
  check "a version alone is a recipe" nodesmith lock "$KUBERNETES"
  check "its checksum is read from upstream's own file" \
    grep -x "https://dl.k8s.io/$KUBERNETES/kubernetes-server-linux-arm64.tar.gz.sha256" "$UPSTREAM_LOG"
  check "its lock holds that checksum" grep "$(<"$SERVER_TARBALL.sha256")" "$KUBERNETES.lock"
}

online() {
  local recipe
  prepare_upstream
  serve_upstream
  [[ ${E2E_UPSTREAM:-} ]] || check_twins_pins
  for recipe in $(booted_recipes); do
    {
      built_in_recipe "$recipe" "$KUBERNETES"
      echo "preload = [{ image = \"$BUSYBOX\" }]"
      is_real kindnetd || echo 'network.manifest = "routes"'
    } >"$recipe.toml"
    # Debian's packages are out of reach later. The twin is not, so there only they are downloaded now.
    require "$recipe is locked" nodesmith lock "$recipe.toml"
    require "what it needs is downloaded" nodesmith build "$recipe.toml" --platform host
  done
}

# check_with PROGRAM DESCRIPTION COMMAND...: a check that a stand-in for the program cannot pass.
check_with() { if is_real "$1"; then check "${@:2}"; else skip "$2" "E2E_PROGRAMS has no $1"; fi; }

on_node() { docker exec kind-control-plane "$@"; }

# may ACCOUNT VERBS RESOURCES [FLAG...]: every verb on every resource. ACCOUNT is NAMESPACE:NAME.
may() {
  local verb resource
  for verb in $2; do
    for resource in $3; do
      prints '^yes' kubectl auth can-i "$verb" "$resource" --as "system:serviceaccount:$1" "${@:4}"
    done
  done
}

check_permissions() {
  local kindnet=kube-system:kindnet storage=local-path-storage:local-path-provisioner-service-account
  local manage="create delete get list patch update watch"
  if ! is_real kindnetd; then
    # The stand-in only waits, and so leaves the cluster's network alone.
    require "the kindnet manifest is accepted" kubectl create --validate=strict --filename - < <(
      sed "s|{{ .PodSubnet }}|10.244.0.0/16|; s|@kindnetd@|$BUSYBOX|" "$PROJECT/base/kind/manifests/kindnet.yaml"
    )
  fi
  check "kindnet's pod is admitted" within 60 prints kindnet- kubectl get pods --namespace kube-system
  check "standard is the default storage class" prints '^standard \(default\) +rancher.io/local-path +Delete +WaitForFirstConsumer' kubectl get storageclass

  check "kindnet may watch the cluster" may $kindnet "list watch" "namespaces networkpolicies nodes pods" --all-namespaces
  check "kindnet may not read secrets" exits 1 '^no' kubectl auth can-i get secrets --as system:serviceaccount:$kindnet
  check "the provisioner may manage its own pods" may $storage "$manage" pods --namespace local-path-storage
  check "the provisioner may manage volumes" may $storage "$manage" persistentvolumes
  check "the provisioner may read what it needs" may $storage "get list watch" "configmaps nodes persistentvolumeclaims pods storageclasses" --all-namespaces
  check "the provisioner may read pods' logs" may $storage get pods --subresource log --all-namespaces
  check "the provisioner may report events" may $storage "create patch" events --all-namespaces
  check "the provisioner may not start pods elsewhere" exits 1 '^no' kubectl auth can-i create pods --as system:serviceaccount:$storage
}

# On a node that admits no other pod, which the provisioner's helper must not mind.
writes_to_a_volume() {
  local directory
  kubectl taint node kind-worker test=storage:NoExecute
  kubectl apply --filename - <<YAML
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  restartPolicy: Never
  nodeSelector: {kubernetes.io/hostname: kind-worker}
  tolerations: [{key: test, operator: Exists}]
  securityContext: {runAsUser: 1000}
  containers: [{name: main, image: "$BUSYBOX", command: [sh, -c, "echo written >/data/file"], volumeMounts: [{name: data, mountPath: /data}]}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
YAML
  within 240 prints ^Succeeded kubectl get pod writer --output 'jsonpath={.status.phase}'
  prints ^Bound kubectl get persistentvolumeclaim data --output 'jsonpath={.status.phase}'
  directory=$(kubectl get persistentvolumes --output 'jsonpath={.items[0].spec.hostPath.path}')
  equal written "$(docker exec kind-worker cat "$directory/file")"
  kubectl delete pod/writer persistentvolumeclaim/data
  within 120 docker exec kind-worker test ! -e "$directory"
}

replace_corefile() {
  kubectl apply --filename "$PROJECT/recipes/distro/coredns.yaml"
  kubectl delete pods --namespace kube-system --selector k8s-app=kube-dns --wait=false
}

pulled_nothing() {
  local node
  for node in kind-{control-plane,worker}; do
    prints RunPodSandbox docker exec "$node" journalctl --unit containerd
    never_prints 'PullImage|Pulled image' docker exec "$node" journalctl --unit containerd
  done
}

loads_from_docker() {
  make_probe_image
  kind load docker-image "$PROBE"
  start_probe loaded kind-control-plane
}

exports_logs() {
  kind export logs "logs-$1"
  grep kube-apiserver "logs-$1/kind-control-plane/images.log"
}

check_cluster() {
  # CoreDNS 1.8, which the twin has, rejects two lines of kubeadm's Corefile.
  [[ ${E2E_UPSTREAM:-} ]] || replace_corefile &>/dev/null
  check "the control plane and the worker are Ready" nodes_are_ready 2
  check "it runs containerd 2" prints 'containerd://2\.' kubectl get nodes --output wide
  check "every kube-system pod runs" within 240 system_pods_run "$(if is_real kindnetd; then echo 10; else echo 8; fi)"
  check "a pod runs from the preload" start_probe client kind-control-plane "$BUSYBOX"
  check "another runs on the worker" start_probe server kind-worker "$BUSYBOX"
  check "one reaches the other by a Service's DNS name" reaches client server
  check_with crictl "kind load docker-image works" loads_from_docker
  check_with local-path-provisioner "a claim is bound, its pod writes to it, and its directory goes with it" writes_to_a_volume
  check_with crictl "kind export logs works" exports_logs "$1"
  check "nothing was pulled" pulled_nothing
  check_permissions
}

offline() {
  local recipe
  serve_upstream
  check "there is no route out" never_prints . ip route show default
  kind_config 'nodes: [{role: control-plane}, {role: worker}]' >cluster.yaml
  if [[ ! -e /sys/fs/cgroup/cgroup.controllers ]]; then
    echo 'kubeadmConfigPatches: ["{kind: KubeletConfiguration, failCgroupV1: false}"]' >>cluster.yaml
  fi
  for recipe in $(booted_recipes); do
    require "nodesmith up gives a cluster of $recipe" nodesmith --locked up "$recipe.toml" -- --config cluster.yaml
    check_cluster "$recipe"
    kind delete cluster --quiet
  done
}
