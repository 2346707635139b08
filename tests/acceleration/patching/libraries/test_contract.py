"""What every patch of a library must do: take what the library takes, and answer as it does."""

import contextlib
import functools
import inspect
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

import keyrng
from keyrng._src.acceleration.patching import PATCHER, Reason
from tests.acceleration.patching.libraries.cases import CASES, with_fields
from tests.acceleration.patching.libraries.support import KEY, with_and_without
from tests.acceleration.patching.support import marks_in, reasons_of

PATCHES = [patch for patch in PATCHER.patches if patch.package != "jax"]
SIZE = 4096


def patch_of(case):
    (patch,) = [patch for patch in PATCHES if str(patch).endswith(f".{case.patch}")]
    return patch


def cases(is_wanted=lambda case: True, has_quick=True):
    marks = {True: (), False: pytest.mark.thorough}
    chosen = [
        pytest.param(case, id=case.name, marks=marks[case.is_quick and has_quick])
        for case in CASES
        if is_wanted(case)
    ]
    return pytest.mark.parametrize("case", chosen)


def draws(case, key=KEY, shape=(2,), **changed):
    return case.sample(case.make(**case.parameters | changed), key, shape)


def test_every_patch_has_a_case():
    assert {patch_of(case) for case in CASES} == set(PATCHES)


@contextlib.contextmanager
def watched(patch):
    """Gives a list that is filled when the patch draws."""
    calls, draw = [], patch.draw
    spy = functools.wraps(draw)(lambda *args, **named: calls.append(1) or draw(*args, **named))
    vars(patch)["draw"] = spy
    try:
        yield calls
    finally:
        vars(patch)["draw"] = draw


@cases()
def test_the_values_are_the_same_in_every_mode(case):
    draw = functools.partial(draws, case, shape=(9,))
    keyrng.accelerate(samplers=True)
    with watched(patch_of(case)) as calls:
        ours = draw()
    assert calls
    with jax.disable_jit():
        stepwise = draw()
    traced = jax.jit(lambda parameters: draw(**parameters))(case.parameters)
    for values in stepwise, traced:
        assert values.dtype == ours.dtype
        np.testing.assert_allclose(values, ours, rtol=1e-5, atol=1e-5)


def converted(case, convert):
    return {name: convert(value) for name, value in case.parameters.items()}


def in_floats(dtype):
    return lambda x: np.asarray(x, dtype)[()] if np.asarray(x).dtype.kind == "f" else x


def in_x64(function):
    def call():
        with jax.enable_x64(True):
            return outcome(function)

    return call


def on_mesh(function):
    mesh = jax.make_mesh((2,), ("x",), (AxisType.Explicit,), devices=jax.devices("cpu")[:2])

    def call():
        with jax.set_mesh(mesh):
            return outcome(function)

    return call


def uses(case):
    """Ways to call the library, each by its name. Many are wrong for some case."""
    draw = functools.partial(draws, case)
    stacked = converted(case, lambda x: jnp.stack([jnp.asarray(x)] * 2))
    keys = jax.random.split(KEY)

    def of_vmap(shape):
        return case.sample(jax.vmap(lambda own: case.make(**own))(stacked), KEY, shape)

    def under_vmap():
        values = jax.vmap(lambda key, own: draw(key, **own))(keys, stacked)
        # Whether a weak type survives `vmap` depends on the operations.
        return values.astype(values.dtype)

    def per_device():
        each = jax.shard_map(lambda keys: draw(keys[0]), out_specs=jax.P("x"))
        return each(jax.sharding.reshard(keys, jax.P("x")))

    def rounded_down(x):
        return int(x) if np.ndim(x) == 0 else x

    plain = {
        "Python numbers": draw,
        "Python integers": lambda: draw(**converted(case, rounded_down)),
        "NumPy scalars": lambda: draw(**converted(case, lambda x: np.asarray(x)[()])),
        "half precision": lambda: draw(**converted(case, in_floats(np.float16))),
        "a batch": lambda: draw(**stacked),
        "an object made by vmap": lambda: of_vmap(()),
        "an object made by vmap, with a shape": lambda: of_vmap((3, 1)),
        "vmap": under_vmap,
        "a raw key": lambda: draw(jax.random.key_data(KEY)),
        "another generator": lambda: draw(jax.random.key(0, impl="rbg")),
        "two keys": lambda: draw(keys),
        "no key": lambda: draw(None),
        "no draws": lambda: draw(shape=(0,)),
        "a NumPy integer in the shape": lambda: draw(shape=(np.int8(2),)),
        "a list as the shape": lambda: draw(shape=[2]),
        "a float in the shape": lambda: draw(shape=(7.0,)),
        "a JAX integer in the shape": functools.partial(draw, shape=(jnp.int32(2),)),
        **{str(changed): functools.partial(draw, **changed) for changed in case.odd},
    }
    return {name: functools.partial(outcome, use) for name, use in plain.items()} | {
        "x64": in_x64(draw),
        "float32 in x64": in_x64(lambda: draw(**converted(case, in_floats(np.float32)))),
        "shard_map": on_mesh(per_device),
    }


