#!/usr/bin/env bash
# Usage: scripts/build.sh FOLDER TARGETS [CMAKE_OPTION]...
# Configures FOLDER if its settings have changed, and builds the space-separated TARGETS.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$1
read -ra targets <<<"$2"
options=("${@:3}")
settings="${options[*]} CXX=${CXX:-} CXXFLAGS=${CXXFLAGS:-}"

mkdir -p "$folder"
exec 9>"$folder/lock"
flock 9 || true # Some cluster file systems have no locks.

if [[ ! -e $folder/build.ninja || $settings != "$(cat "$folder/settings" 2>/dev/null)" ]]; then
  cmake --fresh -S . -B "$folder" -G Ninja --log-level=WARNING "${options[@]}"
  echo "$settings" >"$folder/settings"
fi
cmake --build "$folder" --parallel "${JOBS:-$(nproc)}" --target "${targets[@]}"
