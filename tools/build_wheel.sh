#!/usr/bin/env bash
# Builds a manylinux wheel from the sdist, into the folder given. The C++ runtime is linked in, so
# the wheel works beside any libstdc++. It needs the packages build, auditwheel and patchelf.
set -euo pipefail
target=$(realpath -m "${1:?usage: build_wheel.sh FOLDER}")
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python -m build --outdir "$work" -C cmake.define.KEYRNG_STATIC_RUNTIME=ON . >"$work/log" ||
  { cat "$work/log"; exit 1; }
auditwheel repair --wheel-dir "$target" "$work"/*.whl
python -m zipfile --extract "$work"/*.whl "$work/contents"
needed=$(patchelf --print-needed "$work/contents/keyrng_native/libkeyrng_cpu.so")
if [[ $needed == *libstdc++* ]]; then
  echo "The library still needs the system's libstdc++." >&2
  exit 1
fi
