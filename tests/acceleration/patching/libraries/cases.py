"""For each patch of a library, an ordinary use of that library which reaches it."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field

import jax
import numpy as np

from keyrng._src.acceleration.patching import Reason

NUMPYRO = "numpyro.distributions"
TFP = "tensorflow_probability.substrates.jax.distributions"
SHARES = np.float32([0.5, 0.25, 0.25])


@dataclass(frozen=True)
class Case:
    name: str
    patch: str
    """The end of the patch's dotted name."""
    make: Callable
    """From the parameters to the library's object."""
    sample: Callable
    """From that object, a key and a shape to the draws."""
    parameters: dict
    """Python numbers that stay valid when they are rounded down, and NumPy vectors."""
    differentiable: tuple = ()
    """The parameters in which the draws move smoothly."""
    odd: tuple = ()
    """Changes to the parameters, valid or not, that must fare as they do in the library."""
    left: dict = field(default_factory=dict)
    """The uses that the library serves itself, by their names, each with the reason."""
    lenient: tuple = ()
    """The uses that have a right answer, which keyrng gives although the library fails."""
    is_quick: bool = field(default=False, kw_only=True)


def from_module(module, name):
    """A class or function of a library, which is imported only when that is called."""
    return lambda *args, **named: getattr(importlib.import_module(module), name)(*args, **named)


def numpyro(name, patch, parameters, *more, make=None, **named):
    def sample(distribution, key, shape):
        return distribution.sample(key, shape)

    make = make or from_module(NUMPYRO, name)
    title = f"NumPyro {name}({', '.join(parameters)})"
    return Case(title, patch, make, sample, parameters, *more, **named)


def tfp(name, patch, parameters, *more, **named):
    def sample(distribution, key, shape):
        return distribution.sample(shape, key)

    title = f"TFP {name}({', '.join(parameters)})"
    return Case(title, patch, from_module(TFP, name), sample, parameters, *more, **named)


def blackjax(name, patch, **named):
    def sample(weights, key, shape):
        (count,) = shape
        return from_module("blackjax.smc.resampling", name)(key, weights, count)

    odd = ({"weights": [0.5, 0.5]}, {"weights": np.int32([0, 1])})
    parameters = {"weights": SHARES}
    named["left"] = dict.fromkeys(("a batch", "an object made by vmap"), Reason.SHAPE)
    return Case(
        f"BlackJAX {name}", patch, lambda weights: weights, sample, parameters, (), odd, **named
    )


def multinomial_of_nine(**parameters):
    """NumPyro needs a known bound for a count that may be traced."""
    return from_module(NUMPYRO, "Multinomial")(**parameters, total_count_max=9)


def brownian_tree(begin, end, tol, time):
    tree = from_module("diffrax", "VirtualBrownianTree")
    return tree(begin, end, tol, (), jax.random.key(0)), time


def brownian_values(tree_and_time, key, shape):
    tree, time = tree_and_time
    struct = jax.ShapeDtypeStruct(shape, tree.shape.dtype)
    return with_fields(tree, key=key, shape=struct).evaluate(time)


def with_fields(instance, kind=None, /, **fields):
    """A copy that shares the other fields, and may be of another class."""
    copy = object.__new__(kind or type(instance))
    vars(copy).update(vars(instance), **fields)
    return copy


def truncated_law(name, side, parameters):
    def make(low=None, high=None, **own):
        base = from_module(NUMPYRO, name)(**own)
        return from_module(NUMPYRO, "TruncatedDistribution")(base, low, high)

    patch = f"{side}TruncatedDistribution.sample"
    smooth = tuple(parameters.keys() - {"df"})
    return numpyro(f"truncated {name}", patch, parameters, smooth, make=make)


truncated_gamma = functools.partial(numpyro, "TruncatedGamma")
GAMMA = {"concentration": 2.5, "rate": 2.0}
truncated_normal = functools.partial(numpyro, "TruncatedNormal")
NORMAL = {"loc": 1.5, "scale": 2.0}
WIDE = 10**10

