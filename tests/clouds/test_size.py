import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from fewpoint.clouds.size import size_features


@pytest.mark.parametrize("unit", [1e-3, 0.3048, 7, 1e5])
def test_distances_do_not_depend_on_the_unit(unit):
    extents = np.random.default_rng(0).uniform(0.5, 9, (12, 3))
    assert_allclose(pdist(size_features(extents * unit)), pdist(size_features(extents)), atol=1e-3)


def test_distance_grows_with_the_ratio():
    features = size_features(np.outer([1, 1.1, 1.5, 3, 10], [2, 4, 1]))
    assert features.dtype == np.float32
    assert (np.diff(np.linalg.norm(features - features[0], axis=1)) > 0.01).all()


def test_zero_and_extreme_lengths_weigh_the_same_as_others():
    extents = np.array([[1, 1, 1], [0, 3, 0], [0, 0, 0], [1e-12] * 3, [1e30] * 3], float)
    norms = np.linalg.norm(size_features(extents), axis=1)
    assert_allclose(norms, norms[0], rtol=1e-5)
