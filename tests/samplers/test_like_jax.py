"""Each sampler beside the installed `jax.random`, on generated arguments.

Whatever JAX accepts, keyrng accepts with the same shape and dtype, whether the parameters are known
or traced. Calls are only traced, which runs every check and compiles nothing.
"""

import inspect
import warnings
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keyrng
from tests.support import jax_samplers

INF = np.inf
FROM_ZERO = (2.0, 0.5, 1e-40, 0.0, 1e30, INF)
POSITIVE = (2.0, 0.5, 1e-40, 1e30, INF)
CHANCES = (0.25, 1.0, 0.0, 1e-40, 1 + 1e-7)
FLOATS = (None, float, "float32", jnp.bfloat16, np.float16, "float64", jnp.float8_e4m3fn)
INTEGERS = (None, int, "int32", np.uint8, "int64", jnp.int4)
COMPLEX = {"normal", "lognormal", "orthogonal", "rademacher"}


class Call(NamedTuple):
    """A sampler's array parameters, each with meaningful values of one element or vector."""

    parameters: dict
    dtypes: tuple = FLOATS
    options: dict = {}  # noqa: RUF012
    """Static arguments, each with its choices."""


CALLS = {
    **dict.fromkeys(["cauchy", "exponential", "laplace", "logistic", "maxwell"], Call({})),
    "normal": Call({}),
    "gumbel": Call({}, options={"mode": (None, "low", "high")}),
    "bits": Call({}, (None, "uint8", np.uint16, "uint32", "uint64")),
    "rademacher": Call({}, (*FLOATS, int, "int8", "int64", jnp.int4)),
    "uniform": Call({"minval": (0.0, -1.0), "maxval": (1.0, 3.0)}),
    "bernoulli": Call({"p": CHANCES[:-1]}),
    "randint": Call({"minval": (0.0, 3.0), "maxval": (3.0, 7.0)}, INTEGERS),
    "gamma": Call({"a": FROM_ZERO}),
    "loggamma": Call({"a": FROM_ZERO}),
    "chisquare": Call({"df": FROM_ZERO}),
    "beta": Call({"a": FROM_ZERO, "b": (1.0, 3.0)}),
    "dirichlet": Call({"alpha": ([1, 2, 3], [0, 1e-38, 2e-38], [0.5, 0.5, -1e-8])}),
    "t": Call({"df": POSITIVE}),
    "f": Call({"dfnum": POSITIVE, "dfden": POSITIVE}),
    "generalized_normal": Call({"p": POSITIVE}),
    "ball": Call({"p": POSITIVE}, options={"d": (1, 2, np.int64(5))}),
    "pareto": Call({"b": FROM_ZERO}),
    "rayleigh": Call({"scale": FROM_ZERO}),
    "weibull_min": Call({"scale": FROM_ZERO, "concentration": FROM_ZERO}),
    "triangular": Call({"left": (0.0, 1.0), "mode": (1.0, 2 + 2e-7), "right": (2.0, 5.0)}),
    "geometric": Call({"p": CHANCES}, INTEGERS),
    "lognormal": Call({"sigma": (*FROM_ZERO, -1.0)}),
    "double_sided_maxwell": Call({"loc": (0.0, -1.0), "scale": (*FROM_ZERO, -1.0)}),
    "wald": Call({"mean": FROM_ZERO}),
    "truncated_normal": Call({"lower": (0.0, 1.0, -INF), "upper": (1.0, 9.0, INF)}),
    "multivariate_normal": Call(
        {"mean": ([0, 1], [-INF, 0]), "cov": ([[2, 1], [1, 2]], [[1, 1e-8], [0, 1]])},
        options={"method": ("cholesky", "eigh", "svd")},
    ),
    "orthogonal": Call({}, options={"n": (1, 3), "m": (None, 2)}),
    "poisson": Call({"lam": (3.0, 0.0, 1e-40, 7.0)}, INTEGERS),
    "binomial": Call({"n": (5.0, 0.0, 6.5), "p": CHANCES}),
    "multinomial": Call({"n": (5.0, 0.0), "p": ([1, 0, 0], [0.5, 0.5, -1e-8], [1, 2, 3])}),
    "categorical": Call({"logits": ([0, 1, 2], [-INF, 0, 1e9])}),
    "choice": Call({"a": ([4, 5, 6, 7, 8, 9],)}, options={"replace": (True, False)}),
    "permutation": Call({"x": ([4, 5, 6],)}, options={"independent": (False, True)}),
}
FORMS = {
    "Python": lambda x: x.tolist() if x.ndim == 0 else x,
    "NumPy float64": lambda x: x[()],
    "NumPy float32": lambda x: x.astype(np.float32),
    "JAX": lambda x: jax.device_put(x.astype(np.float32)),
    "whole": lambda x: x.astype(np.int32) if (x == np.floor(x.clip(-99, 99))).all() else x,
}
# JAX computes these in the dtype of their parameters, and so ignores the one that it is asked for.
PROMOTING = {"ball", "double_sided_maxwell", "generalized_normal", "multivariate_normal"}
PROMOTING |= {"weibull_min"}


