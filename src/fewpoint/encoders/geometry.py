"""A descriptor of where a cloud has planes, lines and scatter, whatever its heading."""

from torch import Tensor
from torch.nn.functional import normalize

from fewpoint.encoders.training_free import TrainingFreeEncoder
from fewpoint.kernels.harmonics import FRAMES, HEIGHTS, ORDERS, RADII, ring_harmonics
from fewpoint.kernels.local_shapes import KINDS, LocalShapes


class GeometryEncoder(TrainingFreeEncoder):
    """Harmonics of each kind of local shape in rings about the up axis. It needs no download."""

    dim = FRAMES * HEIGHTS * RADII * len(KINDS) * ORDERS

    def describe(self, points: Tensor, counts: Tensor, shapes: LocalShapes) -> Tensor:
        # Weighting by spacing evens out a scanner's uneven density.
        magnitudes = ring_harmonics(points, shapes.kinds * shapes.spacing[:, None], counts)
        return normalize(magnitudes.flatten(2).sqrt(), dim=2).flatten(1) / FRAMES**0.5
