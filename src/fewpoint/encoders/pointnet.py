"""PointNet (Qi et al. 2017) without its transform nets, as in appendix A of Ye et al. 2023."""

from itertools import pairwise

from torch import Tensor, nn

from fewpoint.encoders.layers import NormedLinear
from fewpoint.encoders.point_encoder import PointEncoder
from fewpoint.encoders.pooling import MaxPooling

_WIDTHS = (3, 64, 64, 64, 128)


class PointNet(PointEncoder):
    """Five layers on each point by itself."""

    def __init__(self, pooling: MaxPooling | None = None, points: int = 512) -> None:
        super().__init__(_WIDTHS[-1], 0.0, pooling, points)
        self.layers = nn.Sequential(*(NormedLinear(*pair, 0.0) for pair in pairwise(_WIDTHS)))

    def backbone(self, points: Tensor, counts: Tensor | None) -> Tensor:
        return self.layers(points)
