"""Arithmetic that laws and samplers share. Nothing here is random."""
