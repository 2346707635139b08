"""Fit the polynomials that give a normal without table look-ups, and those for its far tails.

They approximate g(u) = sqrt(2) * erfinv(u) / u as a function of the depth -log(1 - u**2), the
variable of Giles, "Approximating the erfinv function" (2011). The coefficients define streams, so
this script documents them; it is no part of the build.
"""

import mpmath as mp
import numpy as np
from fit_normal import PACKAGE, interpolate, listed, ratio_at_depth

NOTICE = "Written by tools/fit_normal_by_depth.py. Coefficients run from the highest degree down."


def main() -> None:
    mp.mp.dps = 80
    # The float32 fits measure the depth in bits.
    singles = {
        "LOG2_POLYNOMIAL": interpolate(lambda x: mp.log(x + 1.5, 2), 0.5, 8),
        "NEAR_POLYNOMIAL": interpolate(lambda x: ratio_at_depth((x + 11.5) * mp.ln2), 11.5, 15),
        "FAR_POLYNOMIAL": interpolate(lambda x: ratio_at_depth((x + 43) * mp.ln2), 20, 9),
    }
    fits = {name: [str(c) for c in np.float32(fit)] for name, fit in singles.items()}
    far_double = interpolate(lambda x: ratio_at_depth(x + 40), 4, 11)
    fits["FAR_DOUBLE_POLYNOMIAL"] = [repr(c) for c in far_double]
    tables = "".join(f"{name} = (\n{listed(fit, 4)}\n)\n" for name, fit in fits.items())
    path = PACKAGE / "laws" / "tables" / "normal_by_depth.py"
    path.write_text(f'"""{NOTICE}"""\n\n# fmt: off\n{tables}')


if __name__ == "__main__":
    main()
