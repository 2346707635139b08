"""Arguments as users give them, checked and turned into operands for the bridge."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from keyrng._src.arguments import (
    FLOATS,
    SMALL_FLOATS,
    SMALL_INTEGERS,
    as_exact_dtype,
    as_floats,
    as_integer,
    as_real,
    is_traced,
)
from keyrng._src.numerics.wide import to_wide
from keyrng.compat._float_mode import ieee_arithmetic

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
FLOAT_TYPES = (FLOAT32, FLOAT64)
INDEX_TYPES = (np.dtype(np.int32), np.dtype(np.int64))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Seed:
    """A 64-bit integer that passes through `jit`, `vmap` and `scan` whole, even with x64 off.

    Make one with `Seed.of(n)`, and give it wherever `keyrng.compat` takes an integer seed or node
    key. `int(seed)` is its value, from 0 to 2**64 - 1.

    Attributes:
        words: The low and the high 32 bits.

    Examples:
        >>> from keyrng.compat import Seed, knok
        >>> int(jax.jit(knok.key)(Seed.of(2**40)))
        1099511627776
    """

    words: Any  # uint32[2], low first

    @classmethod
    def of(cls, value: Any) -> "Seed":
        """Wrap an integer.

        Args:
            value: From -2**63 to 2**64 - 1. A negative one wraps around, as in C.

        Returns:
            The seed.
        """
        return as_seed(value, "value")

    def __index__(self) -> int:
        return from_words(self.words)


def to_words(value: int | jax.Array) -> Any:
    """The words of `to_wide`, low first, which is how stored seeds and keys hold them."""
    return to_wide(value)[::-1].copy()


def from_words(words: Any) -> int:
    """The unsigned integer that has these low and high words."""
    low, high = np.asarray(words).tolist()
    return high << 32 | low


def signed(value: int) -> int:
    """The int64 that equals `value` mod 2**64."""
    return (value + 2**63) % 2**64 - 2**63


def as_known_integer(value: Any, name: str, lowest: int, highest: int) -> int:
    """Check an integer that is known at trace time."""
    if is_traced(value):
        raise TypeError(f"{name} must be known at trace time; make it a static argument of jit")
    if isinstance(value, bool):
        raise TypeError(f"{name} must be one integer, got {value!r}")
    number = int(as_integer(value, name, "one integer"))
    if not lowest <= number <= highest:
        raise ValueError(f"{name} must be from {lowest} to {highest}, got {number}")
    return number


def as_seed(value: Any, name: str, lowest: int = -(2**63), highest: int = 2**64 - 1) -> Seed:
    """Check an integer of up to 64 bits. The range is checked unless the value is traced."""
    if isinstance(value, Seed):
        require_single(value.words, (2,), name)
        return value
    if not is_traced(value):
        words = to_words(as_known_integer(value, name, lowest, highest))
        words.setflags(write=False)
        return Seed(words)
    require_single(value, (), name)
    return Seed(to_words(as_integer(value, name)))


def as_count(value: Any, name: str) -> Seed:
    """Check a position or a number of runs. The emulation reads it with `read_count`."""
    return as_seed(value, name, 0, 2**63 - 1)


def read_count(words: Any, name: str) -> int:
    """The value of a count, which could not be checked earlier if it was traced."""
    return as_known_integer(signed(from_words(words)), name, 0, 2**63 - 1)


def as_scalar(value: Any, name: str, dtype: np.dtype = FLOAT32) -> Any:
    """Check a real parameter and round it to `dtype`.

    A traced float stays as it is, for the emulation to round: XLA would flush subnormals.
    """
    scalar = as_real(value, name)
    require_single(scalar, (), name)
    if not is_traced(scalar):
        return _rounded(np.asarray(scalar), name, dtype)
    if jnp.issubdtype(scalar.dtype, jnp.floating):
        return scalar
    return scalar.astype(jax.dtypes.canonicalize_dtype(dtype))


def as_double(value: Any, name: str) -> Any:
    """`as_scalar` in float64, which a known value keeps even with x64 off."""
    return as_scalar(value, name, FLOAT64)


def as_flag(value: Any, name: str) -> bool:
    """Check an option that is on or off."""
    if is_traced(value):
        raise TypeError(f"{name} must be known at trace time; make it a static argument of jit")
    if np.ndim(value) or value not in (False, True):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def as_tensor(value: Any, name: str) -> Any:
    """Check an operator's input. Python numbers and lists count as float32, traced or not."""
    own_dtype = getattr(value, "dtype", None)
    if isinstance(own_dtype, np.dtype) and own_dtype in SMALL_FLOATS + SMALL_INTEGERS:
        raise TypeError(f"{name} has dtype {own_dtype}, which has no known stream; cast it first")
    array = as_real(value, name)
    is_python_number = getattr(value, "weak_type", False) and array.ndim == 0
    has_own_dtype = own_dtype is not None and not is_python_number
    return array if has_own_dtype else _rounded(array, name, FLOAT32)


def as_float_tensor(value: Any, name: str) -> Any:
    """`as_tensor`, where integers and booleans count as float32 too."""
    array = as_tensor(value, name)
    return array if array.dtype in FLOATS else _rounded(array, name, FLOAT32)


def _rounded(array: Any, name: str, dtype: np.dtype) -> Any:
    with ieee_arithmetic():
        return as_floats(array, name, dtype)


def inherited_dtype(array: Any, name: str, allowed: tuple[np.dtype, ...]) -> np.dtype:
    """Check the dtype of an input that passes it on to the output."""
    try:
        return as_exact_dtype(array.dtype, allowed, FLOAT32)
    except (TypeError, ValueError) as error:
        raise type(error)(f"the output takes the dtype of {name}, but {error}") from None


def require_type(value: Any, expected: type, name: str, maker: str) -> None:
    """Refuse the key or the options of another runtime."""
    if not isinstance(value, expected):
        got = f"{type(value).__module__}.{type(value).__name__}"
        raise TypeError(f"{name} must come from keyrng.compat.{maker}, got a {got}")


def require_single(array: Any, shape: tuple[int, ...], name: str) -> None:
    """Refuse a batch where one value, stored with this shape, is expected."""
    if array.shape != shape:
        batch = array.shape[: array.ndim - len(shape)]
        raise ValueError(f"{name} must be a single value, got shape {batch}; use jax.vmap for many")
