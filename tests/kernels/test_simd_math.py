import numba
import numpy as np

from streamart.kernels.simd import LANES, load, store
from streamart.kernels.simd_math import log


@numba.njit
def compute_logarithms(values):
    for start in range(0, len(values), LANES):
        store(values, start, log(load(values, start)))
    return values


def test_log_matches_numpy():
    values = np.concatenate([np.geomspace(1e-300, 1e300, 64 * LANES), np.linspace(0.5, 2, LANES)])
    np.testing.assert_allclose(
        compute_logarithms(values.copy()), np.log(values), rtol=1e-14, atol=1e-15
    )
