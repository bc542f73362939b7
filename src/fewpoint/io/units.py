"""Units of length, and the way from degrees to metres."""

import math
import re

import numpy as np

from fewpoint.errors import FewpointError

UNITS = {
    "m": 1.0,
    "dm": 0.1,
    "cm": 0.01,
    "mm": 0.001,
    "um": 1e-6,
    "km": 1000.0,
    "in": 0.0254,
    "ft": 0.3048,
    "us-ft": 1200 / 3937,
}
"""The metres in each unit."""

_SPELLINGS = {
    "m": r"met(er|re)s?",
    "cm": r"centimet(er|re)s?",
    "mm": r"millimet(er|re)s?",
    "um": r"[\u00b5\u03bc]m|microns?",
    "km": r"kilomet(er|re)s?",
    "in": r"inch(es)?",
    "ft": r"f(ee|oo)t",
    "us-ft": r"ft.?us|us.?(survey.)?f(ee|oo)?t",
}

# The WGS 84 ellipsoid. Over one object, the others differ from it by less than 0.02 %.
_RADIUS = 6378137.0
_ECCENTRICITY_SQUARED = 0.00669437999014


def parse_unit(text: str) -> float | None:
    """The metres in the unit that a header spells as ``text``, if it is one."""
    text = text.strip().lower()
    names = (name for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, text))
    return UNITS.get(text) or UNITS.get(next(names, ""))


def unit_name(metres: float) -> str:
    """The name of the unit that is so many metres long."""
    names = (name for name, size in UNITS.items() if math.isclose(size, metres, rel_tol=1e-7))
    return next(names, f"{metres:g} m")


def look_like_degrees(points: np.ndarray) -> bool:
    """Whether x and y are a place on Earth, and span next to nothing beside z."""
    first, last = points[0].tolist(), points[-1].tolist()
    if abs(first[0] - last[0]) + abs(first[1] - last[1]) > 0.01:
        return False
    if not (0.1 < abs(first[0]) <= 180 and 0.1 < abs(first[1]) <= 90):
        return False
    # Quantiles, so that a stray point far above does not make a real object look thin.
    low, high = np.quantile(points[:: len(points) // 1000 + 1], [0.1, 0.9], axis=0)
    east, north, up = high - low
    return bool(1e-7 * up < max(east, north) < 2e-4 * up)


def project_degrees(points: np.ndarray) -> None:
    """Replace longitude and latitude with metres east and north of the middle point, in place."""
    east, north = points[:, 0], points[:, 1]
    if max(east.max(), -east.min()) > 360 or max(north.max(), -north.min()) > 90:
        raise FewpointError(
            "the coordinates are declared as degrees of longitude and latitude, "
            "but lie outside their range"
        )
    sample = points[:: len(points) // 1000 + 1, :2]
    longitude, latitude = np.quantile(sample, 0.5, axis=0, method="lower")
    east -= longitude
    east[east > 180] -= 360
    east[east < -180] += 360
    north -= latitude
    flattening = 1 - _ECCENTRICITY_SQUARED * math.sin(math.radians(latitude)) ** 2
    east *= math.radians(_RADIUS / flattening**0.5) * math.cos(math.radians(latitude))
    north *= math.radians(_RADIUS * (1 - _ECCENTRICITY_SQUARED) / flattening**1.5)
