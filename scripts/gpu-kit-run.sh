#!/bin/sh
# Usage: sh run.sh test | bench [FLAG...] | millrace ARGUMENT...
# SOFTWARE=1 selects the SwiftShader in the kit, in place of the host's driver.
set -eu
case "${1:-}" in
  test | bench | millrace) entry=$1 && shift ;;
  *) sed -n '2,3s/^# //p' "$0" >&2 && exit 2 ;;
esac
here=$(cd "$(dirname "$0")" && pwd)
kit=$(mktemp -d)
trap 'rm -rf "$kit"' EXIT
trap 'exit 130' INT TERM
if command -v xz >/dev/null; then tar -C "$kit" -xJf "$here/kit.tar.xz"; else python3 -m tarfile -e "$here/kit.tar.xz" "$kit"; fi

export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$kit/lib" XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-$kit}"
nvidia=/usr/local/nvidia/share
if [ "${SOFTWARE:-}" = 1 ]; then
  export VK_DRIVER_FILES="$kit/swiftshader/vk_swiftshader_icd.json"
elif [ -f $nvidia/vulkan/icd.d/nvidia_icd.json ]; then
  export VK_DRIVER_FILES=$nvidia/vulkan/icd.d/nvidia_icd.json
  export __EGL_VENDOR_LIBRARY_FILENAMES=$nvidia/glvnd/egl_vendor.d/10_nvidia.json
fi
"$kit/node" "$kit/app/$entry.js" "$@"
