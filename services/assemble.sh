#!/usr/bin/env bash
# Builds a checkout, and moves what a service runs into FOLDER/app, and what only a GPU worker needs into
# FOLDER/webgpu. The checkout loses its node_modules.
# Usage: assemble.sh FOLDER
set -euo pipefail
mkdir "$1" "$1/app"
target=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

npm ci --ignore-scripts
npm run build
npm prune --omit=dev --ignore-scripts
rm -rf node_modules/webgpu/dist/{darwin,win32}-*
mv node_modules/webgpu "$target"
mv node_modules "$target/app"
cp -r package.json bin dist entry services "$target/app"
