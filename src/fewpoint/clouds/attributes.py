"""Colour and intensity as histograms that join an embedding."""

from collections.abc import Sequence

import numpy as np

from fewpoint.io import FEATURES

_COLOR_LEVELS = np.linspace(0, 1, 4)
# Scanners write intensity from 0 to 1, to 255 or to 65,535, or signed, so its bins are logarithmic.
_INTENSITY_LEVELS = np.linspace(-16, 16, 65)


def attribute_features(attributes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The root of a soft histogram of each named attribute: (points, k) -> (bins,) float32."""
    histograms = []
    ends = np.cumsum([FEATURES[name] for name in names])
    for name, values in zip(names, np.split(attributes, ends[:-1], axis=1), strict=True):
        if name == "color":
            shares = np.einsum("pr,pg,pb->rgb", *_soft_bins(values.T, _COLOR_LEVELS)).ravel()
        else:
            shares = _soft_bins(np.arcsinh(64 * values[:, 0]), _INTENSITY_LEVELS).sum(axis=0)
        histograms.append(np.sqrt(shares / shares.sum() / 2))
    return np.concatenate(histograms).astype(np.float32)


def _soft_bins(values: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Share each value between the two levels around it."""
    gaps = np.abs(values.clip(levels[0], levels[-1])[..., None] - levels)
    return np.maximum(0, 1 - gaps / (levels[1] - levels[0]))
