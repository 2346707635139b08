"""NumPy's `Generator` and `RandomState` as immutable keys, for use under `jit`, `vmap` and `scan`.

The installed NumPy does the drawing, so the numbers are its own for every method and version.
"""

import dataclasses
import functools
import io
import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from keyrng._src.arguments import FLOATS, INTEGERS, as_exact_dtype, as_real, is_traced
from keyrng.compat._bridge import Layout, any_traced, needs_callback, on_host, words_layout
from keyrng.compat._float_mode import ieee_arithmetic
from keyrng.compat._inputs import FLOAT32, require_single, require_type
from keyrng.compat._numpy_methods import INTEGER_METHODS, PARAMETERS, STATIC_NAMES, stand_in

__all__ = ["Key", "draw", "generator", "key"]

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_RESULT_TYPES = (*FLOATS, *INTEGERS, np.dtype(bool))
_INTEGER_BYTES = 16  # PCG64's state is the widest

_NumPyGenerator = np.random.Generator | np.random.RandomState


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Key:
    """The state of a NumPy generator, as an immutable pytree. Make one with `key`.

    Attributes:
        words: The state, as uint32.
        bit_generator: The name of the source of bits, such as "PCG64".
        is_legacy: Whether it is a `RandomState`.

    Examples:
        >>> from keyrng.compat import numpy
        >>> numpy.key(np.random.RandomState(7)).bit_generator
        'MT19937'
    """

    words: Any
    bit_generator: str = dataclasses.field(metadata={"static": True})
    is_legacy: bool = dataclasses.field(metadata={"static": True})


def key(rng: Any) -> Key:
    """Make a key that carries on where a NumPy generator stands. The generator is not changed.

    Args:
        rng: A `Generator` or a `RandomState` over one of NumPy's own bit generators, or the module
            `np.random` for the global state that `np.random.seed` sets.

    Returns:
        The key for that generator's next draw.

    Examples:
        >>> from keyrng.compat import numpy
        >>> key = numpy.key(np.random.RandomState(0))
        >>> print(numpy.draw(key, "rand", 2, as_dtype="float32")[0])
        [0.5488135  0.71518934]
    """
    if not (isinstance(rng, _NumPyGenerator) or rng is np.random):
        raise TypeError(
            "rng must be a NumPy generator, such as np.random.default_rng(seed) or "
            f"np.random.RandomState(seed), whose streams differ; got {rng!r}"
        )
    state = _state_of(rng)
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise TypeError(
            f"rng must draw from one of {', '.join(_BIT_GENERATORS)}; got {state['bit_generator']}"
        )
    is_legacy = not isinstance(rng, np.random.Generator)
    return Key(jnp.asarray(_packed(state)), state["bit_generator"], is_legacy)


def generator(key: Key) -> _NumPyGenerator:
    """Make a NumPy generator that carries on where a key stands.

    A key does not hold the seed sequence, so do not `spawn` from the result.

    Args:
        key: A key that is not traced.

    Returns:
        A new `Generator` or `RandomState`, as the key was made from.

    Examples:
        >>> from keyrng.compat import numpy
        >>> numpy.generator(numpy.key(np.random.RandomState(0))).randint(10, size=3).tolist()
        [5, 0, 3]
    """
    _state_layout(key)
    if is_traced(key.words):
        raise TypeError("key must be known to make a generator; return it from jit first")
    rng = _new_generator(key.bit_generator, key.is_legacy)
    state = _unpacked(np.asarray(key.words), _state_of(rng))
    if not np.asarray(key.words).any():  # a method that rejects might never end
        raise ValueError("key holds a state that no seed leads to; make it with numpy.key")
    if isinstance(rng, np.random.Generator):
        rng.bit_generator.state = state
    else:
        rng.set_state(state)
    return rng


