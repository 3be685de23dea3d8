# shellcheck shell=bash
# Stands in on loopback for upstream's release hosts and registries: their URLs, redirects and checksum formats.
# releases.sh says what is inside the files. They are made once, and kept with the tools.

UPSTREAM=$TOOLS/upstream
export SERVER_TARBALL=$UPSTREAM/files/dl.k8s.io/$KUBERNETES/kubernetes-server-linux-$HOST_ARCH.tar.gz
CRICTL_STAND_IN=1.33.0
FUSE_STAND_IN=2.1.7

sid_version() { cat "$(debian_part sid "$HOST_ARCH" "$1")/version"; }

# github_release REPOSITORY VERSION: makes its directory the current one.
github_release() {
  mkdir -p "$UPSTREAM/files/github.com/$1/releases/download/v$2"
  cd "$UPSTREAM/files/github.com/$1/releases/download/v$2" || return
}

make_releases() (
  local arch=$1 version file part name pairs=()
  mkdir -p "$UPSTREAM/files/dl.k8s.io/$KUBERNETES"
  ln -sfT . "$UPSTREAM/files/dl.k8s.io/release"
  file=$UPSTREAM/files/dl.k8s.io/$KUBERNETES/kubernetes-server-linux-$arch.tar.gz
  make_server_tarball "$arch" >"$file"
  for name in sha256 sha512; do "${name}sum" "$file" | awk '{ printf "%s", $1 }' >"$file.$name"; done

  version=$(sid_version containerd) part=$(debian_part sid "$arch" containerd) file=containerd-$version-linux-$arch.tar.gz
  github_release containerd/containerd "$version"
  for name in containerd containerd-shim-runc-v2 ctr; do pairs+=("$part/usr/bin/$name=$name"); done
  pack_programs bin/ "${pairs[@]}" >"$file"
  sha256sum "$file" >"$file.sha256sum"

  github_release opencontainers/runc "$(sid_version runc)"
  cp "$(debian_part sid "$arch" runc)"/usr/sbin/runc "runc.$arch"
  printf -- '-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n%s\n-----BEGIN PGP SIGNATURE-----\n\n-----END PGP SIGNATURE-----\n' \
    "$(sha256sum runc.a*)" >runc.sha256sum

  version=$(sid_version containernetworking-plugins) file=cni-plugins-linux-$arch-v$version.tgz
  github_release containernetworking/plugins "$version"
  pack "$(debian_part sid "$arch" containernetworking-plugins)/usr/lib/cni" | pigz --no-time >"$file"
  for name in sha256 sha512; do "${name}sum" "$file" >"$file.$name"; done

  file=crictl-v$CRICTL_STAND_IN-linux-$arch.tar.gz
  github_release kubernetes-sigs/cri-tools "$CRICTL_STAND_IN"
  pack_programs "" "$(stand_in "$arch")=crictl" >"$file"
  for name in sha256 sha512; do "${name}sum" "$file" | cut -d ' ' -f 1 >"$file.$name"; done

  github_release containerd/fuse-overlayfs-snapshotter "$FUSE_STAND_IN"
  pack_programs "" "$(stand_in "$arch")=containerd-fuse-overlayfs-grpc" >"containerd-fuse-overlayfs-$FUSE_STAND_IN-linux-$arch.tar.gz"
  sha256sum containerd-* >SHA256SUMS
)

# Online.
prepare_upstream() {
  apt_install busybox-static docker-registry iproute2 pigz
  conda_install crane
  "$PROJECT/scripts/get-kubernetes"
  ln -sf "$PROJECT/out/kubernetes/bin/kubectl" "$SCRATCH/bin/"
  [[ ! -e $UPSTREAM/complete ]] || return 0
  echo "making stand-ins for upstream's releases" >&2
  make_releases amd64
  make_releases arm64
  install -D /dev/stdin "$UPSTREAM/cgi-bin/redirect" <<'SCRIPT'
#!/bin/sh
echo "https:/$PATH_INFO" >>"$UPSTREAM_LOG"
printf 'Status: 302 Found\r\nLocation: /files%s?signature=short-lived\r\n\r\n' "$PATH_INFO"
SCRIPT
  touch "$UPSTREAM/complete"
}

free_port() {
  local port
  until port=$((20000 + RANDOM % 10000)) && [[ -z $(ss --no-header --tcp --all "sport = $port") ]]; do :; done
  echo "$port"
}

