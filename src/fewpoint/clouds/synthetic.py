"""Made-up scans of everyday objects, for the demo and for tests."""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.random import Generator

_POINTS_PER_PART = 3000

Vector = tuple[float, float, float] | np.ndarray
Part = tuple[np.ndarray, float]  # Points spread evenly over a surface, and its area.


def make_shape(name: str, rng: Generator) -> np.ndarray:
    """Scan a new object of one of `SHAPES`: (n, 3) float64 in metres, standing on Z.

    Proportions, heading, position and density vary. The scan is noisy, thinner on the far side,
    and has a hole where something stood in the way.
    """
    surfaces, areas = zip(*_BUILDERS[name](rng), strict=True)
    counts = rng.multinomial(rng.integers(600, _POINTS_PER_PART), np.divide(areas, sum(areas)))
    points = np.concatenate([part[:count] for part, count in zip(surfaces, counts, strict=True)])

    heading = rng.uniform(0, 2 * np.pi)
    cosine, sine = np.cos(heading), np.sin(heading)
    points = points @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    depth = (points[:, 0] - points[:, 0].min()) / np.ptp(points[:, 0])
    points = points[rng.random(len(points)) > rng.uniform(0.3, 0.9) * depth]
    from_hole = np.linalg.norm(points - rng.choice(points), axis=1)
    points = points[from_hole > np.quantile(from_hole, rng.uniform(0.05, 0.2))]

    noise = rng.uniform(0.002, 0.006) * np.ptp(points, axis=0).max()
    position = np.append(rng.uniform(-50, 50, 2), 0)
    return rng.permutation(points) + rng.normal(0, noise, points.shape) + position


def _box(rng: Generator, centre: Vector, sides: Vector) -> Part:
    faces = np.prod(np.asarray(sides)) / np.asarray(sides)
    points = rng.uniform(-0.5, 0.5, (_POINTS_PER_PART, 3))
    normals = rng.choice(3, len(points), p=faces / faces.sum())
    points[np.arange(len(points)), normals] = rng.choice([-0.5, 0.5], len(points))
    return points * sides + centre, 2 * faces.sum()


def _cone(rng: Generator, start: Vector, end: Vector, first: float, last: float) -> Part:
    """The side of a cone whose radius goes from ``first`` at its start to ``last`` at its end."""
    axis = np.subtract(end, start)
    across = np.linalg.svd(axis[None])[2][1:]
    share, angle = rng.random((2, _POINTS_PER_PART, 1))
    radius = np.sqrt(first**2 + share * (last**2 - first**2))
    along = share * (first + last) / (first + radius)
    circle = np.hstack([np.cos(2 * np.pi * angle), np.sin(2 * np.pi * angle)]) @ across
    slant = np.hypot(np.linalg.norm(axis), last - first)
    return along * axis + radius * circle + start, np.pi * (first + last) * slant


def _foliage(rng: Generator, centre: Vector, radius: float) -> Part:
    directions = rng.normal(size=(_POINTS_PER_PART, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    depths = rng.uniform(0.5, 1, (_POINTS_PER_PART, 1))
    return directions * depths * radius + centre, 4 * np.pi * radius**2


def _on_four_legs(rng: Generator, length: float, width: float, height: float) -> list[Part]:
    inset, thickness = rng.uniform(0.38, 0.47), rng.uniform(0.018, 0.035)
    corners = product((-inset * length, inset * length), (-inset * width, inset * width))
    legs = [_cone(rng, (x, y, 0), (x, y, height), thickness, thickness) for x, y in corners]
    return [_box(rng, (0, 0, height), (length, width, rng.uniform(0.02, 0.06))), *legs]


def _chair(rng: Generator) -> list[Part]:
    depth, width, seat, back = rng.uniform((0.38, 0.38, 0.4, 0.35), (0.55, 0.6, 0.52, 0.65))
    rest = back * rng.uniform(0.5, 1)
    parts = _on_four_legs(rng, depth, width, seat)
    parts.append(_box(rng, (depth / 2, 0, seat + back - rest / 2), (0.04, width, rest)))
    has_arms = rng.random() < 0.4
    for y in (-width / 2, width / 2):
        parts.append(_cone(rng, (depth / 2, y, seat), (depth / 2, y, seat + back), 0.02, 0.02))
        if has_arms:
            parts.append(_box(rng, (0, y, seat + 0.22), (depth, 0.05, 0.03)))
    return parts


def _table(rng: Generator) -> list[Part]:
    return _on_four_legs(rng, *rng.uniform((0.8, 0.6, 0.55), (2, 1, 0.9)))


def _lamp(rng: Generator) -> list[Part]:
    height, foot, shade, drop = rng.uniform((1.1, 0.12, 0.15, 0.2), (1.9, 0.22, 0.3, 0.4))
    return [
        _cone(rng, (0, 0, 0), (0, 0, 0.05), foot, 0.02),
        _cone(rng, (0, 0, 0), (0, 0, height), 0.02, 0.02),
        _cone(rng, (0, 0, height - drop), (0, 0, height), shade, shade * rng.uniform(0.4, 1)),
    ]


def _car(rng: Generator) -> list[Part]:
    length, width, body, wheel = rng.uniform((3.4, 1.6, 0.5, 0.28), (5, 1.9, 0.8, 0.38))
    cabin, roof, offset = rng.uniform((0.4, 0.4, -0.15), (0.65, 0.6, 0))
    parts = [
        _box(rng, (0, 0, wheel + body / 2), (length, width, body)),
        _box(rng, (offset * length, 0, wheel + body + roof / 2), (cabin * length, width, roof)),
    ]
    for x, y in product((-0.3 * length, 0.3 * length), (-width / 2, width / 2)):
        parts.append(_cone(rng, (x, 0.75 * y, wheel), (x, y, wheel), wheel, wheel))
        parts.append(_cone(rng, (x, y, wheel), (x, 1.02 * y, wheel), wheel, 0.01))
    return parts


def _tree(rng: Generator) -> list[Part]:
    trunk, crown, girth = rng.uniform((1.5, 1.2, 0.15), (4, 3, 0.35))
    parts = [_cone(rng, (0, 0, 0), (0, 0, trunk + crown), girth, girth / 2)]
    for _ in range(rng.integers(3, 8)):
        centre = rng.uniform(-0.5, 0.5, 3) * crown + (0, 0, trunk + crown)
        parts.append(_foliage(rng, centre, crown * rng.uniform(0.4, 0.7)))
    return parts


def _sign(rng: Generator) -> list[Part]:
    height, width, plate = rng.uniform((1.8, 0.4, 0.4), (3.2, 0.9, 0.9))
    return [
        _cone(rng, (0, 0, 0), (0, 0, height), 0.035, 0.035),
        _box(rng, (0.04, 0, height - plate / 2), (0.01, width, plate)),
    ]


_BUILDERS: dict[str, Callable[[Generator], list[Part]]] = {
    "car": _car,
    "chair": _chair,
    "lamp": _lamp,
    "sign": _sign,
    "table": _table,
    "tree": _tree,
}
SHAPES = tuple(_BUILDERS)
