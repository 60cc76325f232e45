#!/usr/bin/env bash
# Installs a Python with pyarrow and NumPy into .cache/python, for the test of examples/training/read.py.
set -euo pipefail
cd "$(dirname "$0")/.."

.cache/python/bin/python -c "import numpy, pyarrow.dataset" 2>/dev/null ||
  bash scripts/conda-install.sh python python pyarrow numpy
