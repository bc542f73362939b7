"""The first layers of DINOv2-small (Oquab et al. 2023), run on chosen patches of grey images."""

import logging
from functools import cache

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from torch.nn import functional

from fewpoint.errors import FewpointError

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
PATCH, WIDTH = 14, 384

_FILE = "model.safetensors"
_HEADS = 6
_TRAINED_GRID = 37
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_WAY_OUT = "or use --encoder geometry, which needs no download"

Affine = tuple[Tensor, Tensor]

_log = logging.getLogger(__name__)


class Dinov2:
    """A frozen, shortened network. It is no module, so its weights stay out of any state dict.

    Args:
        path: The published safetensors file.
        layers: How many of the 12 layers to run; at most 11.
        grid: How many patches an image has along each side.
    """

    def __init__(self, path: str, layers: int, grid: int) -> None:
        with safe_open(path, "pt") as file:
            self._layers = [_Layer(file, f"encoder.layer.{index}") for index in range(layers)]
            self._last_norm = _affine(file, f"encoder.layer.{layers}.norm1")
            kernel, bias = _affine(file, "embeddings.patch_embeddings.projection")
            positions = file.get_tensor("embeddings.position_embeddings")[0]
            self._class_token = file.get_tensor("embeddings.cls_token")[0] + positions[0]

        # The three equal channels and their normalisation fold into the projection.
        kernel = kernel.flatten(2) / kernel.new_tensor(_IMAGENET_DEVIATION)[:, None]
        bias = bias - kernel.sum(2) @ kernel.new_tensor(_IMAGENET_MEAN)
        self._projection = kernel.sum(1)
        trained = positions[1:].T.reshape(1, WIDTH, _TRAINED_GRID, _TRAINED_GRID)
        resized = functional.interpolate(trained, (grid, grid), mode="bicubic")
        self._positions = resized[0].flatten(1).T + bias

    def __call__(self, patches: Tensor, kept: Tensor) -> Tensor:
        """Give the tokens of the kept patches, normalised as the next layer would take them.

        Args:
            patches: (images, grid², PATCH²), from 0 for black to 1 for white.
            kept: (images, grid²) bool. The network never sees the other patches.

        Returns:
            (kept patches, WIDTH), in the order of ``patches[kept]``.
        """
        embedded = functional.linear(patches, self._projection) + self._positions
        tokens = torch.cat([self._class_token.expand(len(patches), 1, WIDTH), embedded], dim=1)
        present = functional.pad(kept, (1, 0), value=True)
        tokens, lengths = tokens[present], present.sum(1).tolist()
        for layer in self._layers:
            tokens = layer(tokens, lengths)
        is_patch = functional.pad(kept, (1, 0), value=False)[present]
        return _norm(tokens[is_patch], self._last_norm)


@cache
def load_dinov2(layers: int, grid: int) -> Dinov2:
    """Load the network once per process. Once it is in the Hugging Face cache, no call goes out."""
    path = _weights_path()
    try:
        return Dinov2(path, layers, grid)
    except SafetensorError as error:
        raise FewpointError(
            f"{path} is damaged: delete {REPOSITORY} from the Hugging Face cache, {_WAY_OUT}"
        ) from error


def _weights_path() -> str:
    import huggingface_hub as hub

    path = hub.try_to_load_from_cache(REPOSITORY, _FILE, revision=REVISION)
    if isinstance(path, str):
        return path
    try:
        # This request fails at once with no network, where the download retries for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, _FILE, revision=REVISION))
        _log.info("Downloading %s (88 MB), once", REPOSITORY)
        return hub.hf_hub_download(REPOSITORY, _FILE, revision=REVISION)
    except Exception as error:  # The hub, its HTTP client and its transfer library share no base.
        raise FewpointError(
            f"could not download {REPOSITORY} from Hugging Face ({type(error).__name__}): "
            f"check the connection and the free disk space, {_WAY_OUT}"
        ) from error


class _Layer:
    def __init__(self, file: safe_open, name: str) -> None:
        def scaled(linear: str, scale: str) -> Affine:
            weight, bias = _affine(file, f"{name}.{linear}")
            factors = file.get_tensor(f"{name}.{scale}.lambda1")
            return weight * factors[:, None], bias * factors

        roles = [f"{name}.attention.attention.{role}" for role in ("query", "key", "value")]
        weights, biases = zip(*(_affine(file, role) for role in roles), strict=True)
        self._attention_norm = _affine(file, f"{name}.norm1")
        self._attention_in = torch.cat(weights), torch.cat(biases)
        self._attention_out = scaled("attention.output.dense", "layer_scale1")
        self._mlp_norm = _affine(file, f"{name}.norm2")
        self._mlp_in = _affine(file, f"{name}.mlp.fc1")
        self._mlp_out = scaled("mlp.fc2", "layer_scale2")

    def __call__(self, tokens: Tensor, lengths: list[int]) -> Tensor:
        """Update (tokens, WIDTH) in place. Each run of ``lengths`` is an image of its own."""
        roles = functional.linear(_norm(tokens, self._attention_norm), *self._attention_in)
        roles = roles.view(1, len(tokens), 3, _HEADS, -1).permute(2, 0, 3, 1, 4)
        attended = [
            functional.scaled_dot_product_attention(*image.unbind())[0].transpose(0, 1)
            for image in roles.split(lengths, dim=3)
        ]
        tokens += functional.linear(torch.cat(attended).flatten(1), *self._attention_out)
        hidden = functional.linear(_norm(tokens, self._mlp_norm), *self._mlp_in)
        tokens += functional.linear(functional.gelu(hidden), *self._mlp_out)
        return tokens


def _affine(file: safe_open, name: str) -> Affine:
    return file.get_tensor(f"{name}.weight"), file.get_tensor(f"{name}.bias")


def _norm(tokens: Tensor, affine: Affine) -> Tensor:
    return functional.layer_norm(tokens, (WIDTH,), *affine, eps=1e-6)
