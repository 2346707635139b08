"""Pickles of the public functions."""

import inspect
import pickle
import pickletools

import keyrng
from tests.support import ROOT


def test_functions_that_were_pickled_under_their_own_modules_still_open():
    stored = pickle.loads((ROOT / "tests/data/public_functions.pickle").read_bytes())
    assert len(stored) == 55
    assert stored == {name: getattr(keyrng, name) for name in stored}


def test_functions_pickle_under_their_public_names():
    for name in keyrng.__all__:
        if inspect.isfunction(function := getattr(keyrng, name)):
            texts = [text for _, text, _ in pickletools.genops(pickle.dumps(function))]
            assert [text for text in texts if isinstance(text, str)] == ["keyrng", name]