def outcome(function):
    """The types of the result and why originals serve it, or else the class of the error."""
    try:
        jaxpr = jax.make_jaxpr(lambda: function())()
    except Exception as error:
        return type(error), None
    return jaxpr.out_avals, {reason for _, reason in marks_in(jaxpr)} - {None}


# A library's `jit` wants a shape that it can hash, and keyrng does not.
LENIENT = {"a JAX integer in the shape"}


@cases()
def test_types_and_errors_are_the_librarys(case):
    ours, theirs = with_and_without(lambda: {name: use() for name, use in uses(case).items()})
    assert isinstance(theirs["Python numbers"][0], list)
    differences, left = {}, {"another generator": Reason.OTHER_GENERATOR} | case.left
    for name, (expected, _) in theirs.items():
        reasons = {left.get(name)} - {None} if isinstance(expected, list) else None
        if ours[name] != (expected, reasons) and not (
            name in LENIENT | {*case.lenient} and reasons is None
        ):
            differences[name] = ours[name], expected
    assert not differences, "\n".join(map(str, differences.items()))


@cases(has_quick=False)
def test_there_are_derivatives_wherever_the_library_has_them(case):
    floats = {n: x for n, x in case.parameters.items() if np.asarray(x).dtype.kind == "f"}

    def types(transform):
        total = transform(jax.checkpoint(lambda own: draws(case, **own).astype(float).sum()))
        return outcome(lambda: total(floats))[0]

    ours, theirs = with_and_without(lambda: [types(jax.grad), types(jax.jacfwd)])
    for own, other in zip(ours, theirs, strict=True):
        if isinstance(other, list):
            assert isinstance(own, list), own
            assert [(x.shape, x.dtype) for x in own] == [(x.shape, x.dtype) for x in other]


@cases(lambda case: case.differentiable, has_quick=False)
def test_derivatives_follow_the_librarys(case):
    point = {name: case.parameters[name] for name in case.differentiable}

    def values(own):
        return draws(case, shape=(SIZE,), **own)

    theirs = jax.jit(jax.jacfwd(values))(point)
    keyrng.accelerate(samplers=True)
    ours = jax.jit(jax.jacfwd(lambda own: values(own)))(point)
    for name in point:
        own, other = np.float64(ours[name]), np.float64(theirs[name])
        standard_error = np.sqrt((own.var() + other.var()) / SIZE)
        assert abs(own.mean() - other.mean()) <= 5 * standard_error, name
        np.testing.assert_allclose(own.std(), other.std(), rtol=0.15, err_msg=name)


class Override:
    """Stands for a subclass's own method or property, which does what the inherited one does."""

    def __init__(self, name, reached):
        self.name, self.reached = name, reached

    def __get__(self, instance, kind):
        if instance is None:
            return self
        self.reached.add(self.name)
        return getattr(super(kind, instance), self.name)


@cases(lambda case: "." in patch_of(case).name)
def test_no_override_is_skipped(case):
    patch = patch_of(case)
    case.make(**case.parameters)
    owner = getattr(sys.modules[patch.module], patch.name.partition(".")[0])

    def with_overrides(names):
        """The overrides that a draw reaches, and why originals serve it."""
        reached, subclass = set(), type(owner)("Subclass", (owner,), {})
        for name in names:
            type.__setattr__(subclass, name, Override(name, reached))

        def is_owned(node):
            return type(node) is owner

        def draw():
            made = jax.tree.map(
                lambda node: with_fields(node, subclass) if is_owned(node) else node,
                case.make(**case.parameters),
                is_leaf=is_owned,
            )
            return case.sample(made, KEY, (2,))

        return reached, reasons_of(draw)

    names = {
        name
        for name in dir(owner)
        if hasattr(inspect.getattr_static(owner, name), "__get__")
        and not isinstance(inspect.getattr_static(owner, name), classmethod | staticmethod)
        and not name.startswith(("__", "tree_flatten"))
    }
    needed, _ = with_overrides(names)
    keyrng.accelerate(samplers=True)
    listed = set(patch.attributes)
    reached, reasons = with_overrides(names - listed)
    assert reached >= needed - listed and not reasons
    for name in needed & listed:
        assert with_overrides({name}) == ({name}, [Reason.OVERRIDE])
