"""``fewpoint train``"""

from pathlib import Path
from typing import Annotated

from typer import Option

from fewpoint.cli import options
from fewpoint.cli.terminal import say, show
from fewpoint.errors import FewpointError


def train(
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run's folder.")],
    method: Annotated[str, Option(metavar="NAME", help="protonet or pcia.")] = "protonet",
    encoder: Annotated[str | None, Option(metavar="NAME", help="dgcnn or pointnet.")] = None,
    pooling: Annotated[str | None, Option(metavar="NAME", help="max or spf.")] = None,
    refiners: Annotated[
        str | None, Option(metavar="NAMES", help="In order, such as sci+,cif+; or none.")
    ] = None,
    distance: Annotated[str | None, Option(metavar="NAME", help="euclidean or cosine.")] = None,
    points: Annotated[
        int | None, Option(min=2, max=16384, help="Points a cloud; 512 by default.")
    ] = None,
    benchmark_name: options.BenchmarkName = None,
    fold: options.Fold = None,
    minutes: Annotated[
        float | None, Option(min=0.001, help="A wall-clock budget, for each fold.")
    ] = None,
    way: options.Way = 5,
    shot: options.Shot = 1,
    query: options.Query = 15,
    epochs: Annotated[int, Option(min=1, help="The most epochs.")] = 80,
    episodes: Annotated[int, Option(min=1, help="Training episodes in an epoch.")] = 400,
    validation_episodes: Annotated[int, Option(min=1, help="After each epoch.")] = 600,
    learning_rate: Annotated[float, Option(min=0, help="Adam's, halved every 10 epochs.")] = 8e-4,
    augment: Annotated[bool, Option(help="Turn and jitter the training clouds.")] = True,
    precision: Annotated[
        str, Option(metavar="NAME", help="float32, bfloat16, or auto for the faster.")
    ] = "auto",
    seed: options.Seed = 0,
    up: options.Up = None,
    columns: options.Columns = None,
    units: options.Units = None,
) -> None:
    """Train a method on base classes. The same command resumes a stopped run.

    The method sets the encoder, pooling, refiners and distance, unless they are given.
    """
    from fewpoint.datasets import open_dataset
    from fewpoint.methods.recipes import choose_recipe
    from fewpoint.methods.runs import fold_folder
    from fewpoint.training import loop
    from fewpoint.training.settings import Schedule

    names = refiners and [name.strip() for name in refiners.split(",") if name.strip() != "none"]
    recipe = choose_recipe(
        method, encoder=encoder, pooling=pooling, refiners=names, distance=distance, points=points
    )
    schedule = Schedule(
        way=way,
        shot=shot,
        query=query,
        epochs=epochs,
        episodes=episodes,
        validation_episodes=validation_episodes,
        learning_rate=learning_rate,
        minutes=minutes,
        augment=augment,
        precision=precision,
        seed=seed,
    )
    preprocessing = options.preprocessing_from(up, columns, units)
    benchmark = options.benchmark_from(benchmark_name, fold=fold)
    for each in benchmark.choose_folds(fold) if benchmark else [None]:
        folder = output
        if each is not None and fold is None:
            if any(output.glob("*.json")):
                raise FewpointError(f"{output}: holds a single run; name its --fold to resume it")
            folder = fold_folder(output, each)
            say(f"Fold {each}")
        base = benchmark.split(data, each or 0) if benchmark else open_dataset(data)
        outcome = loop.train(
            base, recipe, schedule, folder, preprocessing, benchmark_name, each
        ).outcome
        show(
            f"{folder}: {outcome['steps']} steps in {outcome['minutes']} minutes. Kept step "
            f"{outcome['chosen_step']}, at {outcome['validation_accuracy']} % in validation."
        )
