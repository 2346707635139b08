"""The contract that every sampler keeps.

To add a sampler or a case:

1. Describe it in the list `SAMPLERS` of a module cases/<family>.py, which is found by itself.
   contract.py explains each field. For example:

       Sampler(
           "pareto",
           distribution=lambda b: stats.pareto(b),
           cases=[Case("ordinary", {"b": 3.0}), Case("heavy", {"b": 0.01}, ["float64"])],
           invalid=[{"b": 0.0}, {"b": np.nan}],
           differentiable=["b"],
       )

2. Pin its draws with `python -m tests.samplers.goldens <family>`. That only adds lines to
   cases/<family>.txt. A released line never changes; delete an unreleased one to have it redone.
3. Give it its row in the table of bounds of docs/reproducibility.md, or it must keep its bits.
4. Run `pytest tests/samplers/test_contract.py -m 'not gpu' -k <family>`, or `-k <sampler>`.

test_contract_tools.py runs the same descriptions under JAX's debugging tools and `shard_map`.

Cases are cheap, since those with parameters of the same shapes share one compiled function. Each
`Sampler` and each dtype costs compilations.
"""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

import keyrng
from tests.samplers import bounds, goldens
from tests.samplers.contract import Trial, as_arrays, families, is_float, precision_for, widened
from tests.samplers.fit import assert_fits
from tests.support import BACKENDS, IMPLS, each_isa, jax_samplers, use_backend

FAMILY = {sampler: family for family, samplers in families().items() for sampler in samplers}
TRANSFORMED = [sampler for sampler in FAMILY if sampler.is_transformed]
# More than a vector of lanes, and not a whole number of them.
SHORT = 20
# These stand for the other samplers, whose further transformations are thorough tests.
BASIC = {"bits", "uniform", "normal", "randint", "gamma"}


def unless_basic(sampler):
    return [] if sampler.name in BASIC else [pytest.mark.thorough]


def for_samplers(applies=lambda sampler: True, among=TRANSFORMED):
    chosen = [
        pytest.param(s, id=f"{FAMILY[s]}-{s}", marks=unless_basic(s)) for s in among if applies(s)
    ]
    return pytest.mark.parametrize("sampler", chosen)


def on_backends(rows):
    """Each row (needs_jnp, sampler, *rest) once for each value of the `backend` fixture.

    By default only the kernels run: for the basic samplers, and for the others' first setting.
    The others' further settings need no run on jnp, since the kernels' runs compare with it.
    """
    for needs_jnp, sampler, *rest in rows:
        is_routine = sampler.name in BASIC or rest == [sampler.dtypes[0], IMPLS[0]]
        is_further = bool(rest) and not is_routine
        for backend in BACKENDS:
            (name,), marks = ([backend], ()) if isinstance(backend, str) else backend[:2]
            if (needs_jnp or not name.endswith("jnp")) and not (is_further and name == "jnp"):
                label = "-".join([name, FAMILY[sampler], str(sampler), *rest])
                if not (is_routine and name == "native"):
                    marks = [*marks, pytest.mark.thorough]
                yield pytest.param(sampler, *rest, name, id=label, marks=marks)


def for_samplers_and_backends(applies=lambda sampler: True):
    rows = [(sampler.has_kernel, sampler) for sampler in TRANSFORMED if applies(sampler)]
    return pytest.mark.parametrize(
        "sampler, backend", list(on_backends(rows)), indirect=["backend"]
    )


def runs_jnp(sampler, dtype, impl):
    return sampler.has_kernel or (impl == "philox" and np.dtype(dtype).itemsize >= 4)


