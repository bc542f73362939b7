"""What a pretrained image model sees in depth images of a cloud."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fewpoint.clouds.render import render_views
from fewpoint.encoders.dinov2 import PATCH, REPOSITORY, WIDTH, load_dinov2
from fewpoint.encoders.training_free import TrainingFreeEncoder
from fewpoint.kernels.local_shapes import LocalShapes

GRID, LAYERS = 6, 7
_FULL_INK = 0.15  # A pixel with this much ink counts wholly as part of the object.
_LEAST_COVER = 0.02  # The network skips patches that the object covers less than this.
_NORM = 1.3  # At this length, clouds lie about as far apart as they do by geometry.


class ViewsEncoder(TrainingFreeEncoder):
    """The mean DINOv2 token of the object's patches over six views, from a middle layer."""

    dim = WIDTH
    pretrained = REPOSITORY

    def load_pretrained(self) -> None:
        load_dinov2(LAYERS, GRID)

    def describe(self, points: Tensor, counts: Tensor, shapes: LocalShapes) -> Tensor:
        # One cloud at a time: the rounding of a matrix product depends on how many rows it has.
        clouds = zip(points, shapes.spacing, counts.tolist(), strict=True)
        return torch.stack([_embed(cloud[:n], spacing[:n]) for cloud, spacing, n in clouds])


def _embed(points: Tensor, spacing: Tensor) -> Tensor:
    ink = torch.from_numpy(render_views(points.numpy(), spacing.numpy(), GRID * PATCH))
    ink = ink.view(-1, GRID, PATCH, GRID, PATCH).transpose(2, 3).reshape(-1, GRID**2, PATCH**2)
    cover = (ink / _FULL_INK).clamp(max=1).mean(2)
    kept = cover >= _LEAST_COVER
    tokens = load_dinov2(LAYERS, GRID)(1 - ink, kept)
    shares = normalize(cover * kept, p=1, dim=1)[kept]
    return _NORM * normalize((shares[:, None] * tokens).sum(0), dim=0)
