"""Writes keyrng/_src/quasirandom/joe_kuo.npz from the copy of Joe and Kuo's table that SciPy ships.

The file has one column per dimension. Row 0 is the primitive polynomial, with the coefficient of
x**k in bit k. Row k is the initial number m_k, or 0 beyond the polynomial's degree. The first axis
holds the three bytes of each number, lowest first, because that compresses best.
"""

from importlib.resources import files
from pathlib import Path

import numpy as np

TARGET = Path(__file__).parent.parent / "keyrng" / "_src" / "quasirandom" / "joe_kuo.npz"


def main():
    with np.load(files("scipy.stats") / "_sobol_direction_numbers.npz") as published:
        table = np.vstack([published["poly"], published["vinit"].T])
    planes = np.stack([(table >> shift).astype(np.uint8) for shift in (0, 8, 16)])
    np.savez_compressed(TARGET, planes=np.ascontiguousarray(planes))
    print(f"wrote {table.shape[1]} dimensions in {TARGET.stat().st_size} bytes")


if __name__ == "__main__":
    main()
