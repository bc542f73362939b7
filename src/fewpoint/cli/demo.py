"""``fewpoint demo``"""

from fewpoint.cli import options
from fewpoint.cli.terminal import say, show, show_table

_EXAMPLES = 5
_QUERIES = 10


def demo(encoder: options.Encoder = None, seed: options.Seed = 0) -> None:
    """Make noisy shapes, fit on a few and label the rest."""
    from collections import Counter

    import numpy as np

    from fewpoint.classifier import FewShotClassifier
    from fewpoint.clouds.synthetic import SHAPES, make_shape

    rng = np.random.default_rng(seed)
    labels, truth = np.repeat(list(SHAPES), _EXAMPLES), np.repeat(list(SHAPES), _QUERIES)
    say(f"Making {len(labels) + len(truth)} noisy, partly hidden scans of {len(SHAPES)} classes.")
    examples, queries = ([make_shape(name, rng) for name in names] for names in (labels, truth))
    say(f"Fitting on {_EXAMPLES} of each class, and labelling the other {len(truth)}.")
    answers = FewShotClassifier(encoder).fit(examples, labels).predict(queries)

    rows = []
    for name in SHAPES:
        given = Counter(answers[truth == name].tolist())
        right = given.pop(name, 0)
        mistakes = ", ".join(f"{other} ({count})" for other, count in given.most_common())
        rows.append((name, f"{right:2} of {_QUERIES}", mistakes))
    show_table(("class", "right", "mistaken for"), rows)
    show()
    show(f"{(answers == truth).sum()} of {len(truth)} labels are right.")
    show()
    show("For your own scans, put a few of each class in examples/<class>/, then run:")
    show("  fewpoint fit examples -o my.fewpoint")
    show("  fewpoint predict my.fewpoint scans -o labels.csv")
