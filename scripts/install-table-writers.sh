#!/usr/bin/env bash
# Installs the libraries that write the tests' Delta Lake and Iceberg tables. Each needs another version of Python.
set -euo pipefail
cd "$(dirname "$0")/.."

.cache/deltalake/bin/python -c "import deltalake, pyarrow" 2>/dev/null ||
  bash scripts/conda-install.sh deltalake python=3.12 deltalake=1.5 pyarrow
.cache/pyiceberg/bin/python -c "import pyarrow, pyiceberg, sqlalchemy" 2>/dev/null ||
  bash scripts/conda-install.sh pyiceberg python=3.13 pyiceberg=0.11 pyarrow sqlalchemy
