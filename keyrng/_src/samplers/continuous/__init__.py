"""Samplers of real numbers."""
