#!/usr/bin/env bash
# Puts two software Vulkan drivers in .cache/gpu-drivers, for the GPU tests. Installs nothing system-wide.
set -euo pipefail
drivers=$(cd "$(dirname "$0")/.." && pwd)/.cache/gpu-drivers
files=(libvk_swiftshader.so libvulkan.so.1 vk_swiftshader_icd.json)

if [ ! -f "$drivers/swiftshader/vk_swiftshader_icd.json" ]; then
  chromium=/usr/lib/chromium
  if [ ! -f "$chromium/vk_swiftshader_icd.json" ]; then
    download=$(mktemp -d)
    trap 'rm -rf "$download"' EXIT
    # Package lists of its own, so that this needs no root.
    mkdir -p "$download/lists/partial"
    apt=(apt-get -qq -o "Dir::State::Lists=$download/lists" -o "Dir::Cache=$download/cache")
    (cd "$download" && "${apt[@]}" update && "${apt[@]}" download chromium-common)
    dpkg-deb --extract "$download"/chromium-common_*.deb "$download/root"
    chromium=$download/root$chromium
  fi
  mkdir -p "$drivers/swiftshader"
  (cd "$chromium" && cp "${files[@]}" "$drivers/swiftshader")
fi

# Dawn rejects the lavapipe of Debian 12, so this one comes from conda-forge.
if ! compgen -G "$drivers/lavapipe/share/vulkan/icd.d/lvp_icd*.json" >/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "lavapipe needs micromamba: https://mamba.readthedocs.io" >&2
    exit 1
  fi
  rm -rf "$drivers/lavapipe"
  micromamba create --yes --quiet --prefix "$drivers/lavapipe" --channel conda-forge mesa-lavapipe libvulkan-loader
fi
