"""What earlier releases wrote must still open. Never write these files again."""

from pathlib import Path

import numpy as np

from fewpoint import FewShotClassifier
from fewpoint.clouds.prepare import fingerprint
from fewpoint.io import Cloud


def test_a_model_of_format_1_opens_whole():
    model = FewShotClassifier.load(Path(__file__).with_name("model-1.safetensors"))
    assert (model.encoder, model.up, model.units, model.uses_size_) == ("geometry", "y", "cm", True)
    grid = np.stack(np.meshgrid(*[np.arange(4.0)] * 3), -1).reshape(-1, 3) ** 1.5
    examples = [grid * [10, 90, 20], grid * [80, 5, 60]]
    assert model.predict(examples).tolist() == ["post", "slab"]
    assert model.novelty(examples).max() < 0.02


def test_the_fingerprints_that_runs_store_have_not_changed():
    """Resuming a run, and refusing its clouds as novel, both compare them."""
    points = np.arange(12.0).reshape(4, 3)
    assert fingerprint(Cloud("", points)) == "31345956fede49f8cd67e9a19a59a9e2"
