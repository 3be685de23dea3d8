# shellcheck shell=bash
# The files that the built-in recipes download, each in the shape that its own release scripts give it.

# kubeadm_images VERSION: the tags of etcd, CoreDNS and pause.
# Source: kubernetes/kubernetes, cmd/kubeadm/app/constants/constants.go, and minikube's constants_kubeadm_images.go.
kubeadm_images() {
  case $1 in
    v1.33.[0-5]) echo 3.5.21-0 v1.12.0 3.10 ;;
    v1.33.*) echo 3.5.24-0 v1.12.0 3.10 ;;
    v1.34.*) echo 3.6.5-0 v1.12.1 3.10.1 ;;
    v1.35.*) echo 3.6.6-0 v1.13.1 3.10.1 ;;
    v1.36.*) echo 3.6.8-0 v1.14.2 3.10.2 ;;
    v1.37.*) echo 3.7.0-0 v1.14.6 3.10.2 ;;
    *) die "the twin does not know which images kubeadm $1 asks for; add them to tests/e2e/twin/releases.sh" ;;
  esac
}

# The declarations in that file that name a version, one of which is no image's.
kubeadm_constants() {
  local etcd coredns pause
  read -r etcd coredns pause < <(kubeadm_images "$1")
  printf 'package constants\n\nconst (\n'
  printf '\t%s = "%s"\n\n' MinExternalEtcdVersion 3.5.0-0 DefaultEtcdVersion "$etcd" CoreDNSVersion "$coredns" PauseVersion "$pause"
  printf ')\n'
}

# make_server_tarball ARCH VERSION FUNCTION: on standard output. `FUNCTION ARCH NAME` prints each program's path.
# Source: kubernetes/kubernetes, build/lib/release.sh and hack/lib/golang.sh.
make_server_tarball() {
  local arch=$1 version=$2 root top bin source name program
  root=$(new_directory) source=$(new_directory)
  top=$root/kubernetes bin=$top/server/bin
  mkdir -p "$bin" "$top/addons" "$source/cmd/kubeadm/app/constants"
  for name in LICENSE vendor/k8s.io/klog/v2/LICENSE; do install -D -m 0644 /usr/share/common-licenses/Apache-2.0 "$top/LICENSES/$name"; done
  echo "$version" >"$top/version"
  kubeadm_constants "$version" >"$source/cmd/kubeadm/app/constants/constants.go"
  pack "$source" cmd | pigz --no-time >"$top/kubernetes-src.tar.gz"
  for name in apiextensions-apiserver kube-{aggregator,log-runner} kubectl-convert mounter; do install "$(stand_in "$arch")" "$bin/$name"; done
  for name in kube{adm,ctl,let} kube-{apiserver,controller-manager,proxy,scheduler}; do
    program=$("$3" "$arch" "$name")
    install "$program" "$bin/$name"
    [[ $name != kubeadm && $name != kubelet ]] || continue
    kubernetes_image "$name" "$arch" "$version" "$program" | docker_save "registry.k8s.io/$name-$arch:$version" >"$bin/$name.tar" || return
    chmod 600 "$bin/$name.tar"
    echo "$version" >"$bin/$name.docker_tag"
  done
  tar -C "$root" --owner 0 --group 0 -c kubernetes | pigz --no-time
  rm -r "$root"
}

# in_directory PATH: makes that directory of the twin's files the current one.
in_directory() { mkdir -p "$UPSTREAM/files/$1" && cd "$UPSTREAM/files/$1" || return; }

github_release() { in_directory "github.com/$1/releases/download/v$2"; }

# release_kubernetes ARCH VERSION FUNCTION. A checksum file has the hash alone, and no newline.
# Source: kubernetes/release, pkg/release/release.go.
release_kubernetes() (
  local file=kubernetes-server-linux-$1.tar.gz hash
  in_directory "raw.githubusercontent.com/kubernetes/kubernetes/$2/cmd/kubeadm/app/constants"
  kubeadm_constants "$2" >constants.go
  in_directory "dl.k8s.io/$2"
  ln -sfT . ../release
  make_server_tarball "$@" >"$file"
  for hash in sha256 sha512; do
    printf %s "$("${hash}sum" "$file" | cut -d ' ' -f 1)" >"$file.$hash"
    printf %s "$("${hash}sum" ./*.tar.gz | sed 's, \./, ,')" >"${hash^^}SUMS"
  done
)

# Source: containerd/containerd, Makefile. The archive has no licence and no unit.
release_containerd() (
  local version root name file
  version=$(version_of containerd "$(sid_version containerd)") root=$(new_directory)
  file=containerd-$version-linux-$1.tar.gz
  for name in containerd containerd-shim-runc-v2 ctr; do install -D "$(containerd_program "$1" $name)" "$root/bin/$name"; done
  install "$(stand_in "$1")" "$root/bin/containerd-stress"
  github_release containerd/containerd "$version"
  tar -C "$root" -c bin | pigz --no-time >"$file"
  sha256sum "$file" >"$file.sha256sum"
)

# Source: opencontainers/runc, script/release_build.sh and release_sign.sh. The armour names another hash than the lines.
release_runc() (
  github_release opencontainers/runc "$(sid_version runc)"
  install -m 0644 "$(debian_part sid "$1" runc)/usr/sbin/runc" "runc.$1"
  xz </dev/null >runc.tar.xz
  printf -- '-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n%s\n-----BEGIN PGP SIGNATURE-----\n\n-----END PGP SIGNATURE-----\n' \
    "$(sha256sum runc.a* runc.tar.xz)" >runc.sha256sum
)

# Source: containernetworking/plugins, .github/workflows/release.yaml. Two text files lie among the programs.
release_cni() (
  local version root file hash
  version=$(sid_version containernetworking-plugins) root=$(new_directory)
  file=cni-plugins-linux-$1-v$version.tgz
  cp -a "$(debian_part sid "$1" containernetworking-plugins)"/usr/lib/cni/* "$root/"
  install -m 0644 /usr/share/common-licenses/Apache-2.0 "$root/LICENSE"
  echo '# Plugins' >"$root/README.md"
  github_release containernetworking/plugins "$version"
  pack "$root" | pigz --no-time >"$file"
  for hash in sha256 sha512; do "${hash}sum" "$file" >"$file.$hash"; done
)

# pack_program PROGRAM NAME OWNER: a compressed archive with that one member, on standard output.
pack_program() {
  local root
  root=$(new_directory)
  install "$1" "$root/$2" && tar -C "$root" --owner "$3" --group "$3" --numeric-owner -c "$2" | pigz --no-time
}

# Source: kubernetes-sigs/cri-tools, hack/release.sh. The member is not root's, and a checksum file has the hash alone.
release_crictl() (
  local version file hash
  version=$(version_of crictl 1.36.0)
  file=crictl-v$version-linux-$1.tar.gz
  github_release kubernetes-sigs/cri-tools "$version"
  pack_program "$(given_or "$1" crictl stand_in "$1")" crictl 1001 >"$file"
  for hash in sha256 sha512; do "${hash}sum" "$file" | cut -d ' ' -f 1 >"$file.$hash"; done
)

# Source: containerd/fuse-overlayfs-snapshotter, Makefile.
release_fuse_snapshotter() (
  local name=containerd-fuse-overlayfs-grpc version=2.1.7
  github_release containerd/fuse-overlayfs-snapshotter $version
  pack_program "$(given_or "$1" $name stand_in "$1")" $name 0 >"containerd-fuse-overlayfs-$version-linux-$1.tar.gz"
  sha256sum containerd-* >SHA256SUMS
)
