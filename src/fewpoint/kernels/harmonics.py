"""Fourier magnitudes of weighted points about the vertical axis, in soft rings."""

import numpy as np
import torch
from numba import prange
from torch import Tensor

from fewpoint.kernels.bodies import as_array
from fewpoint.kernels.jit import inline, parallel, serial

HEIGHTS, RADII, ORDERS, FRAMES = 9, 5, 5, 2
REACH = 2.0  # How far a point is felt, in bins.
SOFTENING = 1e-2  # Nearer the axis than this, a point's azimuth fades out.


def ring_harmonics(points: Tensor, weights: Tensor, counts: Tensor) -> Tensor:
    """Give |sum of weight * bin(height) * bin(radius) * exp(i * order * azimuth)| on the CPU.

    A turn about the vertical changes only the phases, so it cancels out. The bins of the first
    frame span the unit sphere. Those of the second are stretched to the cloud's own height and
    radius. At ``d`` bins from its centre, a bin has the value (1 - (d / REACH)²)⁴.

    Args:
        points: (clouds, points, 3) float32 in the unit sphere.
        weights: (clouds, kinds, points) float32.
        counts: (clouds,): how many points of each cloud to use.

    Returns:
        (clouds, FRAMES, HEIGHTS, RADII, kinds, ORDERS) float32.
    """
    magnitudes = torch.empty(len(points), FRAMES, HEIGHTS, RADII, weights.shape[1], ORDERS)
    _all_frames(*map(as_array, (points, weights, counts, magnitudes)))
    return magnitudes


@parallel
def _all_frames(
    points: np.ndarray, weights: np.ndarray, counts: np.ndarray, magnitudes: np.ndarray
) -> None:
    for task in prange(len(points) * FRAMES):
        cloud, frame = np.int64(task) // FRAMES, np.int64(task) % FRAMES
        _one_frame(points[cloud], weights[cloud], counts[cloud], frame, magnitudes[cloud, frame])


@inline
def _bin(offset: np.float32) -> np.float32:
    value = max(np.float32(1) - offset * offset * np.float32(1 / REACH**2), np.float32(0))
    return (value * value) * (value * value)


@serial
def _one_frame(
    points: np.ndarray, weights: np.ndarray, count: int, stretched: int, out: np.ndarray
) -> None:
    heights, radii = np.empty(count, np.float32), np.empty(count, np.float32)
    waves = np.empty((2 * (ORDERS - 1), count), np.float32)
    low, high, widest = np.inf, -np.inf, 0.0
    for i in range(count):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        heights[i], radii[i] = z, np.sqrt(x * x + y * y)
        low, high, widest = min(low, z), max(high, z), max(widest, radii[i])
        step = np.complex64(complex(x, y) * (1 / np.sqrt(x * x + y * y + SOFTENING**2)))
        wave = step
        for order in range(ORDERS - 1):
            waves[2 * order, i], waves[2 * order + 1, i] = wave.real, wave.imag
            wave *= step

    # The softening also keeps a flat or straight cloud's rounding errors from being stretched.
    middle, span, reach = 0.0, 2.0, 1.0
    if stretched:
        middle, span, reach = (low + high) / 2, high - low + SOFTENING, widest + SOFTENING
    for i in range(count):
        heights[i] = ((heights[i] - middle) / span + 0.5) * (HEIGHTS - 1)
        radii[i] = radii[i] / reach * (RADII - 1)

    ring = np.empty(count, np.float32)
    for height in range(HEIGHTS):
        for radius in range(RADII):
            for i in range(count):
                ring[i] = _bin(heights[i] - np.float32(height)) * _bin(
                    radii[i] - np.float32(radius)
                )
            for kind in range(len(weights)):
                _sum_waves(ring, weights[kind], waves, out[height, radius, kind])


@inline
def _sum_waves(ring: np.ndarray, weights: np.ndarray, waves: np.ndarray, out: np.ndarray) -> None:
    """The five orders are written out so that their sums stay in vector registers."""
    total = c1 = s1 = c2 = s2 = c3 = s3 = c4 = s4 = np.float32(0)
    for i in range(len(ring)):
        weight = ring[i] * weights[i]
        total += weight
        c1, s1 = c1 + weight * waves[0, i], s1 + weight * waves[1, i]
        c2, s2 = c2 + weight * waves[2, i], s2 + weight * waves[3, i]
        c3, s3 = c3 + weight * waves[4, i], s3 + weight * waves[5, i]
        c4, s4 = c4 + weight * waves[6, i], s4 + weight * waves[7, i]
    out[0] = abs(total)
    out[1], out[2] = np.sqrt(c1 * c1 + s1 * s1), np.sqrt(c2 * c2 + s2 * s2)
    out[3], out[4] = np.sqrt(c3 * c3 + s3 * s3), np.sqrt(c4 * c4 + s4 * s4)
