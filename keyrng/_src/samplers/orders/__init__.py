"""Samplers of random orders."""
