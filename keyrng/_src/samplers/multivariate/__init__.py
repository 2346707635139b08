"""Samplers of vectors and matrices."""
