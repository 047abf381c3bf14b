#!/usr/bin/env bash
# Usage: scripts/link_venv.sh FOLDER
# Makes .venv use python/fanfold where it is, with the module and the programs built in FOLDER.
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.."

for packages in .venv/lib/python*/site-packages; do echo "$PWD/python" >"$packages/fanfold.pth"; done
for module in "$1"/python/_core.*.so; do ln -sfr "$module" python/fanfold/; done
for program in "$1"/bin/*; do ln -sfr "$program" .venv/bin/; done
