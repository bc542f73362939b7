"""Named methods, and how to build one."""

from dataclasses import dataclass, replace
from typing import Any

from fewpoint.encoders import create_encoder
from fewpoint.errors import look_up
from fewpoint.heads.prototypes import DISTANCES, PrototypeHead
from fewpoint.methods.pipeline import FIXED_SCALE, Method
from fewpoint.refiners import REFINERS

DEFAULT_METHOD = "protonet"


@dataclass(frozen=True)
class Recipe:
    """All that it takes to build a method, apart from its weights.

    ``pooling`` and ``points`` are the encoder's own unless they are set.
    """

    method: str
    encoder: str
    pooling: str | None = None
    refiners: tuple[str, ...] = ()
    distance: str = "euclidean"
    points: int | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "refiners", tuple(self.refiners))

    def build(self) -> Method:
        """The method in evaluation mode, with fresh weights."""
        encoder = create_encoder(self.encoder, self.pooling, self.points)
        refiners = [look_up("refiner", name, REFINERS)() for name in self.refiners]
        look_up("distance", self.distance, DISTANCES)
        # A network's channels start with unit variance, so its distances grow with their number.
        network = self.distance == "euclidean" and bool(list(encoder.parameters()))
        scale = encoder.dim**-0.5 if network else FIXED_SCALE
        return Method(encoder, refiners, PrototypeHead(self.distance, scale)).eval()


METHODS = {
    recipe.method: recipe
    for recipe in (
        Recipe("protonet", "dgcnn"),
        Recipe("pcia", "dgcnn", pooling="spf", refiners=("sci+", "cif+")),
    )
}


def choose_recipe(method: str, **changes: Any) -> Recipe:
    """The named recipe with every change that is not ``None``."""
    given = {name: value for name, value in changes.items() if value is not None}
    return replace(look_up("method", method, METHODS), **given)
