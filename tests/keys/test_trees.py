"""`split_like`."""

import collections
import dataclasses
import enum
import hashlib

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.extend.random import threefry2x32_p
from jax.tree_util import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey

import keyrng
from tests.support import assert_same, host

Point = collections.namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED")
TREE = {"blk": [0, Point(0, 0)], "head": {7: 0, 8: None}}


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass
class Node:
    """A node whose children have any path entries at all."""

    steps: tuple
    children: tuple

    def tree_flatten_with_keys(self):
        return list(zip(self.steps, self.children, strict=True)), self.steps

    @classmethod
    def tree_unflatten(cls, steps, children):
        return cls(steps, tuple(children))


def words_of(tree):
    return np.stack([host(key) for key in jax.tree.leaves(tree)])


def words_at(key, *steps):
    tree = 0
    for step in reversed(steps):
        tree = Node((step,), (tree,))
    return tuple(words_of(keyrng.split_like(key, tree))[0].tolist())


@pytest.mark.parametrize(
    ("steps", "encoding"),
    [
        ((), b""),
        ((DictKey("blk"), SequenceKey(10), GetAttrKey("wé")), b"Ks3:blkIi2:10As3:w\xc3\xa9"),
        ((FlattenedIndexKey(2), "own", DictKey(-5)), b"Fi1:2Cs3:ownKi2:-5"),
        ((DictKey((b"a", None, 0.5)),), b"Kt18:b1:an0:f8:\x3f\xe0\0\0\0\0\0\0"),
    ],
)
def test_keys_follow_the_documented_encoding(steps, encoding):
    words = (np.uint32(0), np.uint32(5))
    for word in np.frombuffer(hashlib.sha256(b"\xff" + encoding).digest()[:16], "<u4"):
        words = threefry2x32_p.bind(*words, np.uint32(0xC0000002), word)
    assert words_at(keyrng.key(5), *steps) == tuple(map(int, words))


def test_golden_values(key, impl, backend):
    golden = {
        "threefry2x32": "e691a180050dffe30b45632e90da76dd",
        "philox": "589d32520df60b05c25fe9fefd6c283f",
    }
    words = words_of(keyrng.split_like(key, TREE)).astype(">u4")
    assert hashlib.sha256(words).hexdigest()[:32] == golden[impl]


