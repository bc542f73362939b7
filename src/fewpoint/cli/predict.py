"""``fewpoint predict``"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fewpoint.cli import options
from fewpoint.cli.outputs import check_output
from fewpoint.cli.terminal import say
from fewpoint.errors import FewpointError


def predict(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="What fit wrote.")],
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files, or folders of them.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write to this file.")
    ] = None,
    as_json: options.Json = False,
    together: options.Together = False,
    up: options.Up = None,
    columns: options.Columns = None,
    units: options.Units = None,
) -> None:
    """Label clouds, as CSV or JSON. Files are read as the examples were, unless options differ."""
    from fewpoint.cli.label_output import is_label_table, write_labels
    from fewpoint.datasets import Item
    from fewpoint.datasets.folders import find_clouds
    from fewpoint.methods.choice import note_together
    from fewpoint.model_file import load_model
    from fewpoint.storage import replacing

    model = load_model(model_file)
    fitted = model.preprocessing
    given = options.preprocessing_from(up, columns, units)
    reading = replace(
        fitted.reading,
        columns=given.reading.columns or fitted.reading.columns,
        units=units or fitted.reading.units,
    )
    model = replace(model, preprocessing=replace(fitted, up=up or fitted.up, reading=reading))

    files = [file for file in find_clouds(paths) if not is_label_table(file)]
    if not files:
        raise FewpointError(f"{', '.join(map(str, paths))}: holds no point cloud or mesh")
    note_together(model.recipe, model.method, together)
    answers = model.predict([Item(file, file) for file in files], together)
    transductive = together and model.method.transductive
    if output is None:
        rows = list(answers) if sys.stdout.isatty() else answers  # not through the progress bar
        failed = write_labels(sys.stdout, files, rows, model.classes, as_json, transductive)
    else:
        check_output(output, [model_file, *files])
        text = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
        with replacing(output, "w", **text) as file:
            as_json |= output.suffix.lower() == ".json"
            failed = write_labels(file, files, answers, model.classes, as_json, transductive)
        say(f"Wrote {len(files) - failed} labels to {output}.")
    if transductive:
        say("These labels are transductive: each depends on the other clouds.")
    if failed:
        raise FewpointError(f"{failed} of {len(files)} files could not be labelled")
