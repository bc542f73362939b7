"""The units that a LAS file states, as well-known text or as GeoTIFF keys."""

import logging
import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import laspy

from fewpoint.errors import FewpointError

logger = logging.getLogger(__name__)

# The keys and values of the OGC GeoTIFF standard, 19-008r4.
_MODEL, _GEODETIC_CRS, _ANGULAR_UNIT = 1024, 2048, 2054
_PROJECTED_CRS, _LINEAR_UNIT, _LINEAR_UNIT_SIZE = 3072, 3076, 3077
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099
_PROJECTED, _GEOGRAPHIC, _GEOCENTRIC = 1, 2, 3
_DEGREES = (9102, 9122)
_IN_DOUBLES = 34736


class _Units(NamedTuple):
    level: float | None = None
    height: float | None = None
    degrees: bool = False
    geocentric: bool = False


def stated_units(header: laspy.LasHeader) -> tuple[tuple[float | None, ...], bool]:
    """The metres in a unit of each axis, where stated, and whether x and y are degrees."""
    records = {type(record).__name__: record for record in [*header.vlrs, *(header.evlrs or ())]}
    text = records.get("WktCoordinateSystemVlr")
    units = _from_crs(text.string.strip("\0 ")) if text else _Units()
    if "GeoKeyDirectoryVlr" in records and not units.height:
        stated = units != _Units()
        keyed = _from_keys(_keys(records), vertical_only=stated)
        units = units._replace(height=keyed.height) if stated else keyed
    # Some writers label projected coordinates as geocentric, but those are not on the Earth.
    if units.geocentric and 6.3e6 < math.hypot(*header.mins) < 6.4e6:
        raise FewpointError("its coordinates are geocentric, so no axis points up; project it")
    return (units.level, units.level, units.height), units.degrees


def _keys(records: dict[str, Any]) -> dict[int, Any]:
    doubles = getattr(records.get("GeoDoubleParamsVlr"), "doubles", [])
    keys = {}
    for key in records["GeoKeyDirectoryVlr"].geo_keys:
        if key.tiff_tag_location == 0:
            keys[key.id] = key.value_offset
        elif key.tiff_tag_location == _IN_DOUBLES and key.value_offset < len(doubles):
            keys[key.id] = doubles[key.value_offset].value
    return keys


def _from_keys(keys: dict[int, Any], vertical_only: bool) -> _Units:
    """A key that names a unit wins over the unit of the system that another key names."""
    height = _length(keys.get(_VERTICAL_UNIT)) or _from_code(keys.get(_VERTICAL_CRS)).height
    if vertical_only:
        return _Units(height=height)
    model = keys.get(_MODEL)
    if model == _GEOCENTRIC:
        return _Units(geocentric=True)
    system = _from_code(keys.get(_PROJECTED_CRS))
    level = _length(keys.get(_LINEAR_UNIT)) or keys.get(_LINEAR_UNIT_SIZE) or system.level
    if not system.level and (model == _GEOGRAPHIC or (model != _PROJECTED and not level)):
        system = _from_code(keys.get(_GEODETIC_CRS) or keys.get(_PROJECTED_CRS))
        level = system.level
        if system.degrees or (model == _GEOGRAPHIC and not level):
            if keys.get(_ANGULAR_UNIT, _DEGREES[0]) not in _DEGREES:
                raise _other_angles()
            return _Units(None, height or system.height, True)
    return system._replace(level=level, height=height or system.height)


def _length(code: int | None) -> float | None:
    return _lengths().get(str(code)) if code else None


@cache
def _lengths() -> dict[str, float]:
    from pyproj.database import get_units_map

    return {unit.code: unit.conv_factor for unit in get_units_map("EPSG", "linear").values()}


def _from_code(code: int | None) -> _Units:
    return _from_crs(f"EPSG:{code}") if code and 1024 <= code < 32767 else _Units()


@lru_cache(maxsize=64)
def _from_crs(text: str) -> _Units:
    if not text.strip("'\""):
        return _Units()
    import pyproj

    try:
        crs = pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        logger.warning("Ignoring a coordinate system that PROJ does not know: %.80s", text)
        return _Units()
    if crs.is_geocentric:
        return _Units(geocentric=True)
    level = height = None
    for axis in crs.axis_info:
        if axis.direction in ("up", "down"):
            height = axis.unit_conversion_factor
        else:
            level = axis.unit_conversion_factor
    if not crs.is_geographic:
        return _Units(level, height)
    if not math.isclose(level or 0, math.radians(1), rel_tol=1e-6):
        raise _other_angles()
    return _Units(None, height, True)


def _other_angles() -> FewpointError:
    return FewpointError("its coordinates are angles, but not degrees; project it first")
