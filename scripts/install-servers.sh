#!/usr/bin/env bash
# Installs the servers that the cluster and storage tests start, and the Compose validator, into .cache/servers.
set -euo pipefail
prefix="$(cd "$(dirname "$0")/.." && pwd)/.cache/servers"

if [ -x "$prefix/bin/redis-server" ] && [ -x "$prefix/bin/minio" ] && [ -x "$prefix/bin/docker-compose" ]; then
  exit 0
fi

for manager in micromamba mamba conda; do
  if command -v "$manager" >/dev/null; then
    rm -rf "$prefix" # What an interrupted run left.
    exec "$manager" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      redis-server minio-server docker-compose
  fi
done

echo "This script needs micromamba, mamba or conda. Install one, or put redis-server, minio and docker-compose" >&2
echo "on PATH yourself: the tests look there too." >&2
exit 1
