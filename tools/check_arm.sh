#!/usr/bin/env bash
# Checks on an x86 machine that the Arm kernels give the very bits of the AVX2 ones.
# It needs Debian's g++-aarch64-linux-gnu and qemu-user, and a `python` that can import keyrng.
exec python "$(dirname "$0")/kernel_digests.py" arm "$@"
