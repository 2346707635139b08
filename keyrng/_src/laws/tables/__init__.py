"""The coefficients that the scripts `tools/fit_*.py` write."""
