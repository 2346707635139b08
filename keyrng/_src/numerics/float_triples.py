"""Sums of three floats, which hold a number beside a far smaller one that has a pair's digits."""

from typing import NamedTuple

import jax

from keyrng._src.numerics.float_pairs import two_sum


class Triple(NamedTuple):
    """Each part is below the last digit of the one before, so `high` has the sum's sign."""

    high: jax.Array
    middle: jax.Array
    low: jax.Array

    def plus(self, number: jax.Array) -> "Triple":
        """The sum. Whatever would need a fourth part is rounded off."""
        high, rest = two_sum(self.high, number)
        middle, low = two_sum(rest, self.middle)
        high, middle = two_sum(high, middle)
        return Triple(high, *two_sum(middle, low + self.low))
