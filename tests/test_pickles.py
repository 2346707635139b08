"""Pickles of the public functions."""

import inspect
import pickle
import pickletools

import keyrng


def test_functions_pickle_under_their_public_names():
    for name in keyrng.__all__:
        if inspect.isfunction(function := getattr(keyrng, name)):
            texts = [text for _, text, _ in pickletools.genops(pickle.dumps(function))]
            assert [text for text in texts if isinstance(text, str)] == ["keyrng", name]
