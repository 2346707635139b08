"""Fit the polynomials behind `keyrng.truncated_normal`, and write them out for Python and C++.

The normal's hazard, its density over its upper tail, is x + y P(y - 1/2) with y = 4 / (4 + x),
for every x >= 0. The coefficients define the stream, so this script is no part of the build.
"""

import mpmath as mp
import numpy as np
from fit_normal import PACKAGE, interpolate, listed

SINGLE_DEGREE, DOUBLE_DEGREE = 11, 26
NOTICE = "Written by tools/fit_hazard.py. Coefficients run from the highest degree down."


def scaled_excess(centred: mp.mpf) -> mp.mpf:
    y = centred + 0.5
    x = 4 / y - 4
    return (mp.npdf(x) / mp.ncdf(-x) - x) / y


def main() -> None:
    mp.mp.dps = 80
    single = [str(np.float32(c)) for c in interpolate(scaled_excess, 0.5, SINGLE_DEGREE)]
    double = listed([repr(c) for c in interpolate(scaled_excess, 0.5, DOUBLE_DEGREE)], 4)
    (PACKAGE / "laws" / "tables" / "hazard.py").write_text(
        f'"""{NOTICE}"""\n\n# fmt: off\nSINGLE_EXCESS = (\n{listed(single, 4)}\n)\n'
        f"DOUBLE_EXCESS = (\n{double}\n)\n"
    )
    (PACKAGE.parent / "csrc" / "laws" / "truncated_tables.h").write_text(
        f'// {NOTICE}\n#pragma once\n\n#include "math/lanes.h"\n\n'
        f"namespace keyrng::KEYRNG_TARGET {{\n\n"
        f"KEYRNG_TABLE float kSingleExcess[] = {{\n{listed([c + 'f' for c in single], 4)}}};\n\n"
        f"KEYRNG_TABLE double kDoubleExcess[] = {{\n{double}}};\n\n"
        "}  // namespace keyrng::KEYRNG_TARGET\n"
    )


if __name__ == "__main__":
    main()
