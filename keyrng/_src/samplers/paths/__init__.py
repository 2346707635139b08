"""Samplers of random functions of time."""
