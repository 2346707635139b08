#!/usr/bin/env bash
# Checks on an x86 machine that the Arm kernels give the very bits of the AVX2 ones.
# It needs Debian's g++-aarch64-linux-gnu and qemu-user, and a `python` that has jaxlib.
set -euo pipefail
cd "$(dirname "$0")/.."
build=$(mktemp -d)
trap 'rm -rf "$build"' EXIT

csrc=csrc
mapfile -t sources < <(find "$csrc/cpu" -name '*.cc' ! -name handler.cc)
headers=$(python -c "import jax.ffi; print(jax.ffi.include_dir())")
common=(-std=c++17 -O2 -ffp-contract=off -fno-math-errno -I "$csrc" -isystem "$headers"
  tools/kernel_digests.cc "${sources[@]}")
g++ "${common[@]}" -mavx2 -mfma -DKEYRNG_TARGET=avx2 -DKEYRNG_VECTOR_BYTES=32 -o "$build/x86"
aarch64-linux-gnu-g++ "${common[@]}" -static -DKEYRNG_TARGET=baseline -DKEYRNG_VECTOR_BYTES=16 \
  -o "$build/arm"

"$build/x86" >"$build/x86.txt"
qemu-aarch64 "$build/arm" | diff "$build/x86.txt" -
echo "All $(wc -l <"$build/x86.txt") kernels give the same bits on Arm."
