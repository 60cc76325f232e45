#!/usr/bin/env bash
# Installs the package outside the checkout as a user would, and runs test/package there.
# Usage: check-package.sh [tarball] [git] [tarball@newest] [git@newest]      With no arguments, all four.
# "@newest" takes Node from install-node.sh, or from the folder that NEWEST_NODE names.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
[ $# -gt 0 ] || set -- tarball git tarball@newest git@newest

# Both are made from the working tree, so that changes can be checked before they are committed.
make_tarball() {
  (cd "$root" && npm pack --silent --pack-destination "$work" >/dev/null)
  mv "$work"/millrace-*.tgz "$work/package.tgz"
}
make_repository() {
  git init --quiet --bare "$work/package.git"
  local git=(git -C "$root" --git-dir "$work/package.git" --work-tree "$root")
  "${git[@]}" add --all
  "${git[@]}" -c user.name=millrace -c user.email=millrace@localhost commit --quiet --message "The working tree"
}

check() {
  local package
  case ${1%@newest} in
    tarball) package=$work/package.tgz; [ -f "$package" ] || make_tarball ;;
    git) package=git+file://$work/package.git; [ -d "$work/package.git" ] || make_repository ;;
    *) echo "Choose tarball or git, with or without @newest, not $1." >&2; exit 2 ;;
  esac
  if [[ $1 == *@newest ]]; then
    local bin=${NEWEST_NODE:-$root/.cache/node}/bin
    [ -x "$bin/node" ] || { echo "There is no Node in $bin. Run scripts/install-node.sh." >&2; exit 2; }
    PATH=$bin:$PATH
  fi

  mkdir "$work/$1"
  cd "$work/$1"
  cp "$root"/test/package/* "$root/examples/criteo/criteo.yaml" "$root"/examples/plugin/*.js .
  echo '{ "type": "module" }' >package.json
  npm install --loglevel error --no-audit --no-fund --prefer-offline "$package"

  npx --no millrace generate --rows 20000 --out clicks
  npx --no millrace run clicks --workflow criteo.yaml --out features --save workflow --threads 2 --compression zstd
  npx --no millrace report clicks --workflow workflow --out report.html --fail-on-drift
  echo '{ "branches": [{ "columns": ["I1", "I2"], "ops": [{ "op": "FillMedian" }, { "op": "YeoJohnson" },
    { "op": "Stack" }, { "op": "PCA", "components": 1 }] }] }' >components.json
  npx --no millrace run clicks --workflow components.json --plugin yeo-johnson.js --out components
  node imported.js
  node required.cjs
  "$root/node_modules/.bin/tsc" --noEmit --strict --skipLibCheck --module nodenext --lib esnext,dom --allowJs --checkJs typed.ts yeo-johnson.js
  # The bundles go where no package can be found.
  for format in esm:mjs cjs:cjs; do
    "$root/node_modules/.bin/esbuild" served.js --bundle --platform=node --format="${format%:*}" \
      --outfile="$work/served.${format#*:}" --log-level=warning
    node "$work/served.${format#*:}"
  done
  # Nothing but a GPU job may need the optional library.
  rm -r node_modules/webgpu
  npx --no millrace transform clicks --workflow workflow --out again
  echo "The package works from ${1%@newest} on Node $(node --version), checked in $((SECONDS - started)) s."
}

for target in "$@"; do
  started=$SECONDS
  (check "$target")
done
