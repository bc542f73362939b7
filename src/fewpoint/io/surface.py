"""Points spread evenly over a mesh."""

import numpy as np

from fewpoint.errors import FewpointError

MESH_POINTS = 8192


def check_area(vertices: np.ndarray, triangles: np.ndarray) -> None:
    """Refuse a mesh whose triangles are all points or lines, up to rounding."""
    for some in (triangles[:64], triangles):
        corners = vertices[some]
        reach = np.abs(corners - corners[:, :1]).max(axis=(1, 2))
        if (_areas(corners) > 1e-7 * reach**2).any():
            return
    raise FewpointError("the mesh has zero area")


def sample_surface(
    vertices: np.ndarray, triangles: np.ndarray, attributes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Sample a mesh by area, and blend its vertices' attributes at the samples.

    The result depends on the triangles alone, not on their order or their winding.
    """
    triangles = _in_order_of_place(vertices, triangles)
    cumulative = np.cumsum(_areas(vertices[triangles]))
    random = np.random.default_rng(0)
    # One sample in each equal share of the area, so that no part is missed by chance.
    shares = (random.permutation(MESH_POINTS) + random.random(MESH_POINTS)) / MESH_POINTS
    chosen = triangles[np.searchsorted(cumulative, shares * cumulative[-1])]
    weights = random.dirichlet(np.ones(3), MESH_POINTS)[:, 1:, None]

    def blend(values: np.ndarray) -> np.ndarray:
        corners = values[chosen]
        steps = (weights * (corners[:, 1:] - corners[:, :1])).sum(axis=1)
        return (corners[:, 0] + steps).astype(values.dtype)

    return blend(vertices), None if attributes is None else blend(attributes)


def _areas(corners: np.ndarray) -> np.ndarray:
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    return np.linalg.norm(normals, axis=1) / 2


def _in_order_of_place(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Sort the corners of each triangle, and the triangles, along one slanted direction.

    The slant keeps the vertices of a regular grid from tying.
    """
    x, y, z = (vertices - vertices.min(axis=0)).T
    place = x + 0.3819660113 * y + 0.1415926536 * z
    triangles = np.take_along_axis(triangles, np.argsort(place[triangles], axis=1), axis=1)
    first, second, third = place[triangles].T
    return triangles[np.argsort(first + 0.7548776662 * second + 0.5698402910 * third)]
