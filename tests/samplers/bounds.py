"""The manual's table of bounds, which is where the contract suite gets its tolerances."""

import functools
import re
from typing import NamedTuple

from tests.support import ROOT

PROMISE = ROOT / "docs/reproducibility.md"
HEAD = "| Sampler | Drift, in ε | Borderline draws in 100,000 |\n|---|---|--:|\n"


class Bound(NamedTuple):
    """How far the draws may differ between backends. A sampler without a row has the same bits."""

    drift: str = "0"
    """In units of the dtype's eps: a formula in the value `x` and the sampler's parameters."""
    borderline: float = 0.0
    """The fraction of draws that may differ altogether."""


@functools.cache
def published(page):
    """The page's bounds by (sampler, variant). A row names variants so: `choice` (weighted)."""
    bounds = {}
    for row in page.read_text().split(HEAD)[1].split("\n\n")[0].splitlines():
        samplers, drift, borderline = (cell.strip() for cell in row.strip("|").split("|"))
        bound = Bound(
            "0" if drift == "none" else drift.strip("`"),
            0.0 if borderline == "none" else int(borderline) / 10**5,
        )
        for name, variants in re.findall(r"`(\w+)`(?: \((.*?)\))?", samplers):
            for variant in variants.split(", "):
                assert (name, variant) not in bounds, f"{page.name} has two bounds for {name}"
                bounds[name, variant] = bound
    return bounds