def assert_agree(trial, actual, expected):
    """Equal integers, and floats within the sampler's tolerance, but for its borderline draws."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), str(trial)
    differs = actual != expected
    if not differs.any():
        return
    if is_float(expected):
        limits = jnp.finfo(expected.dtype)
        # One side may have overflowed or been flushed to zero, and the other just not.
        actual, expected = (
            array.astype(np.float64).clip(float(limits.min), float(limits.max))
            for array in (actual, expected)
        )
        with np.errstate(all="ignore"):
            bound = float(limits.eps) * trial.sampler.tolerance(
                expected, **widened(trial.parameters)
            )
            differs &= ~(abs(actual - expected) <= bound + float(limits.tiny))
    wrong = differs.reshape(len(differs), -1).any(axis=1)
    assert wrong.sum() <= trial.sampler.bound.borderline * wrong.size, (
        f"{trial}: {wrong.sum()} of {wrong.size} draws differ: "
        f"{actual[differs][:3]} against {expected[differs][:3]}"
    )


@pytest.mark.last_bits
@pytest.mark.parametrize(
    "sampler, dtype, impl, backend",
    list(on_backends((runs_jnp(s, *both), s, *both) for s in FAMILY for both in s.settings())),
    indirect=["backend"],
)
def test_draws_fit_the_distribution_and_match_goldens_and_jnp(sampler, dtype, impl, backend):
    for case in sampler.cases_for(dtype):
        trial = Trial(sampler, case, dtype, impl)
        draws = trial.draws()
        assert (len(draws), draws.dtype) == (sampler.size, dtype)
        for number, projection in enumerate(sampler.projections(trial.parameters)):
            assert_fits(draws, projection, f"{trial}, distribution {number}")
        if sampler.holds:
            wide = draws.astype(np.float64) if is_float(draws) else draws
            assert np.all(sampler.holds(wide, **widened(trial.parameters))), str(trial)
        assert_agree(trial, *goldens.beside_goldens(FAMILY[sampler], trial, draws))
        if backend != "jnp" and runs_jnp(sampler, dtype, impl):
            with use_backend("jnp"):
                definition = trial.draws()
            for _ in each_isa() if backend == "native" else [backend]:
                assert_agree(trial, trial.draws(), definition)


def test_every_published_bound_is_tested():
    described = {(s.name, variant) for s in FAMILY for variant in (s.variant, "")}
    assert not bounds.published(bounds.PROMISE).keys() - described


@pytest.mark.parametrize("family", families())
def test_no_pinned_case_was_dropped(family):
    assert not goldens.stale(family)


class Batch:
    """A sampler's cases that stack with its first, in its first dtype, and two keys."""

    def __init__(self, sampler):
        self.sampler, self.dtype = sampler, sampler.dtypes[0]
        self.impl = next(sampler.settings())[1]
        trials = [
            Trial(sampler, case, self.dtype, self.impl) for case in sampler.cases_for(self.dtype)
        ]
        self.first = trials[0]
        self.trials = [trial for trial in trials if _types(trial) == _types(self.first)]
        self.parameters = jax.tree.map(
            lambda *values: np.stack(values), *(trial.parameters for trial in self.trials)
        )
        self.keys = keyrng.split(keyrng.key(5, self.impl))

    def draw(self, key, parameters, shape=(SHORT,), **options):
        return self.sampler.draw(key, parameters, shape, self.dtype, **options)

    def changed(self, change):
        return as_arrays(self.first.case.parameters | change, self.dtype)

    def alone(self, key, parameters, count=SHORT):
        """One call's draws. Element-wise, they are the prefix of a draw that is compiled anyway."""
        size = self.sampler.size if self.sampler.elementwise else count
        return np.asarray(self.sampler.compiled(key, parameters, (size,), self.dtype))[:count]


def _types(trial):
    return {name: (value.shape, value.dtype) for name, value in trial.parameters.items()}


@pytest.fixture
def batch(sampler):
    with precision_for(sampler.dtypes[0]):
        yield Batch(sampler)


@for_samplers_and_backends()
def test_vmap_over_keys_and_parameters_equals_a_loop(batch, backend):
    over_cases = jax.vmap(batch.draw, (None, 0), axis_size=len(batch.trials))
    mapped = np.asarray(jax.jit(jax.vmap(over_cases, (0, None)))(batch.keys, batch.parameters))
    for key, rows in zip(batch.keys, mapped, strict=True):
        for trial, row in zip(batch.trials, rows, strict=True):
            assert_agree(trial, row, batch.alone(key, trial.parameters))


