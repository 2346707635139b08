"""Samplers of bits, integers and counts."""
