# shellcheck shell=bash
# The built-in recipes, against stand-ins for upstream's hosts that hold real programs.

# builds_shipped NAME: through `extends`, with nothing changed but versions and checksums.
builds_shipped() {
  {
    echo "extends = \"$1\""
    [[ $1 == base ]] || echo "kubernetes.version = \"$KUBERNETES\""
    stand_in_runtime
  } >"$1.toml"
  nodesmith lock "$1.toml"
  nodesmith --locked build "$1.toml" --out shipped
  equal "amd64 arm64" "$(jq --raw-output '[.manifests[].platform.architecture] | join(" ")' "$(blob shipped/index.json '.manifests[0]')")"
}

# blob DOCUMENT FILTER: the file in the layout `shipped` that a descriptor in the document points to.
blob() { echo "shipped/blobs/sha256/$(jq --raw-output "$2.digest[7:]" "$1")"; }

unpack_manifests() {
  tar -xf "$(blob "$(blob "$(blob shipped/index.json '.manifests[0]')" '.manifests[0]')" '.layers[-1]')" kind/manifests
}

online() {
  local recipe
  prepare_upstream
  serve_upstream
  require "a recipe in the official form builds for both architectures" prepare_official
  check "verify --rebuild matches both from an empty cache" nodesmith --cache-dir empty-cache verify --rebuild "oci:$SCRATCH/official/image"
  rm -rf empty-cache
  # shellcheck disable=SC2046 # one word for each image
  offer_image $(grep -o 'docker.io/kindest/[^"]*' "$PROJECT/recipes/data/upstream.toml")
  for recipe in base v1.33 v1.34 v1.35 v1.36; do
    check "$recipe locks and builds" builds_shipped $recipe
  done
  check "the lock takes Kubernetes' checksum from upstream's own file" \
    grep -x "https://dl.k8s.io/$KUBERNETES/kubernetes-server-linux-arm64.tar.gz.sha256" "$UPSTREAM_LOG"
  check "the lock holds that checksum" grep "$(<"$SERVER_TARBALL.sha256")" v1.36.lock
  unpack_manifests
  check "a version alone is a recipe" nodesmith lock "$KUBERNETES"
  check "its lock is in the current directory" grep "$(<"$SERVER_TARBALL.sha256")" "$KUBERNETES.lock"
}

# may ACCOUNT VERBS RESOURCES [FLAG...]: every verb on every resource. ACCOUNT is NAMESPACE:NAME.
may() {
  local verb resource
  for verb in $2; do
    for resource in $3; do
      prints '^yes' kubectl auth can-i "$verb" "$resource" --as "system:serviceaccount:$1" "${@:4}"
    done
  done
}

check_add_ons() {
  local kindnet=kube-system:kindnet storage=local-path-storage:local-path-provisioner-service-account
  local manage="create delete get list patch update watch"
  sed 's|{{ .PodSubnet }}|10.244.0.0/16|' kind/manifests/default-cni.yaml >kindnet.yaml
  require "the kindnet manifest is accepted" kubectl create --validate=strict --filename kindnet.yaml
  require "the storage manifest is accepted" kubectl apply --validate=strict --filename kind/manifests/default-storage.yaml
  check "kindnet's pod is admitted" within 60 prints kindnet- kubectl get pods --namespace kube-system
  check "the provisioner's pod is admitted" within 60 prints local-path-provisioner- kubectl get pods --namespace local-path-storage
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

offline() {
  require "kind creates a cluster from it" create_cluster "$(nodesmith --quiet publish "oci:$SCRATCH/official/image" --to "$REGISTRY/official" --tag "$KUBERNETES")"
  require "the node is Ready" within 180 nodes_are_ready 1
  check "it runs containerd 2" prints 'containerd://2\.' kubectl get nodes --output wide
  check "every kube-system pod runs" within 180 system_pods_run 7
  make_probe_image
  require "kind loads an image archive" kind load image-archive "$SCRATCH/probe.tar"
  require "a pod runs" start_probe client kind-control-plane
  require "another pod runs" start_probe server kind-control-plane
  check "a pod reaches a Service by its DNS name" reaches client server
  check_add_ons
}
