"""Time reading against numpy.loadtxt and laspy.read. Below 1, fewpoint is the faster.

Usage: python benchmarks/reading.py [--laz-points 20000000]
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import laspy
import numpy as np

from fewpoint.io import read_cloud

# Each reader runs in a process of its own, so that the peak memory is its own.
MEASURE = """
import sys, time
import laspy
from fewpoint.io import read_cloud
from memory import peak_bytes

start = time.perf_counter()
{reader}(sys.argv[1])
print(time.perf_counter() - start, peak_bytes())
"""


def scan(count: int, start: int = 0) -> np.ndarray:
    """Noisy scan lines over rolling ground."""
    random = np.random.default_rng(start)
    line, step = np.divmod(np.arange(start, start + count), 5000)
    x, y = step * 0.1, line * 0.1
    ground = 5 * np.sin(x / 40) + 3 * np.cos(y / 25)
    return np.column_stack([x, y, ground]) + random.normal(0, 0.02, (count, 3))


def write_laz(path: Path, count: int, point_format: int) -> None:
    header = laspy.LasHeader(point_format=point_format)
    header.scales = np.full(3, 0.001)
    random = np.random.default_rng(0)
    with laspy.open(path, "w", header=header) as writer:
        for start in range(0, count, 250_000):
            size = min(250_000, count - start)
            records = laspy.ScaleAwarePointRecord.zeros(size, header=header)
            records.x, records.y, records.z = scan(size, start).T
            records.intensity = random.integers(0, 4096, size)
            records.gps_time = (start + np.arange(size)) * 1e-5
            writer.write_points(records)


def compare_text(folder: Path) -> None:
    layouts = {
        "x y z, 16 digits": ("%.16g %.16g %.16g", None, (0, 1, 2)),
        "x y z, 3 decimals": ("%.3f %.3f %.3f", None, (0, 1, 2)),
        "3 of 9 CSV columns": (
            "20111104T013449.29,77,1,%.6g,%.6g,%.6g,0.06,10.9,1",
            ",",
            (3, 4, 5),
        ),
    }
    for name, (row, delimiter, columns) in layouts.items():
        for count in (100, 300, 3000, 500_000):
            path = folder / "table.txt"
            np.savetxt(path, scan(count), fmt=row)
            ours = partial(read_cloud, str(path), columns=columns if delimiter else None)
            theirs = partial(np.loadtxt, str(path), delimiter=delimiter, usecols=columns)
            calls = max(1, 10_000 // count)
            rounds = [
                [timeit.timeit(reader, number=calls) / calls for reader in (ours, theirs)]
                for _ in range(9 if calls > 1 else 3)
            ]
            mine, peer = np.min(rounds, axis=0)
            print(f"{name:19} {count:>7,} rows {mine * 1e3:8.2f} ms {mine / peer:5.2f} x loadtxt")


def measure(reader: str, path: Path) -> np.ndarray:
    """The seconds that a reader takes, and the peak memory of its process in bytes."""
    command = [sys.executable, "-c", MEASURE.format(reader=reader), str(path)]
    return np.array(
        subprocess.check_output(command, cwd=Path(__file__).parent).split(), dtype=float
    )


def compare_laz(folder: Path, count: int) -> None:
    for point_format in (1, 6):
        path = folder / "scan.laz"
        write_laz(path, count, point_format)
        rounds = [[measure(name, path) for name in ("read_cloud", "laspy.read")] for _ in range(2)]
        (mine, my_peak), (peer, peer_peak) = np.min(rounds, axis=0)
        print(
            f"LAZ format {point_format}, {count:,} points {mine:6.2f} s "
            f"{mine / peer:5.2f} x laspy.read; {my_peak / 1e6:.0f} MB against {peer_peak / 1e6:.0f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laz-points", type=int, default=20_000_000, help="0 skips LAZ")
    count = parser.parse_args().laz_points
    with tempfile.TemporaryDirectory() as folder:
        compare_text(Path(folder))
        if count:
            compare_laz(Path(folder), count)


if __name__ == "__main__":
    main()
