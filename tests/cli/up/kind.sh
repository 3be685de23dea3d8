#!/bin/sh
# Stands in for kind, beside docker.sh. Its messages are those of pkg/cluster/internal/create/create.go.
PATH=/usr/bin:/bin
echo "kind $*" >>"$STATE/calls"
command="$1 ${2:-}" kubeconfig=${KUBECONFIG:-$HOME/kubeconfig} previous=
for word; do
  case $previous in
    --name) name=$word ;;
    --kubeconfig) kubeconfig=$word ;;
    --config) cp "$word" "$STATE/config.yaml" ;;
  esac
  previous=$word
done

case $command in
  'version ') echo "kind $(cat "$STATE/kind-version") go1.25.5 linux/amd64" ;;
  'create cluster')
    [ "$previous" != --help ] || exec printf 'Flags:\n  -n, --name string\n      --newer string\n'
    # shellcheck source=/dev/null
    . "$STATE/before-create"
    if [ -e "$STATE/clusters/$name" ]; then
      echo "ERROR: failed to create cluster: node(s) already exist for a cluster with the name \"$name\"" >&2
      exit 1
    fi
    touch "$STATE/clusters/$name"
    # shellcheck source=/dev/null
    . "$STATE/during-create"
    echo "current-context: kind-$name" >"$kubeconfig"
    ;;
  'export kubeconfig') echo "current-context: kind-$name" >"$kubeconfig" ;;
  'export logs') mkdir -p "$previous/$name-control-plane" && cp "$STATE/journal" "$previous/$name-control-plane/journal.log" ;;
  'delete cluster') rm -f "$STATE/clusters/$name" ;;
  *) exit 1 ;;
esac
