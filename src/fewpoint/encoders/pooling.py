"""Poolings turn per-point features into one vector.

Each reads a channel at a few points only, so it works in two steps. `pick` finds those points
without gradients; `forward` combines the values there. Training never keeps the wide features.
"""

from torch import Tensor, nn

from fewpoint.kernels.strongest import strongest_points


class MaxPooling(nn.Module):
    """Each channel's maximum over the points."""

    def pick(self, features: Tensor, counts: Tensor | None) -> Tensor:
        """(clouds, points, channels) -> (clouds, m, channels), the points that are read."""
        return strongest_points(features)

    def forward(self, picked: Tensor) -> Tensor:
        """(clouds, m, channels) -> (clouds, channels)."""
        return picked[:, 0]
