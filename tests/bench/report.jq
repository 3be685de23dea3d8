# Turns the samples of `tests/bench/run` into its table.

include "statistics";

def megabytes: "\(. / 1e6 | hundredths) MB";
def size: .[0].layers | map(.size) | add;
def layer_names: $config[0].history | map(.created_by | ltrimstr("nodesmith: "));
def changed($manifest):
  [$gzip[0].layers, layer_names] | transpose
  | map(select(.[0].digest | IN($manifest[0].layers[].digest) | not) | .[1]) | join(", ");

(group_by(.case) | map({key: .[0].case, value: {
  seconds: map(.seconds) | median, cpu: map(.cpu) | median, sent: map(.sent) | median, memory: map(.memory) | max
}}) | from_entries) as $case
| ([("peer-build", "peer-push") as $step | map(select(.case == $step).seconds)] | transpose | map(add) | median) as $peer_seconds
| def row($title; $name):
    $case[$name] | "| \($title) | \(.seconds | hundredths) s | \($peer_seconds / .seconds | hundredths) | \(.cpu | hundredths) s | \(.memory | megabytes) | \(.sent | megabytes) |";
  "",
  "| Case | Time | Times faster | CPU | Peak memory | Sent |",
  "|---|---|---|---|---|---|",
  "| The peer: build \($case["peer-build"].seconds | hundredths) s, push \($case["peer-push"].seconds | hundredths) s | \($peer_seconds | hundredths) s | 1 | | | \($case["peer-push"].sent | megabytes) |",
  row("No cached layers, gzip"; "gzip"),
  row("No cached layers, zstd"; "zstd"),
  row("No cached layers, fastest gzip"; "gzip-fastest"),
  row("No cached layers, fastest zstd"; "zstd-fastest"),
  row("No cached layers, smallest zstd, one run"; "smallest"),
  row("Another Kubernetes patch"; "patch"),
  row("One file changed"; "file"),
  row("One small package added"; "package"),
  row("Nothing changed"; "unchanged"),
  row("Nothing changed, an empty cache, `--cache-from`"; "cache-from"),
  row("Two architectures"; "two"),
  row("Ten times the preloaded bytes"; "tenfold"),
  "",
  "| Measure | nodesmith | Compared with | Ratio |",
  "|---|---|---|---|",
  ({gzip: $gzip, zstd: $zstd, "fastest gzip": $gzip_fastest, "fastest zstd": $zstd_fastest, "smallest zstd": $smallest} | to_entries[]
    | "| Compressed size, \(.key) | \(.value | size | megabytes) | the peer: \($peer | size | megabytes) | \((.value | size) / ($peer | size) | hundredths) |"),
  "| `kind create cluster`, smallest zstd | \($case["smallest-cluster"].seconds | hundredths) s | the peer: \($case["peer-cluster"].seconds | hundredths) s | \($case["smallest-cluster"].seconds / $case["peer-cluster"].seconds | hundredths) |",
  "| `kind create cluster` | \($case.cluster.seconds | hundredths) s | the peer: \($case["peer-cluster"].seconds | hundredths) s | \($case.cluster.seconds / $case["peer-cluster"].seconds | hundredths) |",
  "| Two architectures | \($case.two.seconds | hundredths) s | one: \($case.gzip.seconds | hundredths) s | \($case.two.seconds / $case.gzip.seconds | hundredths) |",
  "| Ten times the preloads, time | \($case.tenfold.seconds | hundredths) s | once: \($case.gzip.seconds | hundredths) s | \($case.tenfold.seconds / $case.gzip.seconds | hundredths) |",
  "| Ten times the preloads, size | \($tenfold | size | megabytes) | once: \($gzip | size | megabytes) | \(($tenfold | size) / ($gzip | size) | hundredths) |",
  "",
  "Layers that get a new digest:",
  "- another Kubernetes patch: \(changed($patch))",
  "- one file: \(changed($file))",
  "- one package: \(changed($package))"
