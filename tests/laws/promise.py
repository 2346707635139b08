"""The accuracy that the manual promises, from which the tests take their bounds."""

TOTAL_VARIATION = 1e-4

PART_OF_NEGATIVE_BINOMIAL = TOTAL_VARIATION / 4
"""Its distance is the sum of those of gamma, of the rate, of the rate's cells and of Poisson."""
