"""Checks that turn what users pass into clean values, or raise an error that says what to do."""

from keyrng._arguments.dtypes import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    UNSIGNED,
    as_dtype,
    as_float_dtype,
    working_dtype,
)
from keyrng._arguments.integers import as_integer, as_wide, as_words
from keyrng._arguments.shapes import Shape, ShapeLike, as_axis, as_shape, result_shape, static_size
from keyrng._arguments.values import (
    Numbers,
    Parameter,
    as_floats,
    as_real,
    known_value,
    require,
    require_choice,
)
from keyrng._jax_internals.types import is_traced

__all__ = [
    "COMPLEX",
    "FLOATS",
    "INTEGERS",
    "UNSIGNED",
    "Numbers",
    "Parameter",
    "Shape",
    "ShapeLike",
    "as_axis",
    "as_dtype",
    "as_float_dtype",
    "as_floats",
    "as_integer",
    "as_real",
    "as_shape",
    "as_wide",
    "as_words",
    "is_traced",
    "known_value",
    "require",
    "require_choice",
    "result_shape",
    "static_size",
    "working_dtype",
]
