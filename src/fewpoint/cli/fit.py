"""``fewpoint fit``"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Option

from fewpoint.cli import options
from fewpoint.cli.outputs import check_output
from fewpoint.cli.terminal import say
from fewpoint.errors import some_of


def fit(
    examples: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    encoder: options.Encoder = None,
    run_folder: options.RunFolder = None,
    up: options.Up = None,
    columns: options.Columns = None,
    units: options.Units = None,
    size: options.Size = "auto",
    features: options.Features = "",
) -> None:
    """Make a model from labelled examples."""
    from fewpoint.datasets import open_dataset
    from fewpoint.methods.choice import ready_method
    from fewpoint.methods.model import fit_model
    from fewpoint.methods.runs import WEIGHTS, load_run
    from fewpoint.model_file import save_model

    preprocessing = options.preprocessing_from(up, columns, units, features)
    dataset = open_dataset(examples)
    run = load_run(run_folder) if run_folder else None
    sources = [item.source for item in dataset.items]
    check_output(output, [examples, run and run.folder / WEIGHTS, *sources])
    model = fit_model(dataset, *ready_method(None, encoder, run), preprocessing, size)
    save_model(model, output)

    counts = Counter(item.label for item in dataset.items)
    classes = some_of((f"{label} ({counts[label]})" for label in model.classes), 30)
    say(f"Fitted {len(dataset.items)} examples of {len(counts)} classes: {classes}.")
    say(f"The encoder is {model.recipe.encoder}, and {model.preprocessing.up} is up. {model.size}")
    say(f"Wrote {output}.")