@for_samplers_and_backends(lambda sampler: sampler.elementwise and sampler.cases[0].parameters)
def test_parameters_broadcast_and_leave_their_neighbours_alone(batch, backend):
    """Column j has case j's parameters, and must hold what a draw of that case alone has there."""
    key, columns = batch.keys[0], len(batch.trials)
    mixed = np.asarray(batch.sampler.compiled(key, batch.parameters, (SHORT, columns), batch.dtype))
    for column, trial in enumerate(batch.trials):
        alone = batch.alone(key, trial.parameters, SHORT * columns)
        assert_agree(trial, mixed[:, column], alone[column::columns])

    for change in batch.sampler.invalid:
        spoiled = {
            name: np.concatenate([x[None], batch.parameters[name][1:]])
            for name, x in batch.changed(change).items()
        }
        if jax.tree.map(jax.typeof, spoiled) == jax.tree.map(jax.typeof, batch.parameters):
            beside = batch.sampler.compiled(key, spoiled, (SHORT, columns), batch.dtype)
            np.testing.assert_array_equal(np.asarray(beside)[:, 1:], mixed[:, 1:], str(change))

    if batch.sampler.call:
        return
    if batch.sampler.keywords["shape"].default is None:
        implied = jax.eval_shape(functools.partial(batch.draw, shape=None), key, batch.parameters)
        assert implied.shape == mixed.shape[1:]
    if columns > 1:
        with pytest.raises(ValueError, match="broadcast"):
            batch.draw(key, batch.parameters, (columns + 1,))


@for_samplers(lambda sampler: sampler.has_offset)
def test_an_offset_continues_the_draw(batch):
    key, parameters = batch.keys[0], batch.first.parameters
    draw = jax.jit(lambda offset: batch.draw(key, parameters, offset=offset))
    for offset in (0, 1, 1003):
        expected = batch.alone(key, parameters, offset + SHORT)[offset:]
        assert_agree(batch.first, draw(offset), expected)
    with pytest.raises(ValueError, match="offset"):
        batch.draw(key, parameters, offset=-1)


def test_every_sampler_of_single_values_has_an_offset():
    """Not those whose draws are vectors, matrices or orders."""
    for sampler in FAMILY:
        if sampler.elementwise and not sampler.call and "offset" not in sampler.keywords:
            batch = Batch(sampler)
            draws = jax.eval_shape(batch.draw, batch.keys[0], batch.first.parameters)
            assert draws.ndim > 1, f"{sampler} has no offset"


@for_samplers(lambda sampler: sampler.has_offset)
@pytest.mark.last_bits
def test_a_short_draw_has_the_very_bits_of_a_long_one(batch):
    keys = keyrng.split(batch.keys[0], 24)
    draw = functools.partial(batch.sampler.compiled, dtype=batch.dtype)
    with keyrng.backend("auto"):
        for trial in batch.trials:
            for key in keys:
                long = np.asarray(draw(key, trial.parameters, (4096,)))
                for size in (1, 4):
                    short = draw(key, trial.parameters, (size,))
                    np.testing.assert_array_equal(short, long[:size], err_msg=str(trial))


@for_samplers()
def test_scan_with_constant_parameters_equals_a_loop(batch):
    parameters = batch.first.parameters
    scanned = jax.lax.map(lambda key: batch.draw(key, parameters), batch.keys)
    with use_backend("jnp"):
        for key, row in zip(batch.keys, np.asarray(scanned), strict=True):
            assert_agree(batch.first, row, batch.alone(key, parameters))


@pytest.mark.thorough
@for_samplers()
def test_export_needs_no_kernel_and_takes_symbolic_shapes(batch):
    def draw(words, parameters, like):
        return batch.draw(keyrng.wrap_key_data(words, impl=batch.impl), parameters, like.shape)

    key, parameters, like = batch.keys[0], batch.first.parameters, np.zeros(SHORT, np.float32)
    shape = jax.export.symbolic_shape("n") if batch.sampler.symbolic else like.shape
    arguments = keyrng.key_data(key), parameters
    exported = jax.export.export(jax.jit(draw))(*arguments, jax.ShapeDtypeStruct(shape, like.dtype))
    assert "@keyrng_draw" not in exported.mlir_module()
    with use_backend("jnp"):
        assert_agree(batch.first, exported.call(*arguments, like), batch.alone(key, parameters))


