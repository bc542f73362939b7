"""A method: an encoder, refiners and a head."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fewpoint.encoders import Encoder
from fewpoint.heads.prototypes import PrototypeHead, class_means, squared_distances
from fewpoint.refiners import Refiner

FIXED_SCALE = 7.0
"""Logits per unit of squared distance, for features that no training has scaled."""


@dataclass(frozen=True)
class Features:
    """Clouds as a method compares them, under any leading axes.

    Attributes:
        embeddings: (..., parts, dim), from the encoder.
        measures: Each (..., k): what the encoder does not see, such as physical size. A query's
            row is NaN where the measure means nothing for it.
    """

    embeddings: Tensor
    measures: tuple[Tensor, ...] = ()

    def __getitem__(self, rows: np.ndarray | Tensor | slice | None) -> "Features":
        return Features(self.embeddings[rows], tuple(each[rows] for each in self.measures))

    def measure_distances(self, means: "Features") -> Iterator[Tensor]:
        """For each measure, (episodes, queries, way) squared distances; 0 where it is NaN."""
        for measured, of_classes in zip(self.measures, means.measures, strict=True):
            yield squared_distances(measured, of_classes).nan_to_num()

    def joined(self) -> Tensor:
        """Everything as one vector a cloud, with zeros for a measure that means nothing."""
        return torch.cat([self.embeddings.flatten(-2), *self.measures], dim=-1).nan_to_num()


class Method(nn.Module):
    """Classifies in two steps, `adapt` and `score`, each on a batch of episodes."""

    def __init__(self, encoder: Encoder, refiners: Sequence[Refiner], head: PrototypeHead) -> None:
        super().__init__()
        self.encoder = encoder
        self.refiners = nn.ModuleList(refiners)
        self.head = head
        self.transductive = any(refiner.transductive for refiner in refiners)

    @property
    def needs_training(self) -> bool:
        """Whether there are weights that start at random."""
        return bool([*self.encoder.parameters(), *self.refiners.parameters()])

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.head.log_scale.device

    def embed(self, points: Tensor, counts: Tensor) -> Tensor:
        """(clouds, points, 3) -> (clouds, parts, dim)."""
        return self.encoder(points, counts).unflatten(1, (self.encoder.parts, -1))

    def adapt(self, examples: Features, labels: Tensor, way: int) -> Features:
        """Examples (episodes, examples, ...) and labels -> prototypes (episodes, way, ...)."""
        embeddings = class_means(examples.embeddings.flatten(2), labels, way)
        return Features(
            embeddings.unflatten(2, examples.embeddings.shape[2:]),
            tuple(class_means(each, labels, way) for each in examples.measures),
        )

    def score(self, state: Features, queries: Features, together: bool = False) -> Tensor:
        """The log probability of each class, (episodes, queries, way).

        Each part is scored by itself, and the parts' probabilities are averaged.
        """
        episodes, count, parts, _ = queries.embeddings.shape
        prototypes = state.embeddings.transpose(1, 2).flatten(0, 1)
        embeddings = queries.embeddings.transpose(1, 2).flatten(0, 1)
        for refiner in self.refiners:
            prototypes, embeddings = refiner(prototypes, embeddings, together and count > 1)
        logits = self.head(embeddings, prototypes).unflatten(0, (episodes, parts))
        for distances in queries.measure_distances(state):
            logits = logits - FIXED_SCALE * distances[:, None]
        return logits.log_softmax(3).logsumexp(1) - np.log(parts)

    def weights(self) -> dict[str, np.ndarray]:
        """A copy of the state, as files store it."""
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        """Take over what `weights` returned."""
        self.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
