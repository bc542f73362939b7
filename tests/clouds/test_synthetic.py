import numpy as np
import pytest

from fewpoint.clouds.synthetic import SHAPES, make_shape


@pytest.mark.parametrize("name", SHAPES)
def test_shapes_are_seeded_varied_and_life_sized(name):
    shapes = [make_shape(name, np.random.default_rng(seed)) for seed in (0, 0, 1, 2, 3)]
    assert np.array_equal(shapes[0], shapes[1])
    assert len({len(shape) for shape in shapes}) == 4
    for shape in shapes:
        assert shape.dtype == np.float64 and shape.shape[1] == 3 and len(shape) > 150
        assert 0.4 < np.ptp(shape[:, 2]) < 12
