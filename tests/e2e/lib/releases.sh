# shellcheck shell=bash
# Makes files of the shapes that upstream releases have, from real programs. For the online phase.
#
# Kubernetes and CoreDNS are conda-forge's, for the host's architecture; containerd, runc and the CNI plugins are
# Debian sid's, and etcd is trixie's. Debian's catatonit stands in for every program that cannot be had: crictl, the
# fuse snapshotter, kindnetd, local-path, and Kubernetes, CoreDNS and etcd on the other architecture.

KUBERNETES=v1.33.4
HOST_ARCH=$(dpkg --print-architecture)
PARTS=$TOOLS/parts

# debian_part SUITE ARCH PACKAGE: prints a directory with its files, and its upstream version in `version`.
debian_part() {
  local part=$PARTS/$1-$2-$3 download both=(-o APT::Architectures::=amd64 -o APT::Architectures::=arm64)
  if [[ ! -d $part ]]; then
    download=$(mktemp -d "$SCRATCH/download.XXXXXX")
    [[ -e $SCRATCH/apt/$1/both ]] || { suite_apt "$1" "${both[@]}" update && touch "$SCRATCH/apt/$1/both"; } >&2
    (cd "$download" && suite_apt "$1" "${both[@]}" download "$3:$2" && dpkg-deb --extract ./*.deb files) >&2 || return
    dpkg-deb --field "$download"/*.deb Version | grep -oE '[0-9]+(\.[0-9]+)+' | sed -n 1p >"$download/files/version"
    mkdir -p "$PARTS"
    mv -T "$download/files" "$part"
  fi
  echo "$part"
}

stand_in() { echo "$(debian_part trixie "$1" catatonit)/usr/bin/catatonit"; }

# kubernetes_program ARCH NAME: prints its path.
kubernetes_program() {
  if [[ $1 == "$HOST_ARCH" ]]; then echo "$PROJECT/out/kubernetes/bin/$2"; else stand_in "$1"; fi
}

# pack DIRECTORY [MEMBER...]: a tar archive, on standard output.
pack() {
  local members=("${@:2}")
  tar -C "$1" --owner 0 --group 0 --numeric-owner --sort name --mtime @1700000000 -c "${members[@]:-.}"
}

# debian_layer NAME PACKAGE...: prints the path of a layer with these packages of the host's architecture and all that
# they need, and a shell and iptables if they are among them.
debian_layer() {
  local layer=$PARTS/$1.tar root deb name
  if [[ ! -e $layer ]]; then
    root=$(mktemp -d "$SCRATCH/layer.XXXXXX")
    mkdir -p "$root"/{debs/partial,files/{run,tmp}} "$PARTS"
    suite_apt trixie -o "Dir::Cache::archives=$root/debs" --download-only --no-install-recommends install "${@:2}" >&2 || return
    for deb in "$root"/debs/*.deb; do dpkg-deb --extract "$deb" "$root/files"; done
    rm -rf "$root"/files/usr/{share/{doc,man},lib/*/gconv}
    for name in bin lib lib64 sbin; do ln -sT "usr/$name" "$root/files/$name"; done
    if [[ -e $root/files/usr/sbin/xtables-nft-multi ]]; then
      install "$PROJECT/base/iptables-wrapper" "$root/files/usr/sbin/"
      for name in ip{,6}tables{,-save,-restore}; do ln -s iptables-wrapper "$root/files/usr/sbin/$name"; done
    fi
    pack "$root/files" >"$root/layer.tar"
    mv "$root/layer.tar" "$layer"
  fi
  echo "$layer"
}

# add_blob LAYOUT MEDIA_TYPE: stores its input, and prints the descriptor.
add_blob() {
  local hash
  hash=$(tee "$1/blob" | sha256sum | cut -d ' ' -f 1)
  jq --null-input --arg type "application/vnd.oci.image.$2" --arg digest "sha256:$hash" --argjson size "$(stat -c %s "$1/blob")" \
    '{mediaType: $type, $digest, $size}'
  mv "$1/blob" "$1/blobs/sha256/$hash"
}

