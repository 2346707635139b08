"""`truncated`: the laws of other samplers, on an interval."""
