#!/bin/sh
# Usage: sh run.sh [all [REPORT]] | test | bench [FLAG...] | millrace ARGUMENT...
# SOFTWARE=1 selects the SwiftShader in the kit, in place of the host's driver.
set -eu
[ $# -gt 0 ] || set -- all
case $1 in
  all) set -- all "${2:-millrace-gpu-report.txt}" && report=$2 && : >"$report" ;;
  test | bench | millrace) report=/dev/null ;;
  *) sed -n '2,3s/^# //p' "$0" >&2 && exit 2 ;;
esac
fail() {
  echo "$1" | tee -a "$report" >&2
  exit 1
}
[ "$(uname -sm)" = "Linux x86_64" ] || fail "The kit needs Linux x86_64, and this host is $(uname -sm)."

here=$(cd "$(dirname "$0")" && pwd)
kit=$(mktemp -d)
trap 'rm -rf "$kit"' EXIT
trap 'exit 130' INT TERM
if command -v xz >/dev/null; then tar -C "$kit" -xJf "$here/kit.tar.xz"; else python3 -m tarfile -e "$here/kit.tar.xz" "$kit"; fi ||
  fail "The kit could not be unpacked into $kit. That takes 200 MB there, and tar with xz, or python3."
why=$("$kit/node" --version 2>&1) ||
  fail "The kit's Node does not run here. It needs glibc 2.34, and a TMPDIR that programs may run from: $why"
"$kit/node" "$kit/app/kit.js" "$@"
