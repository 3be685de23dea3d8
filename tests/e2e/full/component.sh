# shellcheck shell=bash
# A new component is one file and no Rust: a copy of the source gets the example in docs/architecture.md.

build_with_component() {
  mkdir -p source/target
  cp -a "$PROJECT"/{Cargo.{lock,toml},LICENSE,README.md,base,build.rs,core,fuzz,openpgp,recipes,src} source/
  cp -a "$PROJECT/target/release" source/target/
  # shellcheck disable=SC2016 # Markdown
  sed -n '/^## Adding a component/,/^| Key/p' "$PROJECT/docs/architecture.md" | sed -n '/^```toml/,/^```/{/^```/!p}' >source/recipes/components/tool.toml
  env --chdir source cargo build --quiet --locked --release
  mv source/target/release/nodesmith with-tool
  rm -r source
}

online() {
  local files
  apt_install busybox-static iproute2 pigz
  require "nodesmith compiles with one more file" build_with_component
  mkdir -p www/v1.2.3
  pack_program /bin/busybox tool 0 >"www/v1.2.3/tool-$HOST_ARCH.tar.gz"
  (cd www/v1.2.3 && sha256sum tool-* >SHA256SUMS)
  files=127.0.0.1:$(free_port)
  serve_for_phase files busybox httpd -f -p "$files" -h www
  within 60 listens "${files#*:}"

  printf '%s\n' 'extends = "distro-base"' 'platforms = ["host"]' 'tool.version = "1.2.3"' >nodesmith.toml
  check "the released program does not know it" exits 2 'unknown key .tool.' nodesmith lock
  require "a recipe builds with it" ./with-tool --mirror "tools.example=http://$files" build --out image
  check "the lock has upstream's checksum" grep "$(cut -d ' ' -f 1 www/v1.2.3/SHA256SUMS)" nodesmith.lock
  nodesmith --quiet build distro-base --platform host --out plain >/dev/null
  check "the image has the program" prints /usr/local/bin/tool ./with-tool diff oci:plain oci:image
  check "the SBOM lists it" prints pkg:generic/tool@1.2.3 ./with-tool inspect oci:image --sbom
}
