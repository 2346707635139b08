"""JAX's treatment of the dtypes that users ask for."""

import numpy as np
from jax._src import dtypes


def available_dtype(dtype: np.dtype) -> np.dtype:
    """What JAX gives for this dtype, with its warning or error if 64-bit mode is off."""
    return dtypes.check_and_canonicalize_user_dtype(dtype)
