"""Encoders and poolings, by name."""

from collections.abc import Callable
from typing import Any

from fewpoint.encoders.base import Encoder
from fewpoint.encoders.dgcnn import DGCNN
from fewpoint.encoders.geometry import GeometryEncoder
from fewpoint.encoders.joined import GeometryViewsEncoder
from fewpoint.encoders.point_encoder import PointEncoder
from fewpoint.encoders.pointnet import PointNet
from fewpoint.encoders.pooling import MaxPooling
from fewpoint.encoders.spf import SalientPartFusion
from fewpoint.encoders.views import ViewsEncoder
from fewpoint.errors import FewpointError, look_up

DEFAULT_ENCODER = "geometry+views"

ENCODERS: dict[str, Callable[..., Encoder]] = {
    "geometry": GeometryEncoder,
    "views": ViewsEncoder,
    "geometry+views": GeometryViewsEncoder,
    "pointnet": PointNet,
    "dgcnn": DGCNN,
}

POOLINGS: dict[str, type[MaxPooling]] = {"max": MaxPooling, "spf": SalientPartFusion}


def create_encoder(name: str, pooling: str | None = None, points: int | None = None) -> Encoder:
    """Make an encoder: (clouds, points, 3) -> (clouds, dim). Trainable weights start at random.

    Args:
        name: One of `ENCODERS`.
        pooling: For a point network, ``"max"`` or ``"spf"``.
        points: For a point network, how many points a cloud is thinned to when it is read.

    Example:
        >>> import torch
        >>> create_encoder("dgcnn")(torch.randn(2, 64, 3)).shape
        torch.Size([2, 1024])
    """
    make = look_up("encoder", name, ENCODERS)
    settings: dict[str, Any] = {}
    if pooling is not None:
        settings["pooling"] = look_up("pooling", pooling, POOLINGS)()
    if points is not None:
        settings["points"] = points
    if settings and not (isinstance(make, type) and issubclass(make, PointEncoder)):
        raise FewpointError(f"the encoder {name} has no {' or '.join(settings)} to set")
    return make(**settings)
