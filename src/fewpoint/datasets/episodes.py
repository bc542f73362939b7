"""Drawing N-way K-shot episodes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewpoint.errors import FewpointError, some_of

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Episode:
    """Positions in a data set. Labels count from 0 within the episode."""

    examples: np.ndarray
    example_labels: np.ndarray
    queries: np.ndarray
    query_labels: np.ndarray


def members_by_class(labels: Sequence[str]) -> dict[str, np.ndarray]:
    """Each class's positions, with the classes sorted."""
    members: dict[str, list[int]] = {}
    for position, label in enumerate(labels):
        members.setdefault(label, []).append(position)
    return {label: np.array(members[label]) for label in sorted(members)}


def large_classes(
    labels: Sequence[str], least: int, way: int, advice: str
) -> dict[str, np.ndarray]:
    """The members of the classes that have at least ``least``. The others are named."""
    members = members_by_class(labels)
    kept = {label: rows for label, rows in members.items() if len(rows) >= least}
    small = [f"{label} ({len(rows)})" for label, rows in members.items() if label not in kept]
    if len(kept) < way:
        too_small = f" Too small: {some_of(small, 50)}." if small else ""
        raise FewpointError(
            f"episodes need {way} classes of at least {least} different clouds, "
            f"but there are {len(kept)}.{too_small} {advice}"
        )
    if small:
        logger.warning("Left out classes of fewer than %d clouds: %s", least, some_of(small, 50))
    return kept


def draw_episode(
    members: Sequence[np.ndarray], way: int, shot: int, query: int, rng: np.random.Generator
) -> Episode:
    """Draw ``way`` classes, and from each ``shot`` examples and up to ``query`` other clouds."""
    drawn = [
        rng.choice(members[index], min(shot + query, len(members[index])), replace=False)
        for index in rng.choice(len(members), way, replace=False)
    ]
    queries = np.concatenate([rows[shot:] for rows in drawn])
    query_labels = np.repeat(np.arange(way), [len(rows) - shot for rows in drawn])
    order = rng.permutation(len(queries))  # so that no method can gain from their order
    examples = np.concatenate([rows[:shot] for rows in drawn])
    return Episode(examples, np.repeat(np.arange(way), shot), queries[order], query_labels[order])
