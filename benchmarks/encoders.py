"""Time the training-free encoders against their peers. Above 1, fewpoint is the faster.

Usage: python benchmarks/encoders.py [--bfloat16]
"""

import argparse
import timeit
from collections.abc import Callable

import numpy as np
import torch
from scipy.spatial import cKDTree
from transformers import Dinov2Model

from fewpoint.clouds.prepare import prepare
from fewpoint.clouds.synthetic import SHAPES, make_shape
from fewpoint.encoders.dinov2 import REPOSITORY, REVISION
from fewpoint.encoders.geometry import GeometryEncoder
from fewpoint.encoders.joined import GeometryViewsEncoder
from fewpoint.io.cloud import Cloud

POINTS = 1024


def shapes(count: int) -> list[Cloud]:
    """Made-up scans of exactly `POINTS` points, of each kind in turn."""
    rng = np.random.default_rng(0)
    clouds: list[Cloud] = []
    while len(clouds) < count:
        points = make_shape(SHAPES[len(clouds) % len(SHAPES)], rng)
        if len(points) >= POINTS:
            clouds.append(Cloud("shape", points[:POINTS]))
    return clouds


def rate(work: Callable[[], object], clouds: int) -> float:
    """Clouds a second: the best of three runs, after one to warm up."""
    return clouds / min(timeit.repeat(work, number=1, repeat=4)[1:])


def report(name: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{name}: {ours:,.1f} clouds/s; {peer}: {theirs:,.1f}; ratio {ours / theirs:.2f}")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bfloat16", action="store_true", help="run the plain DINOv2 in bfloat16")
    dtype = torch.bfloat16 if parser.parse_args().bfloat16 else torch.float32

    clouds = shapes(384)
    points = torch.from_numpy(np.stack([prepare(cloud, POINTS).points for cloud in clouds]))
    print(f"{POINTS} points a cloud, {torch.get_num_threads()} threads")

    geometry = GeometryEncoder()
    report(
        "geometry",
        rate(lambda: geometry(points), len(points)),
        "cKDTree's 16 neighbours on one thread",
        rate(lambda: [cKDTree(one).query(one, 16) for one in points.numpy()], len(points)),
    )

    default = GeometryViewsEncoder()
    plain = Dinov2Model.from_pretrained(REPOSITORY, revision=REVISION).to(dtype).eval()
    images = torch.rand(6 * 6, 3, 112, 112, dtype=dtype)
    report(
        "geometry+views",
        rate(lambda: default(points[:36]), 36),
        f"six plain DINOv2-small passes at 112x112 in {dtype}",
        rate(lambda: plain(images), 6),
    )

    small = rate(lambda: [prepare(cloud, POINTS) for cloud in clouds], len(clouds))
    scan = Cloud("scan", np.random.default_rng(0).random((20_000_000, 3)))
    large = rate(lambda: prepare(scan, POINTS), 1)
    print(f"prepare: {1e6 / small:.0f} µs for {POINTS} points, {1 / large:.2f} s for 20 million")


if __name__ == "__main__":
    main()
