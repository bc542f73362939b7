"""Made-up scans, as arrays and as folders."""

import numpy as np

from fewpoint.clouds.synthetic import SHAPES, make_shape

NAMES = list(SHAPES)


def scans(classes=3, each=3, seed=0):
    rng = np.random.default_rng(seed)
    labels = [name for name in NAMES[:classes] for _ in range(each)]
    return [make_shape(name, rng) for name in labels], labels


def write_folder(root, classes=3, each=3, seed=0, rename=str):
    for number, (points, label) in enumerate(zip(*scans(classes, each, seed), strict=True)):
        (root / rename(label)).mkdir(parents=True, exist_ok=True)
        np.save(root / rename(label) / f"{number}.npy", points)
    return root


def box(sides, rng, points=64):
    return rng.random((points, 3)) * sides
