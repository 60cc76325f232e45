#!/usr/bin/env bash
# Installs packages of conda-forge into a folder of .cache. Usage: conda-install.sh FOLDER PACKAGE...
set -euo pipefail
prefix="$(cd "$(dirname "$0")/.." && pwd)/.cache/$1"
shift

for manager in micromamba mamba conda; do
  if command -v "$manager" >/dev/null; then
    rm -rf "$prefix" # What an interrupted run left.
    exec "$manager" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  fi
done

echo "Installing $* needs micromamba, mamba or conda." >&2
exit 1
