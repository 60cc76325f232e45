#!/usr/bin/env bash
# Makes a stand-in for Docker Hub's Node image where no registry can be reached: Debian's minimal system, conda-forge's
# Node, and this machine's certificate authorities. Needs root, buildah, debootstrap and micromamba.
# Usage: make-base-image.sh NAME
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

debootstrap --variant=minbase bookworm "$work/root"
micromamba create --yes --quiet --prefix "$work/node" --relocate-prefix /usr/local \
  --override-channels --channel conda-forge nodejs=22
rm -rf "$work"/root/var/cache/apt/archives/*.deb "$work"/root/var/lib/apt/lists/* "$work"/node/{conda-meta,include,man}
cp -a "$work/node/." "$work/root/usr/local"
install -D -m 644 /etc/ssl/certs/ca-certificates.crt "$work/root/etc/ssl/certs/ca-certificates.crt"

container=$(buildah from scratch)
buildah add --quiet "$container" "$work/root" /
buildah config --env NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt \
  --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
buildah commit --quiet --rm --format docker "$container" "$1"
