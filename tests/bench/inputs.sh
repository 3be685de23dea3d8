# shellcheck shell=bash
# The benchmark's recipes, their locks, and a vendor directory with all that they download.

NEXT_PATCH=v1.33.5

# Each program gets a few bytes more, so that no cache can take it for the one that it was copied from.
altered_copy() { install -D "$1" "$2" && echo "$2" >>"$2"; }

make_next_patch() (
  local file=$UPSTREAM/files/dl.k8s.io/$NEXT_PATCH/kubernetes-server-linux-$HOST_ARCH.tar.gz
  [[ ! -e $file.sha256 ]] || exit 0
  # shellcheck disable=SC2317 # make_server_tarball calls it
  patched_program() { altered_copy "$PROJECT/out/kubernetes/bin/$2" "$WORK/patched/$2" && echo "$WORK/patched/$2"; }
  mkdir -p "${file%/*}"
  make_server_tarball "$HOST_ARCH" $NEXT_PATCH patched_program >"$file"
  sha256sum "$file" >"$file.sha256"
)

# Nine more copies of every preloaded program. They are fetched by URL, like the first.
tenfold_preloads() {
  local copy name directory=$UPSTREAM/files/github.com/copies
  for copy in {1..9}; do
    for name in kube-{apiserver,controller-manager,proxy,scheduler} coredns etcd; do
      if [[ ! -e $directory/$name-$copy ]]; then
        altered_copy "$(original_program "$name")" "$directory/$name-$copy"
      fi
      cat <<TOML
[[preload]]
image = "copies.test/$name:$copy"
packages = ["libc6"]
files = [{ path = "/$name", source = { url = "https://github.com/copies/$name-$copy" } }]
entrypoint = ["/$name"]
TOML
    done
  done
}

original_program() {
  if [[ $1 == etcd ]]; then
    etcd_program "$HOST_ARCH"
  else
    kubernetes_program "$HOST_ARCH" "$1"
  fi
}

# variant NAME LINE...: a recipe on top of node.toml, whose lock starts from the same pins.
variant() {
  printf '%s\n' 'extends = "node.toml"' "${@:2}" >"$1.toml"
  cp node.lock "$1.lock"
}

prepare_inputs() {
  apt_install time
  prepare_kind_built
  prepare_upstream
  serve_upstream
  make_next_patch

  printf '%s\n' 'extends = "distro-base"' 'platforms = ["host"]' "kubernetes.version = \"$KUBERNETES\"" >node.toml
  nodesmith --quiet lock node.toml
  variant file 'files = [{ path = "/etc/motd", content = "hello" }]'
  variant package 'base.packages = ["ipvsadm"]'
  variant patch "kubernetes.version = \"$NEXT_PATCH\"" 'check.allow = ["missing-crictl", "version-mismatch"]'
  variant zstd 'image.compression = "zstd"'
  variant gzip-fastest 'image.compression-level = "fastest"'
  variant zstd-fastest 'image = { compression = "zstd", compression-level = "fastest" }'
  variant smallest 'image = { compression = "zstd", compression-level = "smallest" }'
  variant two 'platforms = ["amd64", "arm64"]'
  variant tenfold "$(tenfold_preloads)"
  nodesmith --quiet vendor ./*.toml --out vendor
}
