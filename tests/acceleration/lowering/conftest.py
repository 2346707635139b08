import jax
import pytest

from keyrng._src.acceleration.lowering import draw_ahead


@pytest.fixture
def as_jax_needs():
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@pytest.fixture
def plans(monkeypatch):
    """The plan of each scan that is rewritten."""
    made, original = [], draw_ahead.scan_in_chunks

    def recorded(plan, *operands):
        made.append(plan)
        return original(plan, *operands)

    monkeypatch.setattr(draw_ahead, "scan_in_chunks", recorded)
    return made
