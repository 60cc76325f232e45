#!/usr/bin/env bash
# Packs the CLI, the GPU tests and the GPU benchmark for a host with no Node or network. Run it on Debian 12, x86-64.
# Usage: npm run kit [-- FOLDER]     Then, on the host: sh FOLDER/run.sh
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
out=$(realpath -m "${1:-$root/.cache/gpu-kit}")
most_bytes=$((60 * 1024 * 1024))
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
kit=$work/kit
mkdir -p "$out" "$kit"/{lib,swiftshader,node_modules/webgpu/dist} "$work/debs/lists/partial"
cd "$root"
npm run --silent build

cp -L "$(command -v node)" "$kit/node"
if command -v strip >/dev/null; then strip "$kit/node"; fi
cp node_modules/webgpu/{index.js,package.json} "$kit/node_modules/webgpu"
cp -r node_modules/webgpu/dist/linux-x64 "$kit/node_modules/webgpu/dist"

# SwiftShader, the Vulkan and GL loaders, and the X libraries that NVIDIA's Vulkan driver may link against.
(
  cd "$work/debs"
  apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
  "${apt[@]}" update
  "${apt[@]}" download chromium-common libvulkan1 libegl1 libglvnd0 libopengl0 libgl1 libglx0 libgles2 \
    libxext6 libx11-6 libxcb1 libxau6 libxdmcp6 libbsd0 libmd0
  for package in *.deb; do dpkg-deb --extract "$package" .; done
  cp -a usr/lib/x86_64-linux-gnu/*.so* "$kit/lib"
  cp usr/lib/chromium/libvk_swiftshader.so "$kit/swiftshader"
)

# One flat folder, since a thread's entry is found beside the code that starts it. Clouds and queues are left out.
# Naming a condition turns off "module", under which Millrace starts no threads.
sed "s|\.\./dist/cli.js|$root/packages/cli/dist/index.js|" bin/millrace.js >"$work/millrace.js"
echo '{ "type": "module" }' >"$kit/package.json"
node_modules/.bin/esbuild millrace="$work/millrace.js" test=test/gpu/kernels.check.js bench=bench/gpu.js \
  large-table=test/gpu/large-table.check.js kit=scripts/gpu-kit/kit.js cards=scripts/gpu-kit/cards.js \
  thread-entry=packages/api/dist/thread-entry.js gpu-trial=packages/engine/dist/runtime/threads/gpu-trial.js \
  gpu-thread=packages/engine/dist/runtime/threads/gpu-thread.js \
  --bundle --splitting --platform=node --conditions=node --format=esm --log-level=error --outdir="$kit/app" \
  --external:{webgpu,bullmq,ioredis,pino,'@aws-sdk/*','@google-cloud/*',linkedom,'@observablehq/*'} \
  --banner:js='import { createRequire as kitRequire } from "node:module"; const require = kitRequire(import.meta.url);'

tar -C "$kit" -c . | xz -2 -T0 >"$out/kit.tar.xz"
cp scripts/gpu-kit/run.sh "$out/run.sh"
bytes=$(stat -c %s "$out/kit.tar.xz")
echo "$out: $((bytes / 1024 / 1024)) MiB"
if ((bytes >= most_bytes)); then echo "The kit must stay under 60 MiB." >&2 && exit 1; fi
