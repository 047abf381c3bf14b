#!/usr/bin/env bash
# Usage: scripts/build.sh FOLDER TARGETS [CMAKE_OPTION]...
# Configures FOLDER if its options have changed, and builds the space-separated TARGETS.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$1
read -ra targets <<<"$2"
options=("${@:3}")

mkdir -p "$folder"
exec 9>"$folder/lock"
flock 9 || true # Some cluster file systems have no locks.

if [[ ! -e $folder/build.ninja || ${options[*]} != "$(cat "$folder/options" 2>/dev/null)" ]]; then
  cmake -S . -B "$folder" -G Ninja --log-level=WARNING "${options[@]}"
  echo "${options[*]}" >"$folder/options"
fi
cmake --build "$folder" --parallel "${JOBS:-$(nproc)}" --target "${targets[@]}"
