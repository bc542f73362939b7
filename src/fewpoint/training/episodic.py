"""One training episode, and validation."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fewpoint.clouds.augment import jitter, resample, turn
from fewpoint.datasets.episodes import draw_episode
from fewpoint.evaluation.scores import Protocol, score_episodes
from fewpoint.methods.embedding import embed_points
from fewpoint.methods.pipeline import Features, Method
from fewpoint.training.data import Clouds
from fewpoint.training.settings import Schedule


def episode_loss(
    method: Method, clouds: Clouds, schedule: Schedule, step: int
) -> tuple[Tensor, float]:
    """The cross-entropy and the accuracy of a step's episode, its queries judged together."""
    rng = np.random.default_rng([schedule.seed, step])
    way = min(schedule.way, len(clouds.members))
    episode = draw_episode(list(clouds.members.values()), way, schedule.shot, schedule.query, rng)
    rows = np.concatenate([episode.examples, episode.queries])
    points, counts = resample(clouds.points[rows], clouds.counts[rows], method.encoder.points, rng)
    if schedule.augment:
        points = jitter(turn(points, rng), rng)

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(method.device)

    method.train()
    # Only the encoder is narrowed: distances between embeddings need float32.
    with torch.autocast(method.device.type, torch.bfloat16, schedule.precision == "bfloat16"):
        embeddings = method.embed(tensor(points), tensor(counts))
    examples, queries = embeddings[None].split([len(episode.examples), len(episode.queries)], dim=1)
    state = method.adapt(Features(examples), tensor(episode.example_labels)[None], way)
    scores = method.score(state, Features(queries), together=True)[0]
    labels = tensor(episode.query_labels)
    return functional.nll_loss(scores, labels), 100 * float(
        (scores.argmax(1) == labels).float().mean()
    )


def validate(method: Method, clouds: Clouds, schedule: Schedule) -> float:
    """The accuracy on held-out clouds, on the same episodes every time."""
    method.eval()
    own = [points[:count] for points, count in zip(clouds.points, clouds.counts, strict=True)]
    embeddings = torch.from_numpy(embed_points(method, own)).to(method.device)
    protocol = Protocol(
        way=min(schedule.way, len(clouds.members)),
        shot=schedule.shot,
        query=min(schedule.query, min(map(len, clouds.members.values())) - schedule.shot),
        episodes=schedule.validation_episodes,
        together=True,
    )
    return score_episodes(method, Features(embeddings), clouds.members, protocol).accuracy
