"""A real model of 6423 nodes, with two unseeded random ones. It is downloaded, about 60 MB."""

import numpy as np
import onnx
import pytest

from keyrng.compat import ort
from tests.compat.runtime import needs_linux_runtime, session
from tests.compat.support import assert_same_bits

pytestmark = [pytest.mark.thorough, needs_linux_runtime]

VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
FEED = {
    "input": np.array([[1, 0, 20, 0, 59, 0, 24, 0, 27, 0, 2]]),
    "input_lengths": np.array([11]),
    "scales": np.float32([0.667, 1.0, 0.8]),
}


@pytest.mark.parametrize("optimized", [True, False])
def test_the_keys_give_the_noise_of_each_run(optimized):
    """The noise is read from a copy with more outputs, which must sound like the original."""
    from huggingface_hub import hf_hub_download  # slow to import, and only this test needs it

    path = hf_hub_download(*VOICE)
    keys = ort.model_keys(path, global_seed=7, optimized=optimized)
    assert len(keys) == 2

    model = onnx.load(path)
    voice = session(model, optimized, global_seed=7)
    sounds = [voice.run(None, FEED)[0] for _ in range(2)]
    assert not np.array_equal(*sounds)

    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, keys))
    exposed = session(model, optimized, global_seed=7)
    for sound in sounds:
        same_sound, *noises = exposed.run(None, FEED)
        assert_same_bits(same_sound, sound)
        for name, theirs in zip(list(keys), noises, strict=True):
            ours, keys[name] = ort.normal_like(keys[name], theirs)
            assert_same_bits(ours, theirs)
