#!/usr/bin/env bash
# Usage: tests/fuzz/run.sh FUZZER TARGETS [LIBFUZZER_FLAG]...
# Replays the seeds of each of the space-separated TARGETS, or of all if that is empty, and fuzzes from there.
# An input that finds a fault is saved beside FUZZER.
set -euo pipefail

fuzzer=$1
seeds=$(dirname "$0")/seeds
read -ra targets <<<"${2:-$(cd "$seeds" && echo *)}"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

failed=()
for target in "${targets[@]}"; do
  echo "=== $target"
  # libFuzzer adds inputs to the first folder that it is given.
  mkdir "$scratch/$target"
  TMPDIR=$scratch "$fuzzer" "--seeds=$seeds/$target" -artifact_prefix="$(dirname "$fuzzer")/$target-" \
    -max_len=4096 -timeout=10 -rss_limit_mb=1024 -malloc_limit_mb=64 -verbosity=0 -print_funcs=0 \
    -print_final_stats=1 "${@:3}" "$scratch/$target" "$seeds/$target" || failed+=("$target")
done

if ((${#failed[@]})); then
  echo "FAILED: ${failed[*]}"
  exit 1
fi
