# shellcheck shell=bash
# Puts images together and publishes them, with jq, tar and crane: none of nodesmith's code has a part in it.
#
# An image under construction is a JSON document that passes through a pipeline, much like a Dockerfile:
#
#   from_scratch amd64 | with_files /bin/busybox /bin/sh | with_config '{Cmd: ["sh"]}' | manifest docker

# store_blob [MEDIA_TYPE]: stores its input, and prints the descriptor.
store_blob() {
  local file hash
  file=$SCRATCH/blobs/new.$BASHPID
  hash=$(tee "$file" | sha256sum) || return
  hash=${hash%% *}
  printf '{%s"digest": "sha256:%s", "size": %s}\n' "${1:+"\"mediaType\": \"$1\", "}" "$hash" "$(stat -c %s "$file")"
  chmod 644 "$file" && mv "$file" "$SCRATCH/blobs/$hash"
}

# media_type docker|oci index|manifest|config|layer
media_type() {
  case $1-$2 in
    docker-index) echo application/vnd.docker.distribution.manifest.list.v2+json ;;
    docker-manifest) echo application/vnd.docker.distribution.manifest.v2+json ;;
    docker-config) echo application/vnd.docker.container.image.v1+json ;;
    docker-layer) echo application/vnd.docker.image.rootfs.diff.tar.gzip ;;
    oci-layer) echo application/vnd.oci.image.layer.v1.tar+gzip ;;
    oci-*) echo "application/vnd.oci.image.$2.v1+json" ;;
  esac
}

# pack DIRECTORY [MEMBER...]: a tar archive, on standard output.
pack() {
  local members=("${@:2}")
  tar -C "$1" --owner 0 --group 0 --numeric-owner --sort name --mtime @1700000000 --format pax \
    --pax-option delete=atime,delete=ctime --xattrs --xattrs-include security.capability -c "${members[@]:-.}"
}

new_directory() { local directory && directory=$(mktemp -d "$SCRATCH/files.XXXXXX") && chmod 755 "$directory" && echo "$directory"; }

