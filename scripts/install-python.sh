#!/usr/bin/env bash
# Installs Python into .cache/python, with the engines that the tests read our output with: pyarrow, and Spark with its JVM.
# scikit-learn gives the answers for the operators that follow it. The rest build, check and test pymillrace.
set -euo pipefail
cd "$(dirname "$0")/.."

modules="build hatchling mypy numpy pandas pip polars pyarrow pyspark pytest sklearn tqdm"
has_modules="import importlib.util, sys; sys.exit(not all(map(importlib.util.find_spec, sys.argv[1:])))"

{ [ -x .cache/python/lib/jvm/bin/java ] && [ -x .cache/python/bin/ruff ] && .cache/python/bin/python -c "$has_modules" $modules; } ||
  bash scripts/conda-install.sh python python=3.12 pyarrow numpy scikit-learn pyspark=4.1 openjdk=21 \
    pandas polars tqdm pip python-build hatchling pytest mypy ruff