def draw(
    key: Key, method: str, /, *args: Any, as_dtype: DTypeLike | None = None, **kwargs: Any
) -> tuple[jax.Array, Key]:
    """Call a drawing method of the key's generator. The result has no gradient.

    `shuffle` returns a shuffled copy, and `bytes` an array of uint8.

    Args:
        key: The generator's key.
        method: The name of the method, such as "normal", "integers" or "permutation".
        *args: Its arguments. Those that describe the distribution may be traced, and Python
            numbers keep all 64 bits. Sizes, axes and options are static.
        as_dtype: The dtype to cast the result to after drawing. With x64 off, a 64-bit result
            needs it. NumPy's own `dtype=` selects another stream.
        **kwargs: Further arguments of the method.

    Returns:
        The values, and the next key.

    Examples:
        >>> from keyrng.compat import numpy
        >>> key = numpy.key(np.random.default_rng(7))
        >>> y, key = numpy.draw(key, "normal", 0.1, 2.0, size=3, as_dtype="float32")
        >>> print(y)
        [ 0.10246031  0.69749105 -0.44827572]
    """
    state = _state_layout(key)
    call, parameters = _parse(key, method, args, kwargs)
    cast = None if as_dtype is None else as_exact_dtype(as_dtype, _RESULT_TYPES, FLOAT32)
    if needs_callback(key, parameters):
        output = _result_layout(call.rehearse(key, parameters), cast, method)
        values, words = on_host(call, [output, state], key, parameters)
    else:
        rng = generator(key)
        with ieee_arithmetic():
            drawn = call.run(rng, {name: np.asarray(x)[()] for name, x in parameters.items()})
            _store(drawn, out := np.empty(*_result_layout(drawn, cast, method)))
        values, words = jax.device_put((out, _packed(_state_of(rng))))
    return values, dataclasses.replace(key, words=words)


@dataclasses.dataclass(frozen=True)
class _Call:
    """A method with its static arguments. It compares by value, so that JAX compiles it once."""

    method: str
    positional: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]

    def run(self, rng: _NumPyGenerator, parameters: Mapping[str, Any]) -> np.ndarray:
        def resolved(argument: Any) -> Any:
            return parameters[argument.name] if isinstance(argument, _Slot) else argument

        if self.method == "shuffle":
            parameters = {name: np.array(x) for name, x in parameters.items()}
        keywords = {name: resolved(argument) for name, argument in self.keywords}
        result = getattr(rng, self.method)(*map(resolved, self.positional), **keywords)
        if self.method == "bytes":
            return np.frombuffer(result, np.uint8)
        return np.asarray(parameters["x"] if self.method == "shuffle" else result)

    def rehearse(self, key: Key, parameters: Mapping[str, Any]) -> np.ndarray:
        """A result of the right shape and dtype, from another generator."""
        call = self
        if any_traced(parameters):
            # The stand-in for a traced count may be too few to pick from.
            if self.method == "choice":
                call = self._with_replacement()
            parameters = {name: stand_in(self.method, name, parameters) for name in parameters}
        with ieee_arithmetic():
            known = {name: np.asarray(x)[()] for name, x in parameters.items()}
            return call.run(_new_generator(key.bit_generator, key.is_legacy), known)

    def _with_replacement(self) -> "_Call":
        if len(self.positional) > 2:
            return _Call(
                "choice", (*self.positional[:2], True, *self.positional[3:]), self.keywords
            )
        return _Call("choice", self.positional, (*self.keywords, ("replace", True)))

    def __call__(self, out: np.ndarray, state: np.ndarray, key: Key, parameters: Any) -> None:
        rng = generator(key)
        _store(self.run(rng, parameters).reshape(-1), out)
        state[:] = _packed(_state_of(rng))


@dataclasses.dataclass(frozen=True)
class _Slot:
    """The place of a parameter among the arguments of a call."""

    name: str