@for_samplers(lambda sampler: not sampler.call and "out_sharding" in sampler.keywords)
def test_out_sharding_places_the_same_draws(batch):
    key, parameters = batch.keys[0], batch.first.parameters
    mesh = jax.make_mesh((4,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu")[:4])
    with use_backend("native"):
        expected = batch.alone(key, parameters)
        with jax.set_mesh(mesh):
            sharded = batch.draw(key, parameters, out_sharding=PartitionSpec("x"))
    assert sharded.sharding.shard_shape(sharded.shape) == (SHORT // 4, *expected.shape[1:])
    assert_agree(batch.first, sharded, expected)


@for_samplers(lambda sampler: sampler.invalid, among=FAMILY)
def test_invalid_parameters_raise_or_give_the_documented_value(batch, backend):
    for change in batch.sampler.invalid:
        parameters = batch.changed(change)
        with pytest.raises(ValueError, match=rf"\b({'|'.join(change)})\b"):
            batch.draw(batch.keys[0], parameters)
        traced = batch.alone(batch.keys[0], parameters)
        documented = np.broadcast_to(batch.sampler.on_invalid(**parameters), traced.shape)
        np.testing.assert_array_equal(traced, documented, err_msg=str(change))


@for_samplers_and_backends(lambda sampler: sampler.limits)
def test_limits_give_their_one_value_whether_known_or_traced(batch, backend):
    for change, value in batch.sampler.limits:
        parameters = batch.changed(change)
        draws = batch.alone(batch.keys[0], parameters, 1000)
        # With only the key traced, the parameters are checked as in an eager call.
        jax.eval_shape(functools.partial(batch.draw, parameters=parameters), batch.keys[0])
        np.testing.assert_array_equal(draws, np.broadcast_to(value, draws.shape), str(change))


@for_samplers(lambda sampler: sampler.differentiable)
def test_gradients_are_unbiased_and_never_nan(batch):
    """The mean derivative of a bounded function of the draws is the derivative of its mean."""
    sampler, keys = batch.sampler, keyrng.split(batch.keys[0], 2**15)

    @jax.jit
    @functools.partial(jax.vmap, in_axes=(0, None))
    def differentiate(key, parameters):
        def draw(varied):
            return (batch.draw(key, parameters | varied, (1,))[0],) * 2

        varied = {name: parameters[name] for name in sampler.differentiable}
        return jax.jacrev(draw, has_aux=True)(varied)

    for trial in batch.trials:
        jacobians, draws = jax.device_get(differentiate(keys, trial.parameters))
        for name, jacobian in jacobians.items():
            assert not np.isnan(jacobian[np.isfinite(draws)]).any(), f"{trial}, in {name}"

    parameters = batch.first.parameters
    jacobians, draws = jax.device_get(differentiate(keys, parameters))
    levels = (np.arange(1024) + 0.5) / 1024
    for name, jacobian in jacobians.items():
        value = parameters[name].astype(np.float64)
        step = 1e-4 * np.where(value == 0, 1, value)
        shift = np.tensordot(jacobian, step, value.ndim)
        sampled, exact = 0.0, 0.0
        for sign in (1, -1):
            function, distribution, _ = sampler.projections(
                parameters | {name: value + sign * step}
            )[0]
            sampled += sign * np.arctan((function or np.asarray)(draws + sign * shift))
            exact += sign * np.arctan(distribution.ppf(levels)).mean()
        error = 6 * sampled.std() / len(keys) ** 0.5 + 2e-3 * abs(sampled).mean()
        assert abs(sampled.mean() - exact) <= error + 1e-15, name


@pytest.mark.parametrize("name", sorted({s.name for s in FAMILY if hasattr(jax.random, s.name)}))
def test_signature_is_that_of_jax_random(name):
    """Only keywords may be added: `offset`, and those of other JAX versions."""
    ours, theirs = (
        inspect.signature(getattr(module, name)).parameters for module in (keyrng, jax.random)
    )

    def positional(parameters):
        return [p.name for p in parameters.values() if p.kind is not p.KEYWORD_ONLY]

    assert positional(ours) == positional(theirs)
    for keyword in theirs:
        assert ours[keyword].default == theirs[keyword].default, keyword


def test_every_sampler_of_jax_random_has_cases():
    described = {sampler.name for sampler in FAMILY if sampler.module is keyrng}
    assert described >= set(jax_samplers())
    assert described <= set(keyrng.__all__)
