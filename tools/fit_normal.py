"""Fit the polynomials behind `keyrng.normal`, and write them out for Python and for C++.

Both approximate g(u) = sqrt(2) * erfinv(u) / u by interpolation at Chebyshev nodes. The
coefficients define the normal stream, so this script documents them; it is no part of the build.
"""

import subprocess
import textwrap
from collections.abc import Callable
from pathlib import Path

import mpmath as mp
import numpy as np

PACKAGE = Path(__file__).parent.parent / "keyrng" / "_src"
OCTAVES, OCTAVE_DEGREE = 24, 7
CENTRE_DEGREE, TAIL_DEGREE = 23, 28
NOTICE = "Written by tools/fit_normal.py. Coefficients run from the highest degree down."


def quantile_ratio(u: mp.mpf) -> mp.mpf:
    return mp.sqrt(2) * mp.erfinv(u) / u


def interpolate(function: Callable[[mp.mpf], mp.mpf], radius: float, degree: int) -> list[float]:
    """The polynomial that meets `function` at the Chebyshev nodes of [-radius, radius]."""
    nodes = [radius * mp.cospi(mp.mpf(k + 0.5) / (degree + 1)) for k in range(degree + 1)]
    powers = mp.matrix([[x**j for j in range(degree, -1, -1)] for x in nodes])
    return [float(c) for c in mp.lu_solve(powers, mp.matrix([function(x) for x in nodes]))]


def fit_octave(octave: int) -> list[float]:
    """1 - |u| = (x + 1.5) / 2**(octave + 1). The kernels hold u times 2**31, which this undoes."""
    return interpolate(
        lambda x: quantile_ratio(1 - (x + 1.5) / 2 ** (octave + 1)) / 2**31, 0.5, OCTAVE_DEGREE
    )


def ratio_at_depth(depth: mp.mpf) -> mp.mpf:
    """g as a function of -log(1 - u**2)."""
    return quantile_ratio(mp.sqrt(-mp.expm1(-depth)))


def listed(numbers: list[str], indent: int) -> str:
    margin = " " * indent
    return textwrap.fill(", ".join(numbers), 100, initial_indent=margin, subsequent_indent=margin)


def main() -> None:
    mp.mp.dps = 80
    by_octave = np.array([fit_octave(octave) for octave in range(OCTAVES)], np.float32)
    by_degree = [[str(c) for c in row] for row in by_octave.T]
    centre = interpolate(lambda x: ratio_at_depth(x + 3.125), 3.125, CENTRE_DEGREE)
    tail = interpolate(lambda x: ratio_at_depth((x + 4.25) ** 2), 1.76, TAIL_DEGREE)
    centre_text, tail_text = (listed([repr(c) for c in fit], 4) for fit in (centre, tail))

    rows = "".join(f"    (\n{listed(row, 8)}\n    ),\n" for row in by_degree)
    python = PACKAGE / "laws" / "tables" / "normal.py"
    python.write_text(
        f'"""{NOTICE}"""\n\n# fmt: off\nOCTAVE_POLYNOMIALS = (\n{rows})\n'
        f"CENTRE_POLYNOMIAL = (\n{centre_text}\n)\nTAIL_POLYNOMIAL = (\n{tail_text}\n)\n"
    )
    subprocess.run(["ruff", "format", python], check=True)

    rows = "".join(f"    {{\n{listed([c + 'f' for c in row], 8)}\n    }},\n" for row in by_degree)
    (PACKAGE.parent / "csrc" / "laws" / "normal_tables.h").write_text(
        f'// {NOTICE}\n#pragma once\n\n#include "math/lanes.h"\n\n'
        f"namespace keyrng::KEYRNG_TARGET {{\n\n"
        f"KEYRNG_TABLE float kOctavePolynomials[{OCTAVE_DEGREE + 1}][{OCTAVES}] = {{\n{rows}}};\n\n"
        f"KEYRNG_TABLE double kCentrePolynomial[] = {{\n{centre_text}}};\n\n"
        f"KEYRNG_TABLE double kTailPolynomial[] = {{\n{tail_text}}};\n\n"
        "}  // namespace keyrng::KEYRNG_TARGET\n"
    )


if __name__ == "__main__":
    main()