def _parse(
    key: Key, method: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]
) -> tuple[_Call, dict[str, Any]]:
    """Separate the parameters, which reach NumPy as operands, from the static arguments."""
    owner = np.random.RandomState if key.is_legacy else np.random.Generator
    if not (isinstance(method, str) and method in PARAMETERS and hasattr(owner, method)):
        known = ", ".join(name for name in sorted(PARAMETERS) if hasattr(owner, name))
        raise ValueError(f"method must be one of {owner.__name__}'s: {known}; got {method!r}")
    names, parameters = PARAMETERS[method], {}

    def static(name: str, value: Any) -> Any:
        # Such as high=2**64. Any other method takes it as a float.
        is_wide = method in INTEGER_METHODS and type(value) is int and not -(2**63) <= value < 2**63
        if name in names and name not in STATIC_NAMES and value is not None and not is_wide:
            parameters[name] = as_real(value, name)
            return _Slot(name)
        if any_traced(value):
            raise TypeError(f"{name} of {method} must be known at trace time; make it static")
        if name == "out" and value is not None:
            raise TypeError("out is not supported, since JAX arrays are immutable; use the result")
        if isinstance(value, list | tuple | np.ndarray | jax.Array):
            return tuple(np.asarray(value).tolist()) if np.ndim(value) else np.asarray(value).item()
        return value

    labels = [*names, *(f"argument {number + 1}" for number in range(len(names), len(args)))]
    positional = tuple(map(static, labels, args))
    keywords = tuple((name, static(name, value)) for name, value in kwargs.items())
    return _Call(method, positional, keywords), parameters


def _result_layout(drawn: np.ndarray, cast: np.dtype | None, method: str) -> Layout:
    available = jax.dtypes.canonicalize_dtype(drawn.dtype)
    if cast is None and available != drawn.dtype:
        raise ValueError(
            f'{method} gives {drawn.dtype}, which needs 64-bit mode: pass as_dtype="{available}" '
            'to cast after drawing, or call jax.config.update("jax_enable_x64", True)'
        )
    return Layout(drawn.shape, drawn.dtype if cast is None else cast)


def _store(drawn: np.ndarray, out: np.ndarray) -> None:
    if out.dtype.kind in "iu" and out.dtype != drawn.dtype and drawn.size:
        limits = np.iinfo(out.dtype)
        for end in drawn.min().item(), drawn.max().item():
            if not (math.isfinite(end) and limits.min <= int(end) <= limits.max):
                raise ValueError(f"NumPy drew {end}, which as_dtype={out.dtype} cannot hold")
    out[...] = drawn


def _state_layout(key: Key) -> Layout:
    require_type(key, Key, "key", "numpy.key")
    layout = words_layout(_word_count(key.bit_generator, key.is_legacy))
    require_single(key.words, layout.shape, "key")
    return layout


@functools.cache
def _word_count(bit_generator: str, is_legacy: bool) -> int:
    return _packed(_state_of(_new_generator(bit_generator, is_legacy))).size


def _new_generator(bit_generator: str, is_legacy: bool) -> _NumPyGenerator:
    bits = getattr(np.random, bit_generator)(0)
    return np.random.RandomState(bits) if is_legacy else np.random.Generator(bits)


def _state_of(rng: Any) -> dict[str, Any]:
    if isinstance(rng, np.random.Generator):
        return dict(rng.bit_generator.state)
    return rng.get_state(legacy=False)


def _bytes_of(field: Any) -> bytes:
    if isinstance(field, int):
        return field.to_bytes(_INTEGER_BYTES, "little")
    return b"" if isinstance(field, str) else np.asarray(field).tobytes()


def _packed(state: dict[str, Any]) -> np.ndarray:
    """The numbers of a state dictionary, in the alphabetical order of their names."""
    return np.frombuffer(b"".join(map(_bytes_of, jax.tree.leaves(state))), np.uint32)


def _unpacked(words: np.ndarray, template: dict[str, Any]) -> dict[str, Any]:
    stream = io.BytesIO(words.tobytes())

    def read(field: Any) -> Any:
        data = stream.read(len(_bytes_of(field)))
        if isinstance(field, np.ndarray):
            return np.frombuffer(data, field.dtype)
        if isinstance(field, float):
            return np.frombuffer(data).item()
        return int.from_bytes(data, "little") if isinstance(field, int) else field

    return jax.tree.map(read, template)