# In either phase, until the phase ends. Sets $NODESMITH_MIRRORS, and $UPSTREAM_REGISTRY,
# where registry.k8s.io/pause is $UPSTREAM_REGISTRY/registry.k8s.io/pause.
# The URLs of the files that are asked for go to $UPSTREAM_LOG.
serve_upstream() {
  local files host mirrors=()
  files=127.0.0.1:$(free_port) UPSTREAM_REGISTRY=127.0.0.1:$(free_port)
  export UPSTREAM_LOG=$WORK/upstream-requests
  serve_for_phase upstream-files busybox httpd -f -p "$files" -h "$UPSTREAM"
  serve_registry "$UPSTREAM_REGISTRY" "$UPSTREAM/registry"
  within 60 listens "${files#*:}"

  for host in dl.k8s.io github.com raw.githubusercontent.com; do mirrors+=("$host=http://$files/cgi-bin/redirect/$host"); done
  for host in docker.io registry.k8s.io; do mirrors+=("$host=$UPSTREAM_REGISTRY/$host"); done
  NODESMITH_MIRRORS=$(IFS=, && echo "${mirrors[*]}")
  export NODESMITH_MIRRORS
}

# serve_for_phase NAME COMMAND...: like serve, but only until this phase of the topic ends.
serve_for_phase() {
  "${@:2}" &>"$WORK/$1.log" &
  PHASE_SERVERS+=($!)
  trap 'kill "${PHASE_SERVERS[@]}"' EXIT
}

listens() { ss --no-header --tcp --listening "sport = $1" | grep -q .; }

# serve_registry ADDRESS STORAGE [CERTIFICATE KEY]: until the phase ends.
serve_registry() {
  local name=registry-${1##*:}
  jq --null-input --arg addr "$1" --arg rootdirectory "$2" --arg certificate "${3:-}" --arg key "${4:-}" \
    '{version: "0.1", http: {$addr, tls: {$certificate, $key}}, storage: {filesystem: {$rootdirectory}}}' >"$WORK/$name.json"
  serve_for_phase "$name" docker-registry serve "$WORK/$name.json"
  within 60 listens "${1##*:}"
}

# offer_image NAME...: online, after serve_upstream. Puts an index for both architectures in the registry.
offer_image() {
  local name target arch entry manifests
  for name; do
    target=$UPSTREAM_REGISTRY/$name manifests=()
    ! crane digest "$target" &>/dev/null || continue
    for arch in amd64 arm64; do
      case $arch,$name in
        "$HOST_ARCH",*/etcd:*) entry=("$(debian_part trixie "$arch" etcd-server)/usr/bin/etcd" /usr/local/bin/etcd) ;;
        *,*/etcd:*) entry=("$(stand_in "$arch")" /usr/local/bin/etcd) ;;
        *,*/coredns:*) entry=("$(kubernetes_program "$arch" coredns)" /coredns) ;;
        *) entry=("$(stand_in "$arch")" /pause -P) ;;
      esac
      save_image "$name" "$arch" "${entry[@]}" >"$WORK/offered.tar"
      manifests+=(--manifest "$(crane push "$WORK/offered.tar" "$target-$arch" 2>>"$WORK/crane.log")")
    done
    crane index append --docker-empty-base "${manifests[@]}" --tag "$target" &>>"$WORK/crane.log"
  done
}

# The images that kubeadm $KUBERNETES needs beside those in the server tarball.
offer_kubeadm_images() { offer_image registry.k8s.io/{etcd:3.5.21-0,coredns/coredns:v1.12.0,pause:3.10}; }

# Prints the versions and checksums that turn a built-in recipe into one for the stand-in's runtime.
stand_in_runtime() {
  local component version pattern arch
  while read -r component version pattern; do
    echo "$component.version = \"$version\""
    for arch in amd64 arm64; do
      echo "$component.checksum.$arch = \"$(find "$UPSTREAM/files/github.com" -name "${pattern/ARCH/$arch}" -exec sha256sum {} + | cut -d ' ' -f 1)\""
    done
  done <<LIST
containerd $(sid_version containerd) containerd-[0-9]*-ARCH.tar.gz
runc $(sid_version runc) runc.ARCH
cni $(sid_version containernetworking-plugins) cni-*-ARCH-*.tgz
crictl $CRICTL_STAND_IN crictl-*-ARCH.tar.gz
fuse-snapshotter $FUSE_STAND_IN containerd-fuse-*-ARCH.tar.gz
LIST
}

# Online, after serve_upstream: builds a recipe in the official form, for both architectures, into the layout
# $SCRATCH/official/image. kindnetd and local-path cannot be had, so it has our own pod network and no storage.
prepare_official() {
  local directory=$SCRATCH/official
  [[ ! -e $directory/image/index.json ]] || return 0
  offer_kubeadm_images
  install -D -m 0644 "$PROJECT/recipes/distro/coredns.yaml" "$directory/coredns.yaml"
  cat >"$directory/nodesmith.toml" <<TOML
extends = "v1.33"
kubernetes.version = "$KUBERNETES"
network.manifest = "routes"
storage.manifest = "coredns.yaml"
$(stand_in_runtime)
TOML
  nodesmith --quiet build "$directory/nodesmith.toml" --out "$directory/image" >/dev/null
}
