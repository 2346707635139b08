"""sobol. Its points are not independent, which only brings their counts closer to the fit."""

import math

from scipy import stats

from tests.samplers.contract import Projection, Sampler

DIMENSIONS = 3


def _points(random, key, shape, dtype):
    return random.sobol(key, (math.prod(shape), DIMENSIONS), dtype).reshape(*shape, DIMENSIONS)


SAMPLERS = [
    Sampler(
        "sobol",
        distribution=lambda: [
            Projection(lambda points: points[:, 0], stats.uniform()),
            Projection(lambda points: points.sum(axis=1), stats.irwinhall(DIMENSIONS), DIMENSIONS),
        ],
        call=_points,
        holds=lambda draws: (draws > 0) & (draws < 1),
        has_kernel=False,
        size=2**14,
    )
]
