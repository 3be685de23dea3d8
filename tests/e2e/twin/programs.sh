# shellcheck shell=bash
# The programs inside the twin's files and images. For the online phase.
#
# Kubernetes and CoreDNS are conda-forge's, for the host's architecture. containerd, runc and the CNI plugins are
# Debian sid's, and etcd is trixie's. A program in the directory $E2E_PROGRAMS is used in place of the one of its name,
# for the host's architecture. Every other program is a stand-in: a real ELF file that does something else.

export KUBERNETES=v1.33.4
HOST_ARCH=$(dpkg --print-architecture)
PARTS=$TOOLS/parts

is_real() { [[ ${E2E_UPSTREAM:-} || -x ${E2E_PROGRAMS:-/nonexistent}/$1 ]]; }

# for_architecture SUITE ARCH ARG...: apt-get, as on a machine of that architecture.
for_architecture() {
  local options=(-o "APT::Architecture=$2" -o APT::Architectures::=amd64 -o APT::Architectures::=arm64)
  [[ -e $SCRATCH/apt/$1/both ]] || { suite_apt "$1" "${options[@]}" update && touch "$SCRATCH/apt/$1/both"; } || return
  suite_apt "$1" "${options[@]}" "${@:3}"
}

# debian_part SUITE ARCH PACKAGE: prints a directory with its files, and its upstream version in `version`.
debian_part() {
  local part=$PARTS/$1-$2-$3 download
  if [[ ! -d $part ]]; then
    download=$(mktemp -d "$SCRATCH/download.XXXXXX")
    (cd "$download" && for_architecture "$1" "$2" download "$3" && dpkg-deb --extract ./*.deb files) >&2 || return
    dpkg-deb --field "$download"/*.deb Version | grep -oE '[0-9]+(\.[0-9]+)*' | sed -n 1p >"$download/files/version"
    mkdir -p "$PARTS"
    mv -T "$download/files" "$part"
  fi
  echo "$part"
}

# debian_root SUITE ARCH PACKAGE...: prints a directory with their files and those of all that they need, /usr merged.
debian_root() {
  local root work deb name
  root=$PARTS/$1-$2-root-$(tr ' ' + <<<"${*:3}")
  if [[ ! -d $root ]]; then
    work=$(mktemp -d "$SCRATCH/root.XXXXXX")
    mkdir -p "$work"/{debs/partial,files/usr/{bin,lib,lib64,sbin}} "$PARTS"
    for name in bin lib lib64 sbin; do ln -s "usr/$name" "$work/files/$name"; done
    for_architecture "$1" "$2" -o "Dir::Cache::archives=$work/debs" --download-only --no-install-recommends install "${@:3}" >&2 || return
    for deb in "$work"/debs/*.deb; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$work/files"; done
    mv -T "$work/files" "$root"
  fi
  echo "$root"
}

# For a tool: it exits at once, whatever it is asked.
stand_in() { echo "$(debian_part trixie "$1" catatonit)/usr/bin/catatonit"; }

# For a daemon: a static program that waits for a signal. That is also all that pause has to do.
idle_stand_in() {
  local program=$PARTS/idle-$1 triplet code
  case $1 in
    amd64) triplet=x86_64-linux-gnu code='mov eax, 34; syscall; jmp _start' ;; # pause()
    arm64) triplet=aarch64-linux-gnu code='mov x8, 73; mov x0, 0; svc 0; b _start' ;; # ppoll() on nothing
  esac
  if [[ ! -e $program ]]; then
    [[ $1 != amd64 ]] || code=".intel_syntax noprefix; $code"
    mkdir -p "$PARTS"
    "$triplet-as" -o "$SCRATCH/idle.o" <<<".globl _start; _start: $code" && "$triplet-ld" -s -o "$program" "$SCRATCH/idle.o" || return
  fi
  echo "$program"
}

# given_or ARCH NAME COMMAND...: prints the program of that name in $E2E_PROGRAMS, or else runs the command.
given_or() {
  if [[ $1 == "$HOST_ARCH" ]] && is_real "$2"; then echo "$E2E_PROGRAMS/$2"; else "${@:3}"; fi
}

# kubernetes_program ARCH NAME: prints its path. CoreDNS counts as one.
kubernetes_program() {
  if [[ $1 == "$HOST_ARCH" ]]; then echo "$PROJECT/out/kubernetes/bin/$2"; else stand_in "$1"; fi
}

sid_version() { cat "$(debian_part sid "$HOST_ARCH" "$1")/version"; }

# version_of NAME FALLBACK: what the program in $E2E_PROGRAMS says of itself.
version_of() {
  if is_real "$1"; then "$E2E_PROGRAMS/$1" --version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | sed -n 1p; else echo "$2"; fi
}

# containerd_program ARCH NAME. A release must not hold programs of another version, so sid's give way to given ones.
containerd_program() {
  if is_real containerd; then
    given_or "$1" "$2" stand_in "$1"
  else
    echo "$(debian_part sid "$1" containerd)/usr/bin/$2"
  fi
}

# copy_with_libraries ROOT DESTINATION PATH...: files of a debian_root, the links to them, and what they load.
copy_with_libraries() {
  local root=$1 destination=$2 path needed target
  for path in "${@:3}"; do
    [[ ! -e $destination$path && ! -L $destination$path ]] || continue
    mkdir -p "$destination${path%/*}"
    cp -a "$root$path" "$destination$path"
    if [[ -L $root$path ]]; then
      target=$(readlink "$root$path")
      [[ $target == /* ]] || target=$(realpath --canonicalize-missing --no-symlinks "${path%/*}/$target")
      copy_with_libraries "$root" "$destination" "/usr${target#/usr}"
      continue
    fi
    while read -r needed; do
      [[ $needed == /* ]] || needed=$(cd "$root/usr" && echo lib/*-linux-gnu/"$needed")
      copy_with_libraries "$root" "$destination" "/usr/${needed#/}"
    done < <(readelf --dynamic --program-headers "$root$path" 2>/dev/null | sed -nE 's/.*(\(NEEDED\).*\[|interpreter: )(.*)\]$/\2/p')
  done
}
