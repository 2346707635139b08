"""How a sampler is described to the contract suite. test_contract.py says how to add one."""

import functools
import importlib
import inspect
import pkgutil
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import keyrng
from tests.samplers import cases as case_modules
from tests.samplers.bounds import PROMISE, Bound, published
from tests.support import IMPLS, impl_for

FLOATS = ("float32", "float64", "bfloat16", "float16")
FORMULA_FUNCTIONS = {
    "log": lambda x: np.log(np.maximum(x, 1e-308)),
    "min": np.minimum,
    "smallest": np.min,
    "sqrt": np.sqrt,
    "trace": np.trace,
}
"""What a formula in the table of bounds may call."""


class Projection(NamedTuple):
    """A function from a NumPy array of draws to one scalar per draw, and its distribution."""

    function: Callable
    distribution: Any
    scale: float = 1.0
    """Rounding the draws moves the scalar by at most eps * (|scalar| + scale)."""


@dataclass(frozen=True, eq=False)
class Case:
    """One setting of the parameters that are passed at run time.

    Python numbers and lists become 32-bit arrays, or 64-bit ones beside a 64-bit dtype. So write
    2.0 for a float and 2 for an integer. NumPy values keep their dtype.
    """

    name: str
    parameters: dict[str, Any] = field(default_factory=dict)
    dtypes: Sequence[str] | None = None
    """Those of the sampler's dtypes that the case suits, if not all."""


@dataclass(frozen=True, eq=False)
class Sampler:
    """A sampler's call, distribution and cases. The callables get parameters by keyword."""

    name: str
    """The function's name in keyrng."""
    distribution: Callable
    """`distribution(**parameters)`: a frozen SciPy distribution, or a list of `Projection`.
    Anything with `cdf`, `ppf` and `support` will do, and is discrete if it also has `pmf`."""
    cases: Sequence[Case] = (Case("standard"),)
    """The first should be ordinary, and suit every dtype."""
    dtypes: Sequence[str] = FLOATS
    """The first is used for the transformations."""
    invalid: Sequence[dict[str, Any]] = ()
    """Changes to the first case that make it invalid. The error must name a changed parameter."""
    on_invalid: Callable = lambda **parameters: np.nan
    """What invalid traced parameters give."""
    limits: Sequence[tuple[dict[str, Any], Any]] = ()
    """Changes to the first case, at the edge of the domain, each with the one value they give."""
    differentiable: Sequence[str] = ()
    """The parameters in which the draws have an unbiased derivative."""
    holds: Callable | None = None
    """`holds(draws, **parameters)`: what must be true beyond the distribution's closed support."""
    static: dict[str, Any] = field(default_factory=dict)
    """Further keywords of the call, which are fixed at compile time."""
    call: Callable | None = None
    """`call(random, key, shape, dtype, **parameters)`, if passing these by keyword will not do.
    `random` is the module. The result has `shape` as its leading axes, and one draw at each place.
    If it takes `offset`, that is tested."""
    variant: str = ""
    """Tells apart several descriptions of one function."""
    elementwise: bool = True
    """Whether draw i depends only on the key, i and its own parameters, which broadcast."""
    symbolic: bool = True
    """Whether `shape` may be symbolic in an export."""
    has_kernel: bool = True
    """If not, the backend only supplies draws that other samplers test, so jnp, which is slow to
    compile, is run with Philox in 32 and 64 bits only."""
    is_transformed: bool = True
    """False where another variant takes the same code through transformations and compilers."""
    size: int = 2**18
    """The number of draws that a distribution is tested on."""
    with_both_generators: Sequence[str] = ()
    """Further dtypes, beside the first, that both generators are tested in."""
    module: Any = keyrng
    """Where the function is found."""
    manual: Path = PROMISE
    """The page whose table of bounds has the function's row."""

    def __str__(self):
        return f"{self.name}-{self.variant}" if self.variant else self.name

    @property
    def keywords(self):
        return inspect.signature(getattr(self.module, self.name)).parameters

    @property
    def has_offset(self):
        return "offset" in (inspect.signature(self.call).parameters if self.call else self.keywords)

    def draw(self, key, parameters, shape, dtype, **options):
        if self.call:
            return self.call(self.module, key, shape, np.dtype(dtype), **parameters, **options)
        options |= {"dtype": dtype} if "dtype" in self.keywords else {}
        return getattr(self.module, self.name)(
            key, shape=shape, **parameters, **self.static, **options
        )

    @functools.cached_property
    def compiled(self):
        """`draw`, compiled once for all cases."""
        return jax.jit(self.draw, static_argnums=(2, 3))

    def projections(self, parameters):
        """The distributions to test. A function of None stands for the draws themselves."""
        distribution = self.distribution(**widened(parameters))
        return distribution if isinstance(distribution, list) else [Projection(None, distribution)]

    @property
    def bound(self):
        bounds = published(self.manual)
        return bounds.get((self.name, self.variant), bounds.get((self.name, ""), Bound()))

    def tolerance(self, x, **parameters):
        return eval(self.bound.drift, {**FORMULA_FUNCTIONS, "x": x, **parameters})

    def cases_for(self, dtype):
        return [case for case in self.cases if dtype in (case.dtypes or self.dtypes)]

    def settings(self):
        """(dtype, generator): the first dtype meets both generators, and each other its own."""
        for dtype in self.dtypes:
            has_both = dtype in (self.dtypes[0], *self.with_both_generators)
            yield from ((dtype, impl) for impl in (IMPLS[::-1] if has_both else [impl_for(dtype)]))


class Trial(NamedTuple):
    """One case in one dtype with one generator."""

    sampler: Sampler
    case: Case
    dtype: str
    impl: str

    def __str__(self):
        return f"{self.sampler}/{self.case.name}/{self.dtype}/{self.impl}".replace(" ", "_")

    @property
    def parameters(self):
        return as_arrays(self.case.parameters, self.dtype)

    def draws(self):
        """The seeded draws on the current backend, as a NumPy array."""
        with precision_for(self.dtype):
            key = keyrng.key(zlib.crc32(str(self).encode()), self.impl)
            shape = (self.sampler.size,)
            return np.asarray(self.sampler.compiled(key, self.parameters, shape, self.dtype))


def precision_for(dtype):
    """A context that turns x64 on for 64-bit dtypes only."""
    return jax.enable_x64(np.dtype(dtype).itemsize == 8)


def as_arrays(parameters, dtype):
    def as_array(value):
        array = np.asarray(value)
        if isinstance(value, np.ndarray | np.generic) or np.dtype(dtype).itemsize == 8:
            return array
        return np.asarray(value, {"f": np.float32, "i": np.int32}.get(array.dtype.kind))

    return {name: as_array(value) for name, value in parameters.items()}


def is_float(array):
    return jax.dtypes.issubdtype(array.dtype, np.floating)


def widened(parameters):
    """The parameters as the sampler saw them, with floats in float64 for SciPy."""
    return {
        name: (value.astype(np.float64) if is_float(value) else value)[()]
        for name, value in parameters.items()
    }


@functools.cache
def families():
    """The `SAMPLERS` of each module in cases/, by the module's name."""
    names = (module.name for module in pkgutil.iter_modules(case_modules.__path__))
    return {
        name: importlib.import_module(f"{case_modules.__name__}.{name}").SAMPLERS for name in names
    }
