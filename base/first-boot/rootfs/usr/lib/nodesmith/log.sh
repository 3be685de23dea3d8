# shellcheck shell=bash
# The node's messages. `nodesmith doctor` reads them: one line each, with an id from docs/node.md.

readonly REPORTED=3 # the exit status of a script that has already said why it stops

note() { echo "nodesmith: $*" >&2; }
warn() { note "warning: $1: ${2//$'\n'/ }"; }
fail() {
  note "error: $1: ${2//$'\n'/ }"
  exit "$REPORTED"
}
