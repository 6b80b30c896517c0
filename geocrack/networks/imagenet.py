"""Published ImageNet weights, from which the training of an encoder can start."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors.torch import load_file

from geocrack.core.errors import GeocrackError
from geocrack.networks.blocks import Published

_NO_TELEMETRY = "HF_HUB_DISABLE_TELEMETRY"


@contextmanager
def _without_telemetry() -> Iterator[None]:
    former = os.environ.get(_NO_TELEMETRY)
    os.environ[_NO_TELEMETRY] = "1"
    try:
        yield
    finally:
        if former is None:
            del os.environ[_NO_TELEMETRY]
        else:
            os.environ[_NO_TELEMETRY] = former


@_without_telemetry()
def fetch(name: str) -> Path:
    """Return the file of the weights called `name`, downloading it unless it is in the cache."""
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    except ImportError as error:
        cause = "fetching these weights needs huggingface_hub"
        raise GeocrackError(name, cause, 'Run pip install "geocrack[imagenet]"') from error
    cached = try_to_load_from_cache(name, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(name, "model.safetensors", token=False))
    except Exception as error:  # the hub's and its HTTP client's errors have no common root
        cause = f"these weights could not be fetched ({type(error).__name__})"
        remedy = "Check the connection to huggingface.co, or start from a model with --model"
        raise GeocrackError(name, cause, remedy) from error


def load_encoder(network: Published, path: Path) -> None:
    """Copy the ImageNet weights in the file at `path` into the network's encoder."""
    tensors = load_file(path)
    for layer, name in network.imagenet_layers():
        layer.load_state_dict({key: tensors[f"{name}.{key}"] for key in layer.state_dict()})