@st.composite
def arguments_for(draw, name):
    def pick(choices):
        return draw(st.sampled_from(list(choices)))

    call, keywords = CALLS[name], inspect.signature(getattr(jax.random, name)).parameters
    parameters = {}
    for parameter, values in call.parameters.items():
        value, batch = np.array(pick(values), np.float64), pick([(), (), (1,), (2,)])
        # JAX aligns an array of powers with a point's coordinates, which gives no ball.
        batch = () if name == "ball" else batch
        parameters[parameter] = pick(FORMS.values())(
            np.array(np.broadcast_to(value, batch + value.shape))
        )
    options = {option: pick(choices) for option, choices in call.options.items()}
    if "shape" in keywords and (name == "randint" or draw(st.booleans())):
        options["shape"] = pick([(2,), (), [4, 2], (0, 2), (2, 3), np.array([2])])
    if name == "uniform":
        # JAX reshapes bounds with more axes than `shape`, and finds a misfit only on compiling.
        options["shape"] = pick([(2,), [4, 2], (0, 2)])
    if "dtype" in keywords:
        options["dtype"] = pick(call.dtypes + (("complex64",) if name in COMPLEX else ()))
    return parameters, options


def types_by(module, name, parameters, options):
    """The result's shape and dtype, with known parameters and with traced ones."""
    sampler, key = getattr(module, name), keyrng.key(0)
    known = jax.eval_shape(lambda key: sampler(key, **parameters, **options), key)
    traced = jax.eval_shape(lambda key, given: sampler(key, **given, **options), key, parameters)
    return [(result.shape, result.dtype) for result in (known, traced)]


def expected_types(name, parameters, options):
    """JAX's, with the differences that the docs list."""
    types = types_by(jax.random, name, parameters, options)
    if name in PROMOTING and (name != "multivariate_normal" or options["dtype"] is not None):
        asked = jax.dtypes.canonicalize_dtype(options["dtype"] or float)
        types = [(shape, asked) for shape, _ in types]
    if name == "double_sided_maxwell" and not len(options.get("shape", ())):
        # JAX repeats the parameters' axes if `shape` is empty.
        types = [(shape[len(shape) // 2 :], dtype) for shape, dtype in types]
    if name == "choice" and 0 in options.get("shape", ()):
        # JAX 0.10 drops the axes of the entries from an empty result.
        shape = (*options["shape"], *np.shape(parameters["a"])[1:])
        types = [(shape, dtype) for _, dtype in types]
    return types


def compare(name, data):
    parameters, options = data.draw(arguments_for(name))
    with (
        jax.enable_x64(data.draw(st.booleans(), label="x64")),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Explicitly requested dtype")
        try:
            expected = expected_types(name, parameters, options)
        except Exception:
            return False
        assert types_by(keyrng, name, parameters, options) == expected
    return True


def test_every_sampler_of_jax_is_compared():
    assert CALLS.keys() >= set(jax_samplers())


@pytest.mark.thorough
@pytest.mark.parametrize("name", CALLS)
def test_what_jax_accepts_is_accepted_with_its_shape_and_dtype(name):
    accepted = []

    @settings(max_examples=20)
    @given(st.data())
    def run(data):
        accepted.append(compare(name, data))

    run()
    assert sum(accepted) >= 3, "JAX refused nearly all of the calls"
