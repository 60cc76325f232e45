#!/usr/bin/env bash
# Installs conda-forge's newest Node into .cache/node, for check-package.sh. Remove that folder to get a later one.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .cache/node/bin/node ] || bash scripts/conda-install.sh node nodejs