# from_scratch PLATFORM: amd64, arm/v7 or windows/amd64/OS_VERSION.
from_scratch() {
  jq --null-input --arg platform "$1" '($platform | split("/")) as [$first, $second, $third] | {
    platform: (if $first == "windows" then {architecture: $second, os: $first, "os.version": $third}
      else {architecture: $first, os: "linux"} + if $second then {variant: $second} else {} end end),
    config: {Env: ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"], WorkingDir: "/"}, layers: []}'
}

# with_config JQ_OBJECT: sets these keys of the container's configuration.
with_config() { jq ".config += $1"; }

# with_layer DIRECTORY [MEMBER...]: without members, their names start with `./`, as in distroless's layers.
with_layer() {
  local layer
  layer=$(pack "$@" | store_blob) || return
  jq --argjson layer "$layer" '.layers += [$layer]'
}

# with_directory DIRECTORY: a layer as BuildKit writes one, with plain names. The directory is used up.
with_directory() {
  local members
  mapfile -t members < <(ls -A "$1")
  with_layer "$1" "${members[@]}" && rm -r "$1"
}

# with_files SOURCE PATH [SOURCE PATH...]: one layer of programs. $CAPABILITY, if set, is given to each.
with_files() {
  local directory
  directory=$(new_directory)
  while (($#)); do
    install -D -m "${MODE:-0755}" "$1" "$directory$2" || return
    [[ -z ${CAPABILITY:-} ]] || setcap "$CAPABILITY" "$directory$2" || return
    shift 2
  done
  with_directory "$directory"
}

# with_text PATH TEXT: a layer with one file.
with_text() { MODE=0644 with_files <(echo "$2") "$1"; }

# compressed_layer HASH gzip|zstd: prints the descriptor.
compressed_layer() {
  local known compress=(pigz --no-time --fast)
  known=$SCRATCH/blobs/$1.$2
  [[ $2 == gzip ]] || compress=("$2")
  [[ -s $known ]] || "${compress[@]}" <"$SCRATCH/blobs/$1" | store_blob >"$known" || return
  cat "$known"
}

# manifest docker|oci [gzip|zstd|plain]: stores the image, and prints the descriptor that an index would list.
manifest() {
  local family=$1 compression=${2:-gzip} image config layers hash type
  image=$(cat)
  config=$(jq '.platform + {config, rootfs: {type: "layers", diff_ids: [.layers[].digest]}}' <<<"$image" | store_blob "$(media_type "$family" config)")
  type=$(media_type "$family" layer)
  if [[ $compression == plain ]]; then
    type=${type%?gzip} layers=$(jq '.layers[]' <<<"$image")
  else
    type=${type/gzip/$compression}
    layers=$(for hash in $(jq --raw-output '.layers[].digest[7:]' <<<"$image"); do compressed_layer "$hash" "$compression" || exit; done) || return
  fi
  jq --slurp --arg mediaType "$(media_type "$family" manifest)" --arg type "$type" --argjson config "$config" \
    '{schemaVersion: 2, $mediaType, $config, layers: map({mediaType: $type} + .)}' <<<"$layers" |
    store_blob "$(media_type "$family" manifest)" | jq --compact-output --argjson image "$image" '.platform = $image.platform'
}

# Passes descriptors on, followed by an attestation of each.
# Source: moby/buildkit, docs/attestations/attestation-storage.md.
with_attestations() {
  local descriptors digest statement config predicate=https://slsa.dev/provenance/v0.2
  descriptors=$(cat)
  echo "$descriptors"
  for digest in $(jq --raw-output .digest <<<"$descriptors"); do
    statement=$(jq --null-input --arg sha256 "${digest#*:}" --arg predicateType $predicate \
      '{_type: "https://in-toto.io/Statement/v1", $predicateType, subject: [{name: "_", digest: {$sha256}}], predicate: {}}' |
      store_blob application/vnd.in-toto+json)
    config=$(jq '{architecture: "unknown", os: "unknown", config: {}, rootfs: {type: "layers", diff_ids: [.digest]}}' <<<"$statement" |
      store_blob "$(media_type oci config)")
    jq --arg mediaType "$(media_type oci manifest)" --argjson config "$config" --arg predicate $predicate \
      '{schemaVersion: 2, $mediaType, $config, layers: [.annotations = {"in-toto.io/predicate-type": $predicate}]}' <<<"$statement" |
      store_blob "$(media_type oci manifest)" | jq --compact-output --arg digest "$digest" '.platform = {architecture: "unknown", os: "unknown"}
        | .annotations = {"vnd.docker.reference.digest": $digest, "vnd.docker.reference.type": "attestation-manifest"}'
  done
}

# push_index docker|oci REFERENCE: of the descriptors on standard input.
push_index() {
  local layout type
  layout=$(new_directory) type=$(media_type "$1" index)
  jq --slurp --arg mediaType "$type" '{schemaVersion: 2, $mediaType, manifests: .}' | store_blob "$type" |
    jq '{schemaVersion: 2, manifests: [.]}' >"$layout/index.json" || return
  echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
  mkdir "$layout/blobs" && ln -s "$SCRATCH/blobs" "$layout/blobs/sha256"
  crane push "$layout" "$2" &>"$layout/log" || { tail -n 5 "$layout/log" >&2 && return 1; }
}

# docker_save NAME: the image on standard output, as Docker 25 and later save it.
docker_save() {
  local layout descriptor document hash
  layout=$(new_directory) descriptor=$(manifest oci plain) || return
  document=$SCRATCH/blobs/$(jq --raw-output '.digest[7:]' <<<"$descriptor")
  mkdir -p "$layout/blobs/sha256"
  for hash in "${document##*/}" $(jq --raw-output '.config, .layers[] | .digest[7:]' "$document"); do
    ln -f "$SCRATCH/blobs/$hash" "$layout/blobs/sha256/"
  done
  echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
  jq --arg name "$1" '{schemaVersion: 2, manifests: [del(.platform) | .annotations = {"io.containerd.image.name": $name,
    "org.opencontainers.image.ref.name": $name | sub(".*:"; "")}]}' <<<"$descriptor" >"$layout/index.json"
  jq --arg name "$1" 'def member: "blobs/" + (.digest | sub(":"; "/"));
    [{Config: .config | member, RepoTags: [$name], Layers: .layers | map(member)}]' "$document" >"$layout/manifest.json"
  jq --arg name "$1" '{($name | sub(":[^:]*$"; "")): {($name | sub(".*:"; "")): .layers[-1].digest[7:]}}' "$document" >"$layout/repositories"
  pack "$layout" blobs index.json manifest.json oci-layout repositories && rm -r "$layout"
}

# save_image NAME ARCH PROGRAM PATH [ARG...]: an archive of an image that only runs PROGRAM, installed at PATH.
save_image() {
  from_scratch "$2" | with_files "$3" "$4" | with_config "$(jq --null-input --args '{Entrypoint: $ARGS.positional}' -- "${@:4}")" | docker_save "$1"
}
