"""`keyrng.compat.pytorch` against PyTorch 2.13 itself, bit for bit. Skipped where it is absent."""

import jax
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keyrng.compat import pytorch
from keyrng.compat.pytorch._top_k import top_k
from tests.compat.pytorch_programs import FLOAT_NAMES, needs_glibc, ours, theirs
from tests.compat.support import assert_same_bits

torch = pytest.importorskip("torch", minversion="2.13")
pytestmark = [
    needs_glibc,
    pytest.mark.skipif(
        torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
        reason="PyTorch's other kernels round differently",
    ),
    pytest.mark.filterwarnings("ignore:mean is more than 2 std"),
]

seeds = st.integers(-(2**63), 2**64 - 1)
sizes = st.integers(0, 50) | st.integers(51, 2000) | st.integers(32_750, 32_800)
counts = st.integers(1, 50) | st.integers(51, 3000)
floats = st.sampled_from(FLOAT_NAMES)
reals, shares = st.floats(-100, 100), st.floats(0, 1)
int64s = st.integers(-(2**63), 2**63 - 1) | st.integers(-(2**28), 2**28)


def step(name, *parts):
    return st.tuples(st.just(name), *parts)


def with_bounds(name, dtypes, bounds):
    return st.builds(lambda head, pair: (*head, *sorted(pair)), step(name, sizes, dtypes), bounds)


@st.composite
def truncations(draw):
    mean, std, start = draw(st.floats(-1, 1)), draw(st.floats(0.1, 3)), draw(st.floats(-3, 2))
    a, width = mean + start * std, draw(st.floats(0, 4))
    return "trunc_normal", draw(counts), draw(floats), mean, std, a, a + width * std


@st.composite
def multinomials(draw):
    classes, replacement = draw(counts), draw(st.booleans())
    samples = draw(st.integers(1, 5000 if replacement else classes))
    return "multinomial", classes, draw(floats), samples, replacement


steps = st.one_of(
    step("rand", sizes, floats),
    step("randn", sizes, floats),
    with_bounds("uniform", floats, st.tuples(reals, reals)),
    step("normal", sizes, floats, reals, reals.map(abs)),
    step("normal_of", sizes, floats, st.sampled_from(["mean", "std", "both"])),
    step("exponential", sizes, floats, st.floats(1e-3, 1e3)),
    step("bernoulli", sizes, floats, shares),
    step("bernoulli_of", sizes, floats),
    step("dropout", sizes, floats, shares),
    with_bounds("randint", st.just("int64"), st.sets(int64s, min_size=2, max_size=2)),
    step("randperm", sizes, st.just("int64")),
    step("loader_order", counts, st.just("int32"), st.booleans()),
    truncations(),
    multinomials(),
)


def assert_same_sequence(key, program):
    for call in program:
        got, key = ours(key, *call)
        assert_same_bits(got, theirs(*call))
        assert_same_bits(pytorch.state(key), torch.get_rng_state().numpy())


@settings(max_examples=150)
@given(seeds, st.lists(steps, min_size=1, max_size=8))
@example(0, [("rand", 624, "float32"), ("rand", 0, "float32"), ("randn", 2_000_001, "float32")])
@example(1, [("randn", 500_001, "float64"), ("randperm", 1_000_000, "int32")])
@example(2, [("dropout", 500_000, "float16", 1 - 1e-5), ("uniform", 99, "float32", 0, 1e-40)])
@example(3, [("trunc_normal", 100_001, name, 0, 1, -2, 2) for name in FLOAT_NAMES])
@example(5, [("trunc_normal", 40_001, name, 0, 1, 1, 2) for name in FLOAT_NAMES])
@example(
    4, [("multinomial", 20_000, name, k, False) for name in FLOAT_NAMES for k in (300, 19_999)]
)
def test_sequences_of_calls(x64, seed, program):
    torch.manual_seed(seed)
    assert_same_bits(pytorch.state(pytorch.key(seed)), torch.get_rng_state().numpy())
    assert_same_sequence(pytorch.key(seed), program)


@given(seeds, steps, steps, steps)
def test_states_pass_both_ways(x64, seed, first, second, third):
    torch.manual_seed(seed)
    torch.randn(1)  # leaves a spare normal
    theirs(*first)
    key = pytorch.key_from_state(torch.get_rng_state())
    assert_same_sequence(key, [second])
    _, key = ours(key, *second)
    torch.manual_seed(0)
    torch.set_rng_state(torch.from_numpy(pytorch.state(key)))
    assert_same_sequence(key, [third])


@given(st.integers(2, 3000), st.integers(1, 200), st.data())
@settings(max_examples=100)
def test_ties_come_in_the_order_of_topk(size, levels, data):
    rng = np.random.default_rng(size)
    scores = rng.integers(0, levels, (2, size)).astype(np.float32)
    scores[1] = np.minimum(np.arange(size), np.arange(size)[::-1])  # makes partitions lopsided
    k = data.draw(st.integers(2, size))
    np.testing.assert_array_equal(top_k(scores, k), torch.from_numpy(scores).topk(k).indices)


def test_a_layer_and_its_dropout_under_jit():
    torch.manual_seed(5)
    layer = torch.nn.Linear(30, 7)
    dropped = torch.nn.functional.dropout(layer.weight, 0.2)

    @jax.jit
    def port(key):
        weight, key = pytorch.uniform(key, (7, 30), low=-(30**-0.5), high=30**-0.5)
        bias, key = pytorch.uniform(key, 7, low=-(30**-0.5), high=30**-0.5)
        return weight, bias, pytorch.dropout(key, weight, 0.2)[0]

    want = tuple(x.detach().numpy() for x in (layer.weight, layer.bias, dropped))
    assert_same_bits(port(pytorch.key(5)), want)


def test_the_recipes_in_the_manual():
    torch.manual_seed(5)
    list(torch.utils.data.DataLoader(range(9)))
    channels = torch.nn.functional.dropout2d(torch.ones(4, 9, 2, 2), 0.5)
    _, key = pytorch.randint(pytorch.key(5), 0, 2**28)
    kept, _ = pytorch.bernoulli(key, 0.5, (4, 9, 1, 1))
    assert_same_bits(np.tile(2 * kept, (2, 2)), channels.numpy())

    sampler = torch.utils.data.DistributedSampler(range(12), num_replicas=3, rank=1, seed=5)
    sampler.set_epoch(2)
    assert list(sampler) == pytorch.randperm(pytorch.key(7), 12)[0][1::3].tolist()
