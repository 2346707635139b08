"""Continuous laws on an interval."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from keyrng._src.arguments import Numbers, Shape, narrowed, working_dtype
from keyrng._src.arguments.domains import ZERO_TO_INFINITY, Domain
from keyrng._src.keys.source import Source
from keyrng._src.laws.log_concave import LOG_GAMMA, LOGIT_BETA, Bent, LogitBeta
from keyrng._src.laws.truncated import confined
from keyrng._src.laws.uniform import SIGNED, shares
from keyrng._src.numerics.ranges import is_positive
from keyrng._src.samplers.compiled import compiled
from keyrng._src.samplers.truncation.frames import Frame
from keyrng._src.samplers.truncation.slopes import Position, position_by_quadrature, slopes


@dataclass(frozen=True, eq=False)
class Continuous:
    """A law of floats. The functions of its parameters work on NumPy's arrays and on JAX's."""

    frame: Callable[..., Frame]
    support: tuple[float, float] = (-np.inf, np.inf)
    atoms: Callable[..., Sequence[tuple[Any, Any]]] = lambda *parameters: ()
    """Where parameters of 0 or infinity put all the mass on one value, and that value."""
    domain: Domain = ZERO_TO_INFINITY
    clean: Callable[[Any], Any] = lambda parameter: parameter
    """Turns a parameter into the positive, finite one that gives the same law, if there is one."""

    def overlaps(self, lower: Numbers, upper: Numbers) -> Any:
        """Whether the interval shares more than a point with the support."""
        return (lower < upper) & (lower < self.support[1]) & (upper > self.support[0])

    def has_density(self, lower: Numbers, upper: Numbers, *parameters: Numbers) -> Any:
        has_density = self.overlaps(lower, upper)
        for parameter in parameters:
            has_density = has_density & is_positive(parameter) & (parameter < np.inf)
        return has_density

    def atoms_within(
        self, lower: Numbers, upper: Numbers, *parameters: Numbers
    ) -> list[tuple[Any, Any]]:
        return [
            (applies & (lower < upper) & (lower <= atom) & (atom <= upper), atom)
            for applies, atom in self.atoms(*parameters)
        ]

    def has_mass(self, lower: Numbers, upper: Numbers, *parameters: Numbers) -> Any:
        given = lower, upper, *map(self.clean, parameters)
        has_mass = self.has_density(*given)
        for applies, _ in self.atoms_within(*given):
            has_mass = has_mass | applies
        return has_mass

    def framed(self, lower: jax.Array, upper: jax.Array, *parameters: jax.Array) -> Frame:
        least, most = self.support
        lower, upper = jnp.where(lower < least, least, lower), jnp.where(upper > most, most, upper)
        return self.frame(lower, upper, *parameters)


@compiled
def draw_continuous(
    source: Source, *arrays: Any, law: Continuous, shape: Shape, dtype: np.dtype
) -> jax.Array:
    """Takes the lower bound, the upper bound and the parameters, all in the working dtype.

    A bound of None costs nothing.
    """
    ends = (jnp.full((), end, working_dtype(dtype)) for end in (-np.inf, np.inf))
    bounds = (end if bound is None else bound for bound, end in zip(arrays, ends, strict=False))
    lower, upper, *parameters = (
        lax.broadcast_to_rank(x, len(shape)) for x in (*bounds, *arrays[2:])
    )
    given = lower, upper, *map(law.clean, parameters)
    # Other elements draw from a harmless stand-in, so that they neither loop nor spoil gradients.
    has_density, overlaps = law.has_density(*given), law.overlaps(lower, upper)
    safe = (
        jnp.where(overlaps, lower, -np.inf),
        jnp.where(overlaps, upper, np.inf),
        *(jnp.where(has_density, parameter, 1) for parameter in given[2:]),
    )
    noise = _draw_noise(source, law.framed(*map(lax.stop_gradient, safe)), shape, lower.dtype)
    values = jnp.where(has_density, _value(law, dtype, noise, *safe), np.nan)
    for applies, atom in law.atoms_within(*given):
        values = jnp.where(applies & ~has_density, atom, values)
    return narrowed(values, dtype)


def _draw_noise(source: Source, frame: Frame, shape: Shape, dtype: np.dtype) -> jax.Array:
    """The offsets of a law that rejects, or the uniforms of one that inverts."""
    density = frame.density
    if not isinstance(density, Bent):
        signed = source.draw(SIGNED, shape, dtype)
        return -signed if frame.is_mirrored else signed
    parameters = frame.below, frame.above, density.slope, density.weight
    if isinstance(density, LogitBeta):
        return source.draw(LOGIT_BETA, shape, dtype, *parameters, density.share)
    return source.draw(LOG_GAMMA, shape, dtype, *parameters)


def _offset(frame: Frame, noise: jax.Array) -> jax.Array:
    return (
        noise
        if isinstance(frame.density, Bent)
        else frame.density.quantile(noise, frame.below, frame.above)
    )


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _value(law: Continuous, dtype: np.dtype, noise: jax.Array, *arrays: jax.Array) -> jax.Array:
    """The draw, with the derivatives that keep its quantile fixed."""
    frame = law.framed(*arrays)
    return confined(frame.place(_offset(frame, noise)).value, arrays[0], arrays[1], dtype)


@_value.defjvp
def _value_jvp(
    law: Continuous, dtype: np.dtype, primals: tuple, tangents: tuple
) -> tuple[jax.Array, jax.Array]:
    return _value(law, dtype, *primals), _tangent(law, primals, tangents)


def _tangent(law: Continuous, primals: tuple, tangents: tuple) -> jax.Array:
    noise, lower, upper, *parameters = primals
    frame = law.framed(lower, upper, *parameters)
    if isinstance(frame.density, Bent):
        offset = _accepted_offset(law, *primals)
        position = position_by_quadrature(frame.density, frame.below, frame.above, offset)
    else:
        position = Position(_offset(frame, noise), *shares(noise))
    by_lower, by_upper, *by_parameters = slopes(frame, position)
    by_bounds = (
        jnp.where(lower < law.support[0], 0, by_lower),
        jnp.where(upper > law.support[1], 0, by_upper),
    )
    terms = map(jnp.multiply, (*by_bounds, *by_parameters), tangents[1:])
    return functools.reduce(jnp.add, terms)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _accepted_offset(law: Continuous, offset: jax.Array, *arrays: jax.Array) -> jax.Array:
    """The offset, which higher derivatives must see move with its value."""
    return offset


@_accepted_offset.defjvp
def _accepted_offset_jvp(
    law: Continuous, primals: tuple, tangents: tuple
) -> tuple[jax.Array, jax.Array]:
    offset = _accepted_offset(law, *primals)
    place, carried = jax.jvp(lambda *x: law.framed(*x).place(offset)[:2], primals[1:], tangents[1:])
    stretch = jnp.where(place[1] == 0, 1, place[1])
    return offset, (_tangent(law, primals, tangents) - carried[0]) / stretch
