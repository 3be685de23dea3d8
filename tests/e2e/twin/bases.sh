# shellcheck shell=bash
# The images on which upstream builds its own. Each function prints an image for the pipelines of oci.sh.

# once NAME COMMAND...: prints what the command printed the first time in this run.
once() {
  local file
  file=$SCRATCH/blobs/$1.json
  [[ -s $file ]] || { "${@:2}" >"$file.new" && mv "$file.new" "$file"; } || return
  cat "$file"
}

# with_package SUITE ARCH PACKAGE: distroless has a layer for each, and a status file in place of dpkg's database.
with_package() {
  local directory
  directory=$(new_directory)
  cp -a "$(debian_part "$@")/." "$directory" || return
  install -D -m 0644 /dev/stdin "$directory/var/lib/dpkg/status.d/$3" <<<"Package: $3"$'\n'"Version: $(<"$directory/version")"
  rm "$directory/version"
  with_layer "$directory"
}

with_empty_directory() {
  local directory
  directory=$(new_directory)
  install -d -m "${2:-0755}" "$directory$1" && with_directory "$directory"
}

# distroless_static bookworm|trixie ARCH: no shell, no C library and no program. Only trixie's has /usr merged.
# Source: GoogleContainerTools/distroless, static/static.bzl and static/config.bzl.
distroless_static() { once "static-$1-$2" make_distroless_static "$@"; }

make_distroless_static() {
  local image package
  image=$(from_scratch "$2")
  for package in base-files netbase tzdata media-types; do image=$(with_package "$@" $package <<<"$image") || return; done
  [[ $1 == bookworm ]] || image=$(with_package "$@" tzdata-legacy <<<"$image") || return
  with_empty_directory / <<<"$image" |
    with_text /etc/passwd $'root:x:0:0:root:/root:/sbin/nologin\nnonroot:x:65532:65532:nonroot:/home/nonroot:/sbin/nologin' |
    with_empty_directory /home/nonroot 0700 |
    with_text /etc/group $'root:x:0:\nnonroot:x:65532:' |
    with_empty_directory /tmp 1777 |
    with_text /etc/nsswitch.conf 'hosts: files dns' |
    with_text /usr/lib/os-release $'ID="debian"\nPRETTY_NAME="Distroless"' |
    MODE=0644 with_files "$PROJECT/tests/cli/data/public-root.pem" /etc/ssl/certs/ca-certificates.crt |
    with_config '{User: "0"} | .config.Env += ["SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt"]'
}

# Not upstream's: its programs are static, but conda-forge's and Debian's need glibc. Only these get the extra layer.
with_libraries_for() {
  local loader layer
  loader=$(readelf --program-headers "$1" 2>/dev/null | sed -nE 's/.*interpreter: (.*)\]$/\1/p')
  [[ $loader ]] || { cat && return; }
  layer=$(once libraries libraries_layer "$loader") && jq --argjson layer "$layer" '.layers += [$layer]'
}

libraries_layer() {
  local loader=$1 root directory
  root=$(debian_root trixie "$HOST_ARCH" libc6) directory=$(new_directory)
  # shellcheck disable=SC2046 # one word for each library
  copy_with_libraries "$root" "$directory" $(cd "$root" && printf '/%s\n' usr/lib/*/lib{c,dl,m,pthread,resolv}.so.?) || return
  install -D "$root$loader" "$directory$loader"
  pack "$directory" | store_blob
}

# go_runner ARCH. Source: kubernetes/release, images/build/go-runner/Dockerfile.
go_runner() { once "go-runner-$1" make_go_runner "$1"; }

make_go_runner() {
  distroless_static bookworm "$1" | with_files "$(stand_in "$1")" /go-runner | with_config '{Entrypoint: ["/go-runner"]}'
}

# distroless_iptables ARCH: one layer, with dash as /bin/sh, seven tools beside it, and no entry point or user.
# /usr is not merged, and the iptables commands are links to a wrapper script that replaces them on its first call.
# Source: kubernetes/release, images/build/distroless-iptables/distroless-bookworm/Dockerfile.
distroless_iptables() { once "iptables-$1" make_distroless_iptables "$1"; }

make_distroless_iptables() {
  local root directory name loader
  root=$(debian_root bookworm "$1" coreutils dash grep ipset iptables kmod nftables) directory=$(new_directory)
  # shellcheck disable=SC2046 # one word for each file
  copy_with_libraries "$root" "$directory" /usr/bin/{cat,chmod,dash,grep,kmod,ln,rm,sleep,wc} \
    $(cd "$root" && printf '/%s\n' usr/sbin/{ip{,6}tables-{legacy,nft}{,-save,-restore},ipset,nft} usr/lib/*/xtables/*) || return
  mkdir -p "$directory"/{bin,etc,run,sbin,tmp}
  mv "$directory"/usr/bin/{cat,chmod,dash,grep,kmod,ln,rm,sleep} "$directory/bin/"
  ln -s /bin/dash "$directory/bin/sh"
  ln -s /bin/kmod "$directory/sbin/modprobe"
  loader=$(readelf --program-headers "$directory/bin/dash" 2>/dev/null | sed -nE 's/.*interpreter: (.*)\]$/\1/p')
  install -D "$(cd "$root" && echo "$PWD"/usr/lib/*/"${loader##*/}")" "$directory$loader"
  install "$(stand_in "$1")" "$directory/go-runner"
  install "$PROJECT/tests/e2e/twin/iptables-wrapper" "$directory/usr/sbin/"
  for name in ip{,6}tables{,-save,-restore}; do ln -s /usr/sbin/iptables-wrapper "$directory/usr/sbin/$name"; done
  from_scratch "$1" | with_directory "$directory"
}
