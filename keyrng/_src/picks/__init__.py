"""Weighted picks: `categorical`, `choice` and `resample`, and the row operations behind them."""
