#!/usr/bin/env bash
# Installs the servers that the cluster and storage tests start, and the Compose validator, into .cache/servers.
# The tests also find redis-server, minio and docker-compose on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

bin=.cache/servers/bin
[ -x $bin/redis-server ] && [ -x $bin/minio ] && [ -x $bin/docker-compose ] ||
  bash scripts/conda-install.sh servers redis-server minio-server docker-compose
