"""`ort.model_keys` on the graphs that PyTorch's two exporters write. Skipped without PyTorch."""

import numpy as np
import onnx
import pytest

from keyrng.compat import ort
from tests.compat.runtime import needs_linux_runtime, session
from tests.compat.support import assert_same_bits

torch = pytest.importorskip("torch", minversion="2.13")
pytestmark = [
    pytest.mark.thorough,
    needs_linux_runtime,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("ignore:.*model.* in training"),
    pytest.mark.parametrize("optimized", [True, False]),
]

GLOBAL_SEED = 1000
X = np.linspace(-1, 1, 128, dtype=np.float32).reshape(8, 16)


class Noisy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = torch.nn.Linear(16, 16), torch.nn.Linear(16, 16)
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, x):
        hidden = torch.relu(self.hidden(x))
        chances = torch.sigmoid(self.head(hidden))
        kept = -self.dropout(chances)
        return chances, torch.bernoulli(chances), torch.randn_like(hidden), kept


@pytest.fixture(scope="module", params=[False, True], ids=["TorchScript", "dynamo"])
def model(request, tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("export") / "noisy.onnx"
    training = {} if request.param else {"training": torch.onnx.TrainingMode.TRAINING}
    names = {"input_names": ["x"], "output_names": ["chances", "flips", "noise", "kept"]}
    inputs = (torch.from_numpy(X),)
    torch.onnx.export(
        Noisy(), inputs, path, dynamo=request.param, opset_version=18, **names, **training
    )
    return onnx.load(path)


def only(model, *op_types):
    (node,) = (node for node in model.graph.node if node.op_type in op_types)
    return node


def test_randn_like_and_bernoulli(model, optimized):
    keys = ort.model_keys(model, GLOBAL_SEED, optimized=optimized, skip_unknown=True)
    chances, flips, noise, _ = session(model, optimized, GLOBAL_SEED).run(None, {"x": X})
    normal = only(model, "RandomNormal", "RandomNormalLike")
    assert_same_bits(ort.normal_like(keys[normal.output[0]], X)[0], noise)
    # An exporter writes either the operator, or a comparison with uniform values.
    node = only(model, "Bernoulli", "RandomUniformLike", "RandomUniform")
    key = keys[node.output[0]]
    if node.op_type == "Bernoulli":
        assert_same_bits(ort.bernoulli(key, chances)[0], flips)
    else:
        np.testing.assert_array_equal(ort.uniform_like(key, chances)[0] < chances, flips)


def test_dropout_drops_only_without_the_optimizer(model, optimized):
    seeded = onnx.ModelProto.FromString(model.SerializeToString())
    node = only(seeded, "Dropout")
    node.attribute.append(onnx.helper.make_attribute("seed", 5))
    keys = ort.model_keys(seeded, GLOBAL_SEED, optimized=optimized)
    chances, _, _, kept = session(seeded, optimized).run(None, {"x": X})
    assert (node.output[0] in keys) != optimized
    ours = chances if optimized else ort.dropout(keys[node.output[0]], chances, 0.5, 0)[0]
    assert_same_bits(ours, -kept)
