"""``fewpoint evaluate``"""

from typing import Annotated, Any

from typer import Option

from fewpoint.cli import options
from fewpoint.cli.terminal import show, show_json, show_table


def evaluate(
    data: options.Data,
    method: Annotated[
        str | None, Option(metavar="NAME", help="protonet, or the run's method.")
    ] = None,
    encoder: options.Encoder = None,
    run_folder: options.RunFolder = None,
    benchmark_name: options.BenchmarkName = None,
    fold: options.Fold = None,
    validation: Annotated[
        bool, Option("--validation", help="Use the benchmark's validation data, for tuning.")
    ] = False,
    way: options.Way = 5,
    shot: options.Shot = 1,
    query: options.Query = 15,
    episodes: Annotated[int, Option(min=2, help="How many to draw.")] = 700,
    seed: options.Seed = 0,
    min_per_class: Annotated[int, Option(min=0, help="Leave out smaller classes.")] = 0,
    together: options.Together = False,
    up: options.Up = None,
    columns: options.Columns = None,
    units: options.Units = None,
    size: options.Size = "auto",
    features: options.Features = "",
    as_json: options.Json = False,
) -> None:
    """Measure accuracy on seeded N-way K-shot episodes."""
    from fewpoint.datasets import open_dataset
    from fewpoint.evaluation.evaluate import Evaluation
    from fewpoint.evaluation.scores import Protocol
    from fewpoint.methods.runs import load_runs

    evaluation = Evaluation(
        Protocol(way, shot, query, episodes, seed, together),
        options.preprocessing_from(up, columns, units, features),
        method,
        encoder,
        size,
        min_per_class,
        validation,
    )
    benchmark = options.benchmark_from(benchmark_name, fold=fold, validation=validation)
    runs = load_runs(run_folder) if run_folder else []
    if benchmark:
        report = evaluation.on_benchmark(data, benchmark, fold, runs)
    else:
        report = evaluation.on_dataset(open_dataset(data), runs)
    (show_json if as_json else _show_report)(report)


def _show_report(report: dict[str, Any]) -> None:
    show("Accuracy: {accuracy:.2f} ± {ci95:.2f} % (95 % interval)".format(**report))
    show("{way}-way {shot}-shot, {query} queries a class, {episodes} episodes".format(**report))
    judged = "together (transductive)" if report["transductive"] else "alone"
    pretraining = report["pretrained_model"] or "none"
    show(f"{report['method']} on {report['encoder']}; queries {judged}; pretraining: {pretraining}")
    if report["benchmark"]:
        folds = ", ".join(str(fold["fold"]) for fold in report["folds"])
        show(f"{report['benchmark']}, {report['split']} data, fold {folds}")
    if len(report["folds"]) > 1:
        show()
        rows = [(str(f["fold"]), f"{f['accuracy']:.2f} ± {f['ci95']:.2f}") for f in report["folds"]]
        show_table(("fold", "accuracy"), rows)
    show()
    show_table(("class", "accuracy"), [(k, f"{v:5.1f}") for k, v in report["per_class"].items()])
