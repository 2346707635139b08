"""The distance from the exact law that the manual promises, read from its sentence."""

import re
import unicodedata

from tests.support import ROOT

_MANUAL = (ROOT / "docs/samplers.md").read_text()
(_EXPONENT,) = re.findall(r"promises 10⁻(\w) in total variation", _MANUAL)

TOTAL_VARIATION = 10.0 ** -unicodedata.digit(_EXPONENT)

PART_OF_NEGATIVE_BINOMIAL = TOTAL_VARIATION / 4
"""Its distance is the sum of those of gamma, of the rate, of the rate's cells and of Poisson."""
