"""What every refiner offers."""

from torch import Tensor, nn


class Refiner(nn.Module):
    """Adjusts an episode's prototypes and queries before they are compared.

    It serves any number of classes and queries, in any order.

    Attributes:
        transductive: Whether, together, one query's answer depends on the others.
    """

    transductive: bool = False

    def forward(self, prototypes: Tensor, queries: Tensor, together: bool) -> tuple[Tensor, Tensor]:
        """(episodes, way, dim) and (episodes, queries, dim) -> the same, refined.

        Unless ``together``, no query may change a prototype or another query.
        """
        raise NotImplementedError
