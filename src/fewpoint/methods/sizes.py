"""Whether physical size is used, and whether clouds agree on their unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fewpoint.clouds.size import size_features
from fewpoint.datasets import Item
from fewpoint.datasets.episodes import members_by_class
from fewpoint.errors import FewpointError, look_up, some_of
from fewpoint.methods.embedding import Embedded
from fewpoint.methods.pipeline import Features

SIZE_SETTINGS = ("auto", "on", "off")

# Ratios of length that real objects do not show, but centimetres or millimetres against metres do.
_GAP_WITHIN_CLASS = 30
_GAP_BETWEEN_CLASSES = 100


@dataclass(frozen=True)
class SizeChoice:
    """The user's setting, what came of it, and why."""

    setting: str
    used: bool
    reason: str

    def applies_to(self, cloud: Embedded) -> bool:
        """Under ``auto``, a mesh or normalised cloud is judged by its shape alone."""
        return self.used and (self.setting == "on" or cloud.scale == "physical")

    def __str__(self) -> str:
        return f"Physical size is {'used' if self.used else 'not used'}: {self.reason}."


def check_size_setting(setting: str) -> None:
    """Refuse a wrong setting before any work is done."""
    look_up("size setting", setting, dict.fromkeys(SIZE_SETTINGS))


def choose_size(setting: str, items: Sequence[Item], clouds: Sequence[Embedded]) -> SizeChoice:
    """Settle ``auto`` from the labelled clouds. Refuse clouds that seem to mix units."""
    scales = [cloud.scale for cloud in clouds]
    if setting != "auto":
        return SizeChoice(setting, setting == "on", f"--size is {setting}")
    if "mesh" in scales:
        share = "the clouds" if set(scales) == {"mesh"} else "some of the clouds"
        return SizeChoice(setting, False, f"{share} are meshes that state no unit")
    if 2 * scales.count("normalised") >= len(scales):
        return SizeChoice(setting, False, "the clouds are normalised")
    lengths = lengths_of(clouds)
    for rows in members_by_class([item.label for item in items]).values():
        _refuse_gap([items[row] for row in rows], lengths[rows], _GAP_WITHIN_CLASS)
    _refuse_gap(items, lengths, _GAP_BETWEEN_CLASSES)
    return SizeChoice(setting, True, "the clouds are scans in real units")


def lengths_of(clouds: Sequence[Embedded]) -> np.ndarray:
    """Each cloud's longest extent."""
    return np.array([cloud.extent.max() for cloud in clouds]).clip(min=1e-30)


def unit_mismatch(length: float, alike: np.ndarray, examples: np.ndarray) -> str | None:
    """Why a cloud seems to be in another unit than the examples, if it does.

    Args:
        length: The cloud's.
        alike: The lengths of the examples of the class that its shape is most like.
        examples: The lengths of all examples.
    """
    if length > max(examples.max(), _GAP_WITHIN_CLASS * alike.max()):
        compared = f"{length / np.median(alike):,.0f} times as large as"
    elif length < min(examples.min(), alike.min() / _GAP_WITHIN_CLASS):
        compared = f"{np.median(alike) / length:,.0f} times smaller than"
    else:
        return None
    return (
        f"it is {compared} the examples of its shape, so it seems to be in other units, such as "
        "millimetres against metres; name each set's unit with --units, or fit with --size off"
    )


def to_features(clouds: Sequence[Embedded], sized: Sequence[bool] | bool) -> Features:
    """Stack clouds for a method. ``sized`` says whether size counts, for all or for each."""
    measures = []
    if sized is not False:
        sizes = size_features(np.stack([cloud.extent for cloud in clouds]))
        measures.append(np.where(np.reshape(sized, (-1, 1)), sizes, np.float32("nan")))
    if clouds[0].attributes.size:
        measures.append(np.stack([cloud.attributes for cloud in clouds]))
    embeddings = np.stack([cloud.embedding for cloud in clouds])
    return Features(torch.from_numpy(embeddings), tuple(map(torch.from_numpy, measures)))


def _refuse_gap(items: Sequence[Item], lengths: np.ndarray, limit: float) -> None:
    order = np.argsort(lengths)
    gaps = lengths[order[1:]] / lengths[order[:-1]]
    if gaps.max(initial=0) <= limit:
        return
    smaller, larger = np.split(order, [gaps.argmax() + 1])
    odd, usual, word = (
        (smaller, larger[0], "smaller")
        if len(smaller) < len(larger)
        else (larger, smaller[-1], "larger")
    )
    raise FewpointError(
        f"{some_of(items[row].name for row in odd)}: at least {gaps.max():,.0f} times {word} than "
        f"{items[usual].name}, so the units seem to differ, such as millimetres against metres; "
        "convert the files, or pass --size off, or --size on if the sizes are right"
    )
