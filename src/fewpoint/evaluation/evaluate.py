"""Evaluating a method on a data set or a benchmark, from files to the reported figures."""

import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from fewpoint.datasets import Dataset
from fewpoint.datasets.benchmarks import Benchmark
from fewpoint.datasets.dataset import distinct_items
from fewpoint.datasets.episodes import large_classes
from fewpoint.errors import FewpointError
from fewpoint.evaluation.leaks import refuse_seen_classes, refuse_seen_clouds
from fewpoint.evaluation.scores import Protocol, score_episodes
from fewpoint.methods.choice import note_together, ready_method
from fewpoint.methods.embedding import embed_all, to_features
from fewpoint.methods.reading import Preprocessing
from fewpoint.methods.runs import Run
from fewpoint.methods.sizes import check_size_setting, choose_size

logger = logging.getLogger(__name__)

_ADVICE = "Lower --way, --shot, --query or --min-per-class, or add clouds."


@dataclass(frozen=True)
class Evaluation:
    """What is measured, and how.

    Attributes:
        method, encoder: Where no run is given, one that needs no training.
        validation: Whether a benchmark's validation data stands in for its novel classes.
    """

    protocol: Protocol = field(default_factory=Protocol)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    method: str | None = None
    encoder: str | None = None
    size: str = "auto"
    min_per_class: int = 0
    validation: bool = False

    def on_dataset(self, dataset: Dataset, runs: Sequence[Run] = ()) -> dict[str, Any]:
        """The report for classes that none of the runs has seen."""
        return self._report([self._fold(dataset, run, None) for run in _each(runs)], None)

    def on_benchmark(
        self, root: Path, benchmark: Benchmark, fold: int | None, runs: Sequence[Run] = ()
    ) -> dict[str, Any]:
        """The report for one fold, for the folds that the runs trained on, or for all."""
        folds = benchmark.choose_folds(fold)
        own = {
            run.settings["data"]["fold"]: run
            for run in runs
            if run.settings["data"]["benchmark"] == benchmark.name
        }
        jobs: list[tuple[int, Run | None]] = [(at, own[at]) for at in folds if at in own]
        if own and not jobs:
            trained = ", ".join(map(str, own))
            raise FewpointError(f"{runs[0].folder}: was trained on fold {trained}, not {fold}")
        if not own:
            distinct = folds[:1] if benchmark.same_test and not self.validation else folds
            jobs = [(at, run) for at in distinct for run in _each(runs)]
        results = []
        for at, run in jobs:
            split = benchmark.split(root, at)
            dataset = split.validation if self.validation else split.test
            assert dataset is not None
            results.append(self._fold(dataset, run, at, bool(own)))
        return self._report(results, benchmark.name)

    def _fold(
        self, dataset: Dataset, run: Run | None, fold: int | None, own: bool = False
    ) -> dict[str, Any]:
        """``own`` says that the run was trained on this very fold of a benchmark."""
        check_size_setting(self.size)
        protocol = self.protocol
        recipe, method = ready_method(self.method, self.encoder, run)
        least = max(self.min_per_class, protocol.shot + protocol.query)
        all_classes = dataset.classes
        labels = [item.label for item in dataset.items]
        dataset = dataset.only(large_classes(labels, least, protocol.way, _ADVICE))
        if run and not (own and self.validation):
            refuse_seen_classes(run, dataset.classes)
        note_together(recipe, method, protocol.together)

        preprocessing = self.preprocessing.standing(dataset.up)
        clouds = embed_all(method, preprocessing, dataset.items)
        fingerprints = [cloud.fingerprint for cloud in clouds]
        rows = distinct_items(dataset, fingerprints)
        if run and not own:
            refuse_seen_clouds(run, dataset.items, fingerprints)
        elif run and not self.validation:  # published sets file a few shapes on both sides
            rows = [row for row in rows if fingerprints[row] not in run.seen]
        if copies := len(clouds) - len(rows):
            logger.info("Left out copies of other clouds: %d.", copies)
        items, clouds = [dataset.items[row] for row in rows], [clouds[row] for row in rows]
        members = large_classes([item.label for item in items], least, protocol.way, _ADVICE)
        size = choose_size(self.size, items, clouds)
        logger.info("%s", size)

        scores = score_episodes(method, to_features(clouds, size.used), members, protocol)
        return {
            "fold": fold,
            "accuracy": scores.accuracy,
            "ci95": scores.ci95,
            "per_class": scores.per_class,
            "clouds": sum(map(len, members.values())),
            "left_out": [label for label in all_classes if label not in members],
            "training": run.outcome if run else None,
            "setup": {
                **asdict(recipe),
                "transductive": protocol.together and method.transductive,
                "pretrained": method.encoder.pretrained is not None,
                "pretrained_model": method.encoder.pretrained,
                "up": preprocessing.up,
                "size": size.used,
            },
        }

    def _report(self, folds: list[dict[str, Any]], benchmark: str | None) -> dict[str, Any]:
        setups = [fold.pop("setup") for fold in folds]
        classes = sorted({label for fold in folds for label in fold["per_class"]})
        intervals = [fold["ci95"] for fold in folds]
        # Folds that share classes share episodes too, so their errors do not average out.
        shared = len(classes) < sum(len(fold["per_class"]) for fold in folds)
        return {
            "accuracy": fmean(fold["accuracy"] for fold in folds),
            "ci95": fmean(intervals) if shared else math.hypot(*intervals) / len(folds),
            **asdict(self.protocol),
            **setups[0],
            "benchmark": benchmark,
            "split": "validation" if self.validation else "test",
            "per_class": {
                label: fmean(
                    fold["per_class"][label] for fold in folds if label in fold["per_class"]
                )
                for label in classes
            },
            "folds": folds,
        }


def _each(runs: Sequence[Run]) -> Sequence[Run | None]:
    return runs if runs else [None]
