"""Depth images of a cloud, from cameras that turn with it."""

import numpy as np

from fewpoint.kernels.splatting import splat

# Azimuth and elevation in degrees. Azimuth 0 faces the cloud's broad side, and 90 its end.
CAMERAS = ((30, 25), (150, 25), (180, 5), (90, 5), (120, 50), (0, 85))

_FILL = 0.9  # The share of the image that the silhouette's longer side takes.
_FAR_INK, _NEAR_INK = 0.3, 0.95
_DISC_RADIUS = 0.875  # As a share of the points' spacing.
_LEAST_SPAN = 1e-2  # So that the rounding errors of a flat or straight cloud are not magnified.


def render_views(points: np.ndarray, spacing: np.ndarray, size: int) -> np.ndarray:
    """Draw a cloud from each of `CAMERAS`, orthographically, framed to its silhouette.

    Args:
        points: (n, 3), standing on Z, centred and scaled to the unit sphere.
        spacing: (n,): each point's RMS distance to its neighbours.
        size: The side of an image in pixels.

    Returns:
        (cameras, size, size) float32 of ink: 0 for the background, and more for nearer surfaces.
    """
    axes = np.ascontiguousarray(points.T, np.float64)
    seen = np.einsum("cij,jn->cin", _camera_axes() @ _own_axes(axes), axes)
    low, high = seen.min(axis=2, keepdims=True), seen.max(axis=2, keepdims=True)
    seen -= (low + high) / 2
    spans = np.maximum(high - low, _LEAST_SPAN)
    zoom = _FILL * size / spans[:, :2].max(axis=1)

    usual = np.clip(_DISC_RADIUS * np.median(spacing) * zoom, 1, size / 8)
    discs = np.empty((len(seen), 4, len(points)), np.float32)
    discs[:, :2] = seen[:, :2] * zoom[:, None] + size / 2
    discs[:, 2] = np.clip(_DISC_RADIUS * spacing * zoom, usual, 1.5 * usual)
    discs[:, 3] = _FAR_INK + (_NEAR_INK - _FAR_INK) * (seen[:, 2] / spans[:, 2] + 0.5)
    return splat(discs, usual[:, 0] - 1, size)


def _own_axes(axes: np.ndarray) -> np.ndarray:
    """Rows: the long and the short horizontal axis, each pointing the way of its skew, and up.

    They may be left-handed, so a cloud and its mirror image look alike.
    """
    x, y, _ = axes
    heading = np.arctan2(2 * (x * y).sum(), (x * x - y * y).sum()) / 2
    cosine, sine = np.cos(heading), np.sin(heading)
    frame = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    for direction in frame[:2]:
        along = direction[0] * x + direction[1] * y
        direction *= np.copysign(1, (along * along * along).sum())
    return frame


def _camera_axes() -> np.ndarray:
    """(cameras, 3, 3). Rows: to the right, down, and towards the camera."""
    azimuth, elevation = np.radians(CAMERAS).T
    right = np.stack([np.cos(azimuth), np.sin(azimuth), np.zeros_like(azimuth)], axis=1)
    level = np.cos(elevation)
    towards = np.stack([right[:, 1] * level, -right[:, 0] * level, np.sin(elevation)], axis=1)
    return np.stack([right, np.cross(right, towards), towards], axis=1)
