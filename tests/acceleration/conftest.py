import pytest

import keyrng


@pytest.fixture(autouse=True)
def switched_off_afterwards():
    yield
    keyrng.accelerate(False)