def test_the_structure_and_key_type_are_kept(key):
    keys = keyrng.split_like(key, TREE)
    assert jax.tree.structure(keys) == jax.tree.structure(TREE)
    assert {(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(keys)} == {((), key.dtype)}
    assert keyrng.split_like(key, {"a": [], "b": None}) == {"a": [], "b": None}


def test_is_leaf(key):
    keys = keyrng.split_like(key, {"w": (3, 4)}, is_leaf=lambda node: isinstance(node, tuple))
    assert_same(keys["w"], keyrng.split_like(key, {"w": 0})["w"])


def test_other_leaves_and_their_order_do_not_matter(key):
    before = keyrng.split_like(key, {"b": 0, "d": [0]})
    after = keyrng.split_like(key, collections.OrderedDict(d=(1.0, 2.0), a=0, b=np.ones(3)))
    assert_same(after["b"], before["b"])
    assert_same(after["d"][0], before["d"][0])


@pytest.mark.thorough
def test_paths_that_look_alike_differ_from_each_other_and_from_fold_in(key):
    names = [1, "1", b"1", (1,), ((1,),), 1.5, 2**64 + 1, None, "None", "", (), "blk/1x", "['1']"]
    pairs = [("blk", "1x"), ("blk1", "x"), ("x", "blk1"), ("", ""), ("a", "b")]
    paths = [(), (SequenceKey(1),), (FlattenedIndexKey(1),), (GetAttrKey("1"),), (1,), ("1",)]
    paths += [(DictKey(name),) for name in [*names, *pairs, "aKs1:b"]]
    paths += [tuple(map(DictKey, pair)) for pair in pairs]
    folded = ["1", "", "['1']", "Ks1:1", "\xffKs1:1", "\udcffKs1:1", b"\xffKs1:1"]
    others = [key, *keyrng.split(key), *(keyrng.fold_in(key, data) for data in folded)]
    found = [words_at(key, *path) for path in paths] + list(map(tuple, words_of(others).tolist()))
    assert len(set(found)) == len(found)


def test_equal_dict_keys_are_one_name(key):
    for names in [(1, True, 1.0, np.int8(1), np.True_), (0.5, np.float32(0.5)), (0, -0.0)]:
        assert len({words_at(key, DictKey(name)) for name in names}) == 1


NAMES = st.recursive(
    st.none() | st.integers(0, 2) | st.text("s1:K", max_size=4) | st.sampled_from([0.5, 1.0]),
    lambda names: st.lists(names, max_size=2).map(tuple),
    max_leaves=3,
)


@settings(max_examples=10)
@given(st.lists(st.lists(NAMES, max_size=3).map(tuple), min_size=20, max_size=20))
def test_keys_are_equal_just_when_paths_are(paths):
    found = [words_at(keyrng.key(0), *map(DictKey, path)) for path in paths]
    assert len(set(paths)) == len(set(found)) == len(set(zip(paths, found, strict=True)))


def test_jit_and_vmap_equal_a_loop(key):
    keys = keyrng.split(key, 3)
    batched = jax.jit(jax.vmap(lambda key: keyrng.split_like(key, TREE)))(keys)
    looped = np.stack([words_of(keyrng.split_like(key, TREE)) for key in keys], 1)
    assert_same(words_of(batched), looped)


def test_thousands_of_leaves_share_one_derivation():
    def program(leaves):
        return jax.jit(lambda key: keyrng.split_like(key, [0] * leaves)).lower(keyrng.key(0))

    with keyrng.backend("jnp"):
        assert 0 < program(300).as_text().count("xor") == program(1).as_text().count("xor")
    assert len(np.unique(words_of(keyrng.split_like(keyrng.key(0), [0] * 3000)), axis=0)) == 3000


def test_raw_and_foreign_keys_keep_their_form():
    raw = keyrng.split_like(keyrng.PRNGKey(1), TREE)
    assert raw["head"][7].dtype == np.uint32
    assert_same(words_of(raw), words_of(keyrng.split_like(keyrng.key(1), TREE)))
    foreign = keyrng.split_like(jax.random.key(1, impl="philox4x32"), TREE)
    assert keyrng.key_impl(foreign["head"][7]) == "philox4x32"
    assert len(np.unique(words_of(foreign), axis=0)) == 4


@pytest.mark.parametrize("transform", [lambda function: function, jax.jit], ids=["eager", "jit"])
def test_key_reuse_is_detected(transform):
    def once(key):
        return jax.tree.map(keyrng.bits, keyrng.split_like(key, TREE))

    with jax.debug_key_reuse(True):
        transform(once)(keyrng.key(0))
        with pytest.raises(jax.errors.KeyReuseError):
            transform(lambda key: (once(key), once(key)))(keyrng.key(0))


@pytest.mark.parametrize(
    ("tree", "error", "message"),
    [
        ({"a": {Colour.RED: 0}}, TypeError, r"a Colour in the path \['a'\].*keyrng.split"),
        ({(1, frozenset()): 0}, TypeError, "a frozenset in the path"),
        (Node((DictKey("a"),) * 2, (0, 0)), ValueError, r"two leaves at the path \['a'\]"),
    ],
)
def test_paths_without_a_stable_name_are_refused(tree, error, message):
    with pytest.raises(error, match=message):
        keyrng.split_like(keyrng.key(0), tree)


def test_bad_keys_are_refused():
    with pytest.raises(TypeError, match="key must be a random key"):
        keyrng.split_like(TREE, keyrng.key(0))
    with pytest.raises(ValueError, match="single key"):
        keyrng.split_like(keyrng.split(keyrng.key(0)), TREE)
