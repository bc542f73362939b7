"""Physical size as features that join an embedding."""

import numpy as np

_OCTAVES = np.arange(-14, 22.01, 0.75)  # The bins' centres, as log2 of a length in any unit.
_WIDTH = 0.75
_THINNEST = 1 / 64
_WEIGHT = 0.55


def size_features(extent: np.ndarray) -> np.ndarray:
    """Spread the logarithm of each length over soft bins: (clouds, 3) -> (clouds, k) float32.

    The distance between two rows depends only on the ratios of their lengths, so any unit serves.
    """
    extent = np.maximum(extent, _THINNEST * extent.max(axis=1, keepdims=True))
    octaves = np.log2(extent.clip(2 ** _OCTAVES[0], 2 ** _OCTAVES[-1]))
    bins = np.exp(-0.5 * ((octaves[..., None] - _OCTAVES) / _WIDTH) ** 2)
    bins *= _WEIGHT / np.sqrt(3) / np.linalg.norm(bins, axis=2, keepdims=True)
    return bins.reshape(len(extent), 3 * len(_OCTAVES)).astype(np.float32)
