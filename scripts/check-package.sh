#!/usr/bin/env bash
# Installs the package outside the checkout, and runs the Criteo job there through the command and the API.
# Usage: check-package.sh [tarball] [git]      A git install takes what is committed.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

for source in "${@:-tarball}"; do
  case $source in
    tarball) package=$work/$(cd "$root" && npm pack --silent --pack-destination "$work") ;;
    git) package=git+file://$root ;;
    *) echo "Choose tarball or git, not $source." >&2 && exit 2 ;;
  esac
  mkdir "$work/$source" && cd "$work/$source"
  echo '{ "type": "module" }' > package.json
  # Without the optional GPU library, which nothing else may need.
  npm install --silent --prefer-offline --omit=optional "$package"
  cp "$root"/examples/criteo/{criteo.yaml,run.js} .
  npx millrace generate --rows 20000 --out clicks
  npx millrace run clicks --workflow criteo.yaml --out features --compression zstd
  node run.js clicks clicks
  node -e 'require("millrace").Dataset.open("features").then((data) => data.head(1)).then(() => console.log("require works"))'
  node -e 'Promise.all([import("millrace/runtime"), import("millrace/plugin")])'
  echo 'import { clip, select, Workflow } from "millrace"; new Workflow([select("a").pipe(clip({ minValue: 0 }))]);
// @ts-expect-error
clip({ minimum: 0 });' > typed.ts
  "$root/node_modules/.bin/tsc" --noEmit --strict --skipLibCheck --module nodenext --lib esnext,dom typed.ts
  test -f features/_SUCCESS -a -f .cache/criteo/features/_SUCCESS
  echo "The package works from $source on Node $(node --version)."
done
