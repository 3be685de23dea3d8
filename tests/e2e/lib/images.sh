# shellcheck shell=bash
# Images that several topics use, each made once a run.

# Online: locks and builds recipes/distro.toml. The recipe is then $SCRATCH/distro/recipes/distro.toml, with its lock
# and inputs, for any user to read or extend, and the image is the layout $SCRATCH/distro/image.
prepare_distro() {
  local copy=$SCRATCH/distro
  [[ ! -e $copy/digest ]] || return 0
  "$PROJECT/scripts/get-kubernetes"
  mkdir -p "$copy"/{recipes,out}
  cp -R "$PROJECT"/recipes/distro{,.toml} "$copy/recipes/"
  cp -R --link "$PROJECT/out/kubernetes" "$copy/out/" 2>/dev/null || cp -R "$PROJECT/out/kubernetes" "$copy/out/"
  chmod -R a+rX "$copy"
  ln -sf "$copy/out/kubernetes/bin/kubectl" "$SCRATCH/bin/"
  nodesmith --quiet build "$copy/recipes/distro.toml" --out "$copy/image" >"$copy/digest.new"
  mv "$copy/digest.new" "$copy/digest"
}

# Offline, after prepare_distro: publishes it, and prints the repository:tag@digest that nodesmith printed.
distro_image() {
  local copy=$SCRATCH/distro
  [[ -s $copy/reference ]] ||
    nodesmith --quiet --locked publish "$copy/recipes/distro.toml" --to "$REGISTRY/distro" --tag v1.33.4 >"$copy/reference" || return
  head -n 1 "$copy/reference"
}

# Offline: puts busybox in Docker and in the archive $SCRATCH/probe.tar, under the name $PROBE.
PROBE=probe.test/busybox:1
make_probe_image() {
  local root=$SCRATCH/probe applet
  [[ ! -e $root.tar ]] || return 0
  install -D /bin/busybox "$root/bin/busybox"
  for applet in cat hostname httpd mkdir nslookup sh sleep wget; do ln -sf busybox "$root/bin/$applet"; done
  tar -C "$root" -c . | docker import --change 'ENV PATH=/bin' - "$PROBE" >/dev/null
  docker save --output "$root.tar" "$PROBE"
}