CASES = [
    numpyro(
        "Binomial",
        "util._binomial",
        {"total_count": 40, "probs": 0.75},
        (),
        ({"total_count": 9.0}, {"total_count": np.uint8(9)}, {"total_count": WIDE}),
    ),
    numpyro(
        "Binomial",
        "BinomialLogits.sample",
        {"total_count": 40, "logits": 1.5},
        (),
        ({"total_count": 9.0}, {"total_count": np.uint8(9)}, {"logits": True}),
    ),
    numpyro(
        "BetaBinomial",
        "BetaBinomial.sample",
        {"concentration1": 3.0, "concentration0": 2.0, "total_count": 40},
    ),
    numpyro(
        "Multinomial",
        "util._multinomial",
        {"total_count": 9, "probs": SHARES},
        (),
        ({"total_count": np.float32([9, 4])},),
        make=multinomial_of_nine,
    ),
    numpyro(
        "Categorical",
        "util._categorical",
        {"probs": SHARES},
        (),
        ({"probs": np.int32([0, 1])}, {"probs": [0.5, 0.5]}),
        is_quick=True,
    ),
    numpyro("VonMises", "util._von_mises_centered", {"loc": 0.5, "concentration": 2.0}, ("loc",)),
    truncated_normal(
        "LeftTruncatedDistribution.sample",
        NORMAL | {"low": 0.5},
        ("loc", "scale", "low"),
        ({"low": -WIDE},),
        is_quick=True,
    ),
    truncated_normal(
        "RightTruncatedDistribution.sample",
        NORMAL | {"high": 0.5},
        ("loc", "scale", "high"),
        ({"high": WIDE},),
    ),
    truncated_normal(
        "TwoSidedTruncatedDistribution.sample",
        NORMAL | {"low": 0.5, "high": 3.0},
        ("loc", "scale", "low", "high"),
        ({"high": WIDE}, {"high": np.inf}, {"loc": 1j}),
    ),
    truncated_law("StudentT", "Left", {"df": 4.0, **NORMAL, "low": 0.5}),
    truncated_law("Cauchy", "TwoSided", NORMAL | {"low": 0.5, "high": 3.0}),
    truncated_law("Laplace", "Right", NORMAL | {"high": 2.5}),
    truncated_law("Logistic", "Left", NORMAL | {"low": 0.5}),
    truncated_gamma("LeftTruncatedGamma.sample", GAMMA | {"low": 1.5}),
    truncated_gamma("RightTruncatedGamma.sample", GAMMA | {"high": 3.0}),
    truncated_gamma(
        "TwoSidedTruncatedGamma.sample",
        GAMMA | {"low": 1.5, "high": 3.0},
        (*GAMMA, "low", "high"),
        ({"high": np.inf},),
    ),
    tfp("Poisson", "poisson._random_poisson_noncpu", {"rate": 12.5}),
    tfp("NegativeBinomial", "_poisson_jax_impl", {"total_count": 4.0, "logits": 0.5}),
    tfp("Binomial", "_random_binomial_noncpu", {"total_count": 40.0, "probs": 0.75}),
    tfp("Binomial", "Binomial._sample_n", {"total_count": 40.0, "logits": 1.5}),
    tfp("Multinomial", "Multinomial._sample_n", {"total_count": 9.0, "probs": SHARES}),
    tfp(
        "DirichletMultinomial",
        "multinomial.draw_sample",
        {"total_count": 9.0, "concentration": 8 * SHARES},
    ),
    tfp(
        "Gamma",
        "_random_gamma_gradient",
        {"concentration": 2.5, "rate": 2.0},
        ("concentration", "rate"),
    ),
    blackjax("stratified", "_systematic_or_stratified", is_quick=True),
    blackjax("multinomial", "resampling.multinomial"),
    Case(
        "Diffrax VirtualBrownianTree",
        "VirtualBrownianTree.evaluate",
        brownian_tree,
        brownian_values,
        {"begin": 1.0, "end": 4.0, "tol": 0.01, "time": 2.5},
        (),
        (
            {"time": np.float32([2, 3])},
            {"time": [2.0]},
            {"time": True},
            {"end": WIDE},
            {"time": None},
        ),
        lenient=("shard_map",),
    ),
]
