"""Time whole commands from a cold process, on small and large inputs.

Usage: python benchmarks/commands.py [start] [laz] [classes] [files]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from memory import peak_bytes
from reading import write_laz


def run(*arguments: object, cached: bool = False) -> tuple[float, float]:
    """The seconds and peak megabytes of Python with these arguments."""
    if not cached:
        Path("cache/embeddings.sqlite").unlink(missing_ok=True)
    command = [sys.executable, *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed"
    return time.perf_counter() - start, peak_bytes(usage) / 1e6


def fewpoint(*arguments: object, cached: bool = False) -> tuple[float, float]:
    return run("-m", "fewpoint", *arguments, cached=cached)


def write_boxes(folder: str, classes: int, each: int, points: int = 1024) -> str:
    """Scans of hundreds of metres, as the LAZ file is."""
    rng = np.random.default_rng(classes * each)
    for label in range(classes):
        Path(folder, str(label)).mkdir(parents=True)
        sides = rng.uniform(100, 500, 3)
        for number in range(each):
            np.save(
                f"{folder}/{label}/{number}.npy", (rng.random((points, 3)) * sides).astype("f4")
            )
    return folder


def start() -> None:
    print(f"--help: {min(fewpoint('--help') for _ in range(5))[0]:.2f} s")
    torch = min(run("-c", "import torch") for _ in range(3))[0]
    for model in ("geometry", "geometry+views"):
        seconds = min(fewpoint("predict", model, "few/0/0.npy") for _ in range(3))[0]
        print(f"predict one file, {model}: {seconds:.2f} s; importing PyTorch: {torch:.2f} s")


def laz() -> None:
    write_laz(Path("small.laz"), 20_000, 1)
    for point_format in (1, 6):
        write_laz(Path("large.laz"), 20_000_000, point_format)
        rounds = [
            [
                fewpoint("predict", "geometry+views", "large.laz"),
                fewpoint("predict", "geometry+views", "small.laz"),
                run("-c", "import laspy; laspy.read('large.laz')"),
                run("-c", "import laspy; laspy.read('small.laz')"),
            ]
            for _ in range(2)
        ]
        large, idle, peer, idle_peer = np.min(rounds, axis=0)
        (seconds, megabytes), (read, _) = large - idle, peer - idle_peer
        print(
            f"20 million points, LAZ format {point_format}: {seconds:.2f} s and {megabytes:.0f} MB "
            f"more than a small file, {seconds / read:.2f} x laspy.read; "
            f"with both start-ups, {large[0]:.2f} s and {large[0] / peer[0]:.2f} x"
        )


def classes() -> None:
    fit = ("fit", write_boxes("many", 219, 10), "-o", "model", "--encoder", "geometry")
    first, again = fewpoint(*fit)[0], fewpoint(*fit, cached=True)[0]
    print(f"fit 219 classes of 10, geometry: {first:.1f} s; with embeddings cached, {again:.1f} s")


def files() -> None:
    for count in (5_000, 50_000):
        folder = write_boxes(f"files {count}", 50, count // 50)
        seconds, megabytes = fewpoint("predict", "geometry", folder, "-o", "labels.csv")
        print(f"predict {count:,} files, geometry: {seconds:.1f} s in {megabytes:.0f} MB")


def main() -> None:
    parts = {part.__name__: part for part in (start, laz, classes, files)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["FEWPOINT_CACHE"] = "cache"
        write_boxes("few", 5, 5)
        for encoder in ("geometry", "geometry+views"):
            fewpoint("fit", "few", "-o", encoder, "--encoder", encoder)
        for name in sys.argv[1:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
