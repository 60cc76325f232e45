#!/usr/bin/env bash
# Installs Python into .cache/python, with the engines that the tests read our output with: pyarrow, and Spark with its JVM.
# scikit-learn gives the answers for the operators that follow it.
set -euo pipefail
cd "$(dirname "$0")/.."

{ [ -x .cache/python/lib/jvm/bin/java ] && .cache/python/bin/python -c "import numpy, pyarrow.dataset, pyspark, sklearn" 2>/dev/null; } ||
  bash scripts/conda-install.sh python python=3.12 pyarrow numpy scikit-learn pyspark=4.1 openjdk=21
