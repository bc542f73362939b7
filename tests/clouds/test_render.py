import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from fewpoint.clouds.render import CAMERAS, render_views

SIZE = 84
BROADSIDE = CAMERAS.index((180, 5))


def views(points):
    points = points - points.mean(0)
    points /= np.linalg.norm(points, axis=1).max()
    distances = cKDTree(points).query(points, 16)[0]
    return render_views(points, np.sqrt((distances**2).mean(1)), SIZE)


def test_a_sphere_is_a_closed_framed_disc_darkest_in_the_middle():
    points = np.random.default_rng(0).normal(size=(1024, 3))
    images = views(points / np.linalg.norm(points, axis=1, keepdims=True))
    from_middle = np.hypot(*(np.indices((SIZE, SIZE)) - (SIZE - 1) / 2)) / SIZE
    assert images.shape == (len(CAMERAS), SIZE, SIZE)
    assert images[:, from_middle < 0.4].min() > 0.25
    assert images[:, from_middle > 0.52].max() == 0
    assert np.median(images[:, from_middle < 0.1]) == pytest.approx(0.95, abs=0.03)


def test_up_is_up_and_the_long_side_faces_the_camera():
    points = np.random.default_rng(0).random((2000, 3)) * (0.1, 1, 1)
    wedge = points[np.abs(points[:, 1] - 0.5) < (1 - points[:, 2]) / 2]
    widths = (views(wedge)[BROADSIDE] > 0.1).sum(1)
    assert widths[15] < 25 and widths[70] > 55


@pytest.mark.parametrize("angle", [0.4, 2.0, 3.5, 5.0])
def test_the_cameras_turn_with_the_cloud(angle):
    points = np.random.default_rng(0).random((600, 3)) ** 2 * (3, 1, 2)
    turned = Rotation.from_euler("z", angle).apply(points)
    assert np.abs(views(turned) - views(points)).mean() < 1e-5
