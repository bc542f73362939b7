"""Time DGCNN against its textbook form, in float32. Above 1, fewpoint is the faster.

Usage: python benchmarks/dgcnn.py
"""

import copy
import multiprocessing
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from memory import peak_bytes

from fewpoint import create_encoder
from fewpoint.heads.prototypes import squared_distances

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from textbook import TextbookDGCNN

CLOUDS, POINTS, WAY = 80, 512, 5


def episode() -> torch.Tensor:
    torch.manual_seed(0)
    return torch.rand(CLOUDS, POINTS, 3) - 0.5


def seconds(work: Callable[[], object], runs: int) -> float:
    """The best of some runs, after one to warm up."""
    return min(timeit.repeat(work, number=1, repeat=runs + 1)[1:])


def training_step(textbook: bool) -> tuple[float, int]:
    """The time of one prototypical episode with Adam, and the peak memory of the process."""
    points, network = episode(), create_encoder("dgcnn")
    network = TextbookDGCNN(network) if textbook else network
    optimizer = torch.optim.Adam(network.parameters())

    def step() -> None:
        embeddings = network(points)[None]
        distances = squared_distances(embeddings[:, WAY:], embeddings[:, :WAY])[0]
        torch.nn.functional.cross_entropy(
            -distances / 32, torch.arange(CLOUDS - WAY) % WAY
        ).backward()
        optimizer.step()
        optimizer.zero_grad()

    return seconds(step, 1 if textbook else 5), peak_bytes()


@torch.no_grad()
def inference() -> None:
    sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports to its makers
    import openvino

    points, ours = episode(), create_encoder("dgcnn").eval()
    textbook = TextbookDGCNN(copy.deepcopy(ours)).eval()
    mine, expected = seconds(lambda: ours(points), 7), ours(points)
    peers = {}
    for batch, hint in ((1, "LATENCY"), (1, "THROUGHPUT"), (4, "THROUGHPUT"), (CLOUDS, "LATENCY")):
        shape = [batch, POINTS, 3]
        model = openvino.convert_model(textbook, example_input=points[:batch], input=shape)
        settings = {"PERFORMANCE_HINT": hint, "INFERENCE_PRECISION_HINT": "f32"}
        queue = openvino.AsyncInferQueue(openvino.compile_model(model, "CPU", settings))
        out = torch.zeros_like(expected)

        def keep(request: openvino.InferRequest, rows: slice, out: torch.Tensor = out) -> None:
            out[rows] = torch.from_numpy(request.get_output_tensor().data)

        def run(queue: openvino.AsyncInferQueue = queue, batch: int = batch) -> None:
            for start in range(0, CLOUDS, batch):
                rows = slice(start, start + batch)
                queue.start_async(points[rows].numpy(), rows)
            queue.wait_all()

        queue.set_callback(keep)
        peers[f"batch {batch}, {hint.lower()}"] = seconds(run, 3)
        assert (out - expected).norm() < 1e-3 * expected.norm(), "the two forms disagree"
    best = min(peers, key=peers.get)
    ratio = peers[best] / mine
    print(f"inference: {mine:.2f} s; OpenVINO ({best}): {peers[best]:.2f} s; ratio {ratio:.2f}")


def main() -> None:
    print(f"{CLOUDS} clouds of {POINTS} points, {torch.get_num_threads()} threads")
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        (mine, my_peak), (peer, peer_peak) = pool.map(training_step, (False, True))
    print(
        f"training step: {mine:.2f} s in {my_peak / 1e9:.2f} GB; "
        f"eager: {peer:.1f} s in {peer_peak / 1e9:.1f} GB; ratio {peer / mine:.1f}"
    )
    inference()


if __name__ == "__main__":
    main()
