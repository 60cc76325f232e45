#!/usr/bin/env bash
# Builds a checkout, and moves what a service runs into a new folder. The checkout loses its node_modules.
# Usage: assemble.sh FOLDER
set -euo pipefail
mkdir "$1"
target=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

npm ci --ignore-scripts
npm run build
npm prune --omit=dev --ignore-scripts
mv node_modules "$target"
cp -r package.json bin dist entry services "$target"
