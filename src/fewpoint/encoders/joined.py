"""The default encoder: geometry and views, side by side."""

import torch
from torch import Tensor

from fewpoint.encoders.geometry import GeometryEncoder
from fewpoint.encoders.training_free import TrainingFreeEncoder
from fewpoint.encoders.views import ViewsEncoder
from fewpoint.kernels.local_shapes import LocalShapes


class GeometryViewsEncoder(TrainingFreeEncoder):
    """Joins `GeometryEncoder` and `ViewsEncoder`, with one neighbour search for both."""

    dim = GeometryEncoder.dim + ViewsEncoder.dim
    pretrained = ViewsEncoder.pretrained
    revision = GeometryEncoder.revision + ViewsEncoder.revision

    def __init__(self) -> None:
        super().__init__()
        self.geometry = GeometryEncoder()
        self.views = ViewsEncoder()

    def load_pretrained(self) -> None:
        self.views.load_pretrained()

    def describe(self, points: Tensor, counts: Tensor, shapes: LocalShapes) -> Tensor:
        halves = [half.describe(points, counts, shapes) for half in (self.geometry, self.views)]
        return torch.cat(halves, dim=1)