# save_image NAME ARCH PROGRAM PATH [ARG...]: on standard output, what `docker save` writes for an image whose entry
# point is PROGRAM, installed at PATH. The control plane's images name a command themselves, and so override it.
save_image() {
  local name=$1 arch=$2 program=$3 path=$4 root layout below=() layer layers config manifest
  root=$(mktemp -d "$SCRATCH/image.XXXXXX")
  layout=$root/layout
  mkdir -p "$layout/blobs/sha256"
  install -D "$program" "$root/files$path"
  pack "$root/files" >"$root/program.tar"
  case $program in
    */catatonit) ;;
    */kube-proxy) below=("$(debian_layer iptables conntrack dash iptables nftables)") ;;
    *) below=("$(debian_layer libc libc6)") ;;
  esac
  layers=$(for layer in "${below[@]}" "$root/program.tar"; do add_blob "$layout" layer.v1.tar <"$layer"; done | jq --slurp .)
  config=$(jq --null-input --arg architecture "$arch" --argjson layers "$layers" --args \
    '{$architecture, os: "linux", rootfs: {type: "layers", diff_ids: $layers | map(.digest)},
      config: {Entrypoint: $ARGS.positional, Env: ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"]}}' -- "${@:4}" |
    add_blob "$layout" config.v1+json)
  manifest=$(jq --null-input --argjson config "$config" --argjson layers "$layers" \
    '{schemaVersion: 2, mediaType: "application/vnd.oci.image.manifest.v1+json", $config, $layers}' |
    add_blob "$layout" manifest.v1+json)

  echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
  jq --arg name "$name" '{schemaVersion: 2, manifests: [.annotations = {"io.containerd.image.name": $name,
    "org.opencontainers.image.ref.name": $name | sub(".*:"; "")}]}' <<<"$manifest" >"$layout/index.json"
  jq --arg name "$name" --argjson config "$config" 'def member: "blobs/" + (.digest | sub(":"; "/"));
    [{Config: $config | member, RepoTags: [$name], Layers: map(member)}]' <<<"$layers" >"$layout/manifest.json"
  jq --arg name "$name" '{($name | sub(":[^:]*$"; "")): {($name | sub(".*:"; "")): last.digest[7:]}}' <<<"$layers" >"$layout/repositories"
  pack "$layout" blobs index.json manifest.json oci-layout repositories
  rm -r "$root"
}

# make_server_tarball ARCH [VERSION]: on standard output. The programs are those of $KUBERNETES, whatever the VERSION.
make_server_tarball() {
  local arch=$1 version=${2:-$KUBERNETES} root bin name
  "$PROJECT/scripts/get-kubernetes"
  root=$(mktemp -d "$SCRATCH/server.XXXXXX")
  bin=$root/kubernetes/server/bin
  install -D -m 0644 /usr/share/common-licenses/Apache-2.0 "$root/kubernetes/LICENSES/LICENSE"
  echo "$version" >"$root/kubernetes/version"
  for name in kube{adm,ctl,let} kube-{apiserver,controller-manager,proxy,scheduler}; do
    install -D "$(kubernetes_program "$arch" "$name")" "$bin/$name"
    [[ $name != kubeadm && $name != kubelet ]] || continue
    save_image "registry.k8s.io/$name-$arch:$version" "$arch" "$(kubernetes_program "$arch" "$name")" "/usr/local/bin/$name" >"$bin/$name.tar"
    echo "$version" >"$bin/$name.docker_tag"
  done
  pack "$root" kubernetes | pigz --no-time
  rm -r "$root"
}

# pack_programs PREFIX PROGRAM=NAME...: a compressed archive, on standard output.
pack_programs() {
  local root pair names=()
  root=$(mktemp -d "$SCRATCH/programs.XXXXXX")
  for pair in "${@:2}"; do
    names+=("$1${pair##*=}")
    install -D "${pair%=*}" "$root/${names[-1]}"
  done
  pack "$root" "${names[@]}" | pigz --no-time
  rm -r "$root"
}
