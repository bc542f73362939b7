"""The mean and covariance of a layer's inputs, from which its batch statistics follow."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.autograd.function import once_differentiable

from fewpoint.kernels.bodies import as_array, at_least_float32, use_numba
from fewpoint.kernels.jit import parallel, serial

_ROWS_AT_ONCE = 2048
_BLOCK = 128


def point_moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (dim,) and biased covariance (dim, dim) of (clouds, points, dim) features."""
    with torch.autocast(features.device.type, enabled=False):
        return _PointMoments.apply(at_least_float32(features).flatten(0, 1))


def edge_moments(features: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (2 dim,) and biased covariance of ``[x[j], x[i]]`` over all edges i -> j."""
    features = at_least_float32(features)
    with torch.autocast(features.device.type, enabled=False):
        if use_numba(features):
            return _EdgeMoments.apply(features, neighbours)
        clouds = torch.arange(len(features), device=features.device)[:, None, None]
        of_neighbour = features[clouds, neighbours]
        edges = torch.cat([of_neighbour, features[:, :, None].expand_as(of_neighbour)], dim=3)
        return point_moments(edges.flatten(1, 2))


class _PointMoments(torch.autograd.Function):
    """Covariance is symmetric, which halves the work of both passes."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor) -> tuple[Tensor, Tensor]:
        count, dim = rows.shape
        mean = rows.mean(0)
        upper = rows.new_zeros(dim, dim)
        for chunk in rows.split(_ROWS_AT_ONCE if rows.device.type == "cpu" else count):
            centred = chunk - mean
            for start in range(0, dim, _BLOCK):
                block = slice(start, start + _BLOCK)
                upper[block, start:].addmm_(centred[:, block].T, centred[:, start:])
        ctx.save_for_backward(rows, mean)
        return mean, (upper.triu() + upper.triu(1).T) / count

    @staticmethod
    def backward(ctx: Any, of_mean: Tensor, of_covariance: Tensor) -> Tensor:
        rows, mean = ctx.saved_tensors
        both_ways = (of_covariance + of_covariance.T) / len(rows)
        return torch.addmm(of_mean / len(rows) - mean @ both_ways, rows, both_ways)


class _EdgeMoments(torch.autograd.Function):
    """Sums over edges become sums over points, weighted by how often each is a neighbour."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, neighbours: Tensor) -> tuple[Tensor, Tensor]:
        clouds, points, dim = features.shape
        origin = features.mean((0, 1))  # working about it keeps float32 accurate
        shift = features.new_zeros(dim)
        neighbour_square, cross, centre_square = features.new_zeros(3, dim, dim)
        for chunk in _chunks(features):
            centred, around, weight = _spread(features[chunk] - origin, neighbours[chunk], False)
            shift += around.sum(0)
            neighbour_square.addmm_((centred * weight).T, centred)
            cross.addmm_(around.T, centred)
            centre_square.addmm_(centred.T, centred)
        second = torch.cat(
            [torch.cat([neighbour_square, cross], 1), torch.cat([cross.T, centre_square], 1)]
        )
        shift = torch.cat([shift, torch.zeros_like(shift)]) / (clouds * points)
        ctx.save_for_backward(features, neighbours, origin, shift)
        return shift + origin.repeat(2), second / (clouds * points) - torch.outer(shift, shift)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_mean: Tensor, of_covariance: Tensor) -> tuple[Tensor, None]:
        features, neighbours, origin, shift = ctx.saved_tensors
        clouds, points, dim = features.shape
        # An edge e = [x[j], x[i]] - origin gets the gradient e @ linear + constant.
        linear = (of_covariance + of_covariance.T) / (clouds * points)
        constant = of_mean / (clouds * points) - shift @ linear
        j, i = slice(dim), slice(dim, None)
        gradient = features.new_empty(features.shape)
        for chunk in _chunks(features):
            about_origin = features[chunk] - origin
            centred, around, weight = _spread(about_origin, neighbours[chunk], False)
            _, returning, _ = _spread(about_origin, neighbours[chunk], True)
            out = gradient[chunk].view(-1, dim)
            torch.addmm(constant[j], centred, linear[j, j], out=out).mul_(weight).add_(constant[i])
            out.addmm_(returning, linear[i, j]).addmm_(around, linear[j, i])
            out.addmm_(centred, linear[i, i])
        return gradient, None


def _chunks(features: Tensor) -> list[slice]:
    step = max(1, _ROWS_AT_ONCE // features.shape[1])
    return [slice(start, start + step) for start in range(0, len(features), step)]


def _spread(features: Tensor, neighbours: Tensor, reverse: bool) -> tuple[Tensor, Tensor, Tensor]:
    """As rows: the features, their sums along edges over k, and each point's in-degree over k."""
    sums = features.new_zeros(features.shape)
    weights = features.new_zeros(features.shape[:2])
    _sum_edges(*map(as_array, (features, neighbours, sums, weights)), reverse)
    return features.flatten(0, 1), sums.flatten(0, 1), weights.view(-1, 1)


@parallel
def _sum_edges(
    features: np.ndarray, neighbours: np.ndarray, sums: np.ndarray, weights: np.ndarray, back: bool
) -> None:
    for cloud in prange(len(features)):
        _sum_cloud(features[cloud], neighbours[cloud], sums[cloud], weights[cloud], back)


@serial
def _sum_cloud(
    features: np.ndarray, neighbours: np.ndarray, sums: np.ndarray, weights: np.ndarray, back: bool
) -> None:
    points, k = neighbours.shape
    share = np.float32(1 / k)
    for i in range(points):
        for slot in range(k):
            j = np.int64(neighbours[i, slot])
            weights[j] += 1
            source, target = (np.uint64(i), np.uint64(j)) if back else (np.uint64(j), np.uint64(i))
            for c in range(features.shape[1]):
                sums[target, c] += share * features[source, c]
    for i in range(points):
        weights[i] *= share
