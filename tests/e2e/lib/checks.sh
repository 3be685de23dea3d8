# shellcheck shell=bash
# Checks, and the conditions to use in them:
#
#   check "the tag is listed" prints '^v1$' crane ls "$REGISTRY/node"

die() {
  echo "$*" >&2
  exit 2
}

# record ok|FAIL|skip DESCRIPTION
record() { printf '%-4s %s: %s\n' "$1" "${TOPIC:-run}" "$2" | tee -a "$SCRATCH/results"; }

# check DESCRIPTION COMMAND...: passes if the command does, and shows its output only if not. The topic goes on.
# The command runs in a subshell under -e, so a function of several steps fails at the first that does.
check() {
  local description=$1 log status
  shift
  log=$(mktemp "$SCRATCH/check.XXXXXX")
  set +e
  (
    set -e
    "$@"
  ) >"$log" 2>&1
  status=$?
  set -e
  if ((status == 0)); then
    record ok "$description"
  else
    record FAIL "$description"
    # kubeadm's stack traces would push its message out.
    grep -avE '^\s+\S+\.(go|s):[0-9]+$|^(k8s\.io|github\.com)/\S+$' "$log" | tail -n 60 | cut -c 1-400 | sed 's/^/     | /' || true
  fi
  rm "$log"
  return 0
}

# require DESCRIPTION COMMAND...: a check without which the rest of the topic makes no sense.
require() {
  check "$@"
  if [[ $(tail -n 1 "$SCRATCH/results") == FAIL* ]]; then
    touch "$WORK.stopped"
    exit 0
  fi
}

# skip DESCRIPTION REASON: for a check that cannot run here. In CI that is a failure.
skip() { if [[ ${CI:-} ]]; then record FAIL "$1 (cannot run: $2)"; else record skip "$1 ($2)"; fi; }

# equal EXPECTED FOUND: and not empty, which is what two failed commands would give.
equal() {
  [[ $1 && $1 == "$2" ]] && return
  printf 'expected: %s\n   found: %s\n' "$1" "$2"
  return 1
}

# exits STATUS PATTERN COMMAND...: a line of its output or errors must match the extended regular expression.
exits() {
  local expected=$1 pattern=$2 output status=0
  shift 2
  output=$("$@" 2>&1) || status=$?
  ((status == expected)) && grep -qE -- "$pattern" <<<"$output" && return
  printf '%s\nexpected status %s and /%s/, found status %s from: %s\n' "$output" "$expected" "$pattern" "$status" "$*"
  return 1
}

# prints PATTERN COMMAND...
prints() { exits 0 "$@"; }

# never_prints PATTERN COMMAND...: it must succeed all the same.
never_prints() {
  local pattern=$1 output
  shift
  output=$("$@" 2>&1) || {
    printf '%s\nfailed: %s\n' "$output" "$*"
    return 1
  }
  ! grep -E -- "$pattern" <<<"$output"
}

# within SECONDS COMMAND...: tries until it passes. The limit only ends a test that would otherwise hang.
within() {
  local deadline=$((SECONDS + $1)) output
  shift
  until output=$("$@" 2>&1); do
    if ((SECONDS >= deadline)); then
      printf '%s\ngave up on: %s\n' "$output" "$*"
      return 1
    fi
    sleep "${POLL_SECONDS:-1}"
  done
}

summarise() {
  local passed failed skipped
  passed=$(grep -c '^ok' "$SCRATCH/results" || true)
  failed=$(grep -c '^FAIL' "$SCRATCH/results" || true)
  skipped=$(grep -c '^skip' "$SCRATCH/results" || true)
  echo
  grep -E '^(FAIL|skip)' "$SCRATCH/results" || true
  echo "$passed passed, $failed failed, $skipped skipped"
  ((passed > 0 && failed == 0))
}
